"""Checked memory on its own, as a machine with no IR would drive it."""

import numpy as np
import pytest

from tileexplore.errors import Location
from tileexplore.sim.checked.clocks import Clocks, History, Knowledge
from tileexplore.sim.checked.faults import Fault, PlainSite
from tileexplore.sim.checked.memory import SHARED_BASE, SharedMemory
from tileexplore.sim.checked.shadow import Access

STORE = PlainSite("st.shared.u32", Location("kernel.cu", 7, 0, 1, "kernel", "x"))
LOAD = PlainSite("ld.shared.u32", Location("kernel.cu", 9, 0, 1, "kernel", "x"))
LANES = np.arange(32)


def hand_over(with_barrier):
    """Warp 0 of block 5 writes a word a lane, and warp 1 reads them backwards."""
    clocks, memory = Clocks(History(64, 32), [5]), SharedMemory(128, [("tile", 0, 128)])
    writer, reader = Knowledge(clocks, 0, 32), Knowledge(clocks, 32, 32)
    memory.write(Access.issue(STORE, writer, LANES, SHARED_BASE + 4 * LANES, 4), LANES.astype(np.uint32))
    if with_barrier:
        reader.acquire(LANES, writer.release(LANES))
    return memory.read(Access.issue(LOAD, reader, LANES, SHARED_BASE + 4 * LANES[::-1], 4))


def test_a_barrier_hands_the_data_over():
    assert hand_over(with_barrier=True).tolist() == LANES[::-1].tolist()


def test_a_race_names_both_sites():
    with pytest.raises(Fault, match="race on byte 124 of `tile`") as caught:
        hand_over(with_barrier=False)
    parties = [(party.block, party.thread, party.op, party.loc.line) for party in caught.value.parties]
    assert parties == [(5, 31, "st.shared.u32", 7), (5, 32, "ld.shared.u32", 9)]
