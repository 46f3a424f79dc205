"""Works out, after a deadlock, who should have sent the signals that never came."""

from __future__ import annotations

import io
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from itertools import chain, islice

import numpy as np

from tileexplore.ir.core import Op
from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.faults import Fault
from tileexplore.sim.concurrent.flags import Flag
from tileexplore.sim.concurrent.grid import Grid, Resident

_DRY_RUN_TURNS = 1000  # of one block
_DRY_RUN_STARTS = 256  # blocks of one launch that had found no room


def dry_run(grids: Sequence[Grid]) -> dict[Flag, dict[tuple[int, int], Op]]:
    """Lets every wait pass, with no effect on memory, to see which ranks and blocks would signal what."""
    future: dict[Flag, dict[tuple[int, int], Op]] = {}
    for grid in grids:
        grid.gpu.dry_run = []
        starting = (Resident(grid, ids) for ids in sorted(grid.unstarted, key=min)[:_DRY_RUN_STARTS])
        with redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
            for resident in chain(grid.asleep, starting):
                resident.block.run.observe = None
                with suppress(Fault):  # its data may be nonsense by now
                    for _ in islice(resident.turns, _DRY_RUN_TURNS):
                        pass
        for flag, block, op in grid.gpu.dry_run:
            future.setdefault(flag, {}).setdefault((grid.gpu.rank, block), op)
    return future


def usual_senders(flag: Flag) -> list[int]:
    """The ranks that fall short at a symmetric flag, to judge by what the other ranks have sent."""
    owner, ranks, sent = flag.ledger.rank, len(flag.ledger.copies), _sent(flag, 0)
    senders = set(np.flatnonzero(sent.any(axis=0)).tolist())
    # Each rank may have an element of its own, in a row.
    for rank in (rank for rank in range(ranks) if senders <= {rank}):
        elements = {other: _sent(flag, other - rank).max(axis=0) for other in range(ranks) if other != rank}
        counts = [each[other] for other, each in elements.items() if 0 < each[other] == each.sum()]
        if len(counts) >= min(2, ranks - 1) and sent[owner, rank] < max(counts, default=0):
            return [rank]
    if not senders:
        return []
    if len(senders) == 1 and np.count_nonzero(sent) > 1:  # one rank may signal all
        usual = sent.max(axis=0)
    else:  # or each those at the same distances round the ring
        usual = np.max([np.roll(row, owner - rank) for rank, row in enumerate(sent)], axis=0)
    return np.flatnonzero(sent[owner] < usual).tolist()


def _sent(flag: Flag, step: int) -> Array:
    """How many signals have gone to each rank from each rank, at the element `step` after a flag's."""
    copies = flag.ledger.copies
    sent = np.zeros((len(copies), len(copies)), int)
    for copy in copies:
        if (element := copy.flags.get(flag.offset + step * flag.element.itemsize)) is not None:
            for (rank, _), count in element.senders.items():
                sent[copy.rank, rank] += count
    return sent
