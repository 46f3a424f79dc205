"""Atomics, fences, and the loads and stores that are meant to race: volatile, relaxed, acquire, release.

A write releases if it says so or its block has run a fence. A read acquires if its value is used.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tileexplore.ir.elementwise import combine_at
from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.memory import Memory
from tileexplore.sim.checked.shadow import POLLS, UPDATES, Access
from tileexplore.sim.ptx.decoding import DTYPES, SCOPES, Decoding, Step, decodes
from tileexplore.sim.ptx.instructions.moves import packed
from tileexplore.sim.ptx.instructions.rounding import FORMATS, flushed
from tileexplore.sim.ptx.state import Batch

UPDATES_BY_NAME: dict[str, Any] = {
    "add": np.add,
    "min": np.fmin,
    "max": np.fmax,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "exch": lambda old, new: new,
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
}
_INTEGERS = ("b16", "b32", "b64", "u32", "s32", "u64", "s64")
_FLOATS = ("f32", "f64", "f16", "f16x2", "bf16", "bf16x2")


class _Flags:
    def __init__(self, batch: Batch) -> None:
        self.has_fenced = np.zeros(len(batch.blocks), bool)
        self.releases: dict[str, dict[int, int]] = {"shared": {}, "global": batch.launch.releases}


def _parts(batch: Batch, space: str, access: Access, action: str) -> Iterator[tuple[Memory, Access, Any]]:
    """Each is admitted, so that its addresses are its memory's own."""
    parts = (
        batch.launch.binding.memory.parts(access)
        if space == "global"
        else [(batch.shared, access, slice(None))]
    )
    for memory, part, entries in parts:
        memory.admit(part, action)
        yield memory, part, entries


def _flags(memory: Memory, access: Access) -> Array:
    return (access.addresses + memory.base) >> 2


def _acquire(batch: Batch, memory: Memory, access: Access) -> None:
    batch.has_polled = True
    if releases := batch.part(_Flags).releases[memory.space]:
        flags, which = np.unique(_flags(memory, access), return_inverse=True)
        times = np.array([releases.get(flag, 0) for flag in flags.tolist()])
        batch.ordering.learn_across(access.lanes, times[which])


def _release(batch: Batch, memory: Memory, access: Access, order: str) -> None:
    state, flags = batch.part(_Flags), _flags(memory, access)
    if order not in ("release", "acq_rel"):
        flags = flags[state.has_fenced[batch.block_of[access.lanes]]]
    state.releases[memory.space].update(dict.fromkeys(flags.tolist(), access.time))


def poll(batch: Batch, space: str, access: Access) -> Array:
    data = np.empty(len(access.lanes), batch.shared.units[access.size].dtype)
    for memory, part, entries in _parts(batch, space, access, POLLS):
        _acquire(batch, memory, part)
        memory.record_read(part, POLLS)
        data[entries] = memory.units[part.size].take(part.addresses // part.size)
    return data


def publish(batch: Batch, space: str, access: Access, data: Array, order: str) -> None:
    for memory, part, entries in _parts(batch, space, access, UPDATES):
        if space == "shared":
            batch.shared.watch.initialize(part)
        memory.record_read(part, UPDATES)
        units, places = memory.units[part.size], part.addresses // part.size
        batch.changes += units[places].tobytes() != data[entries].tobytes()
        units[places] = data[entries]
        _release(batch, memory, part, order)


def _in_turn(elements: Array, places: Array, values: Array, function: Callable[..., Array]) -> Array:
    """Applies updates in the order of their lanes, and gives what each found."""
    order = places.argsort(kind="stable")
    ascending, old = places[order], np.empty_like(values)
    starts = ascending.searchsorted(ascending)
    if function is np.add and values.dtype.kind in "iu":
        before = values[order].cumsum(dtype=values.dtype) - values[order]
        old[order] = elements[ascending] + before - before[starts]
        np.add.at(elements, places, values)
        return old
    turns = np.arange(len(places)) - starts
    for now in np.split(order[turns.argsort(kind="stable")], np.bincount(turns).cumsum()[:-1]):
        old[now] = elements[places[now]]
        elements[places[now]] = function(old[now], values[now])
    return old


def _swapped(elements: Array, places: Array, expected: Array, values: Array) -> Array:
    """Compare-and-swap. In each round the lanes of an element go up to the first that changes it."""
    old, pending = np.empty_like(values), np.arange(len(places))
    while len(pending):
        old[pending] = found = elements[places[pending]]
        winners = pending[(found == expected[pending]) & (found != values[pending])]
        if not len(winners):
            break
        changed, firsts = np.unique(places[winners], return_index=True)
        elements[changed] = values[winners[firsts]]
        index = changed.searchsorted(places[pending]).clip(max=len(changed) - 1)
        pending = pending[(changed[index] == places[pending]) & (pending > winners[firsts][index])]
    return old


def by_element(access: Access, size: int) -> Access:
    """Each element of a vector is an atomic of its own."""
    if (count := access.size // size) == 1:
        return access
    spread = replace(access.only(np.arange(len(access.lanes)).repeat(count)), size=size)
    spread.addresses += np.arange(len(spread.lanes)) % count * size
    return spread


def update(
    batch: Batch, space: str, access: Access, how: str, values: Array, order: str = "", **options: Any
) -> Array:
    """`values` has the elements of each entry in turn. Options: `expected` of a cas; `reads`; `flushes`."""
    old, size, expected = np.zeros_like(values), values.itemsize, options.get("expected")
    each, flushes = access.size // size, options.get("flushes") and values.dtype == np.float32
    for memory, whole, entries in _parts(batch, space, access, UPDATES):
        entries = entries if isinstance(entries, slice) else entries.repeat(each)
        _release(batch, memory, whole, order)  # first, for the lanes that come later in this very instruction
        if options.get("reads"):
            _acquire(batch, memory, whole)
        # A loop of compare-and-swap starts with a plain load, whose value it does not trust.
        memory.record_read(whole, POLLS if how == "cas" else UPDATES)
        elements, places = memory.units[size].view(values.dtype), by_element(whole, size).addresses // size
        before = elements[places].tobytes()
        if expected is not None:
            old[entries] = _swapped(elements, places, expected[entries], values[entries])
        elif how == "add" and not options.get("reads"):
            combine_at(how, elements, (places,), values[entries], bool(flushes))
        else:
            function = (lambda a, b: flushed(flushed(a) + flushed(b))) if flushes else UPDATES_BY_NAME[how]
            if isinstance(function, np.ufunc) and not options.get("reads"):
                function.at(elements, places, values[entries])
            else:
                old[entries] = _in_turn(elements, places, values[entries], function)
        batch.changes += elements[places].tobytes() != before
    return old


def update_form(decoding: Decoding, hows: Any) -> tuple[str, str, np.dtype[Any]]:
    """The operation, the type, and the dtype of one element."""
    how = decoding.choice(hows)
    kind = decoding.choice(_INTEGERS + (_FLOATS if how in ("add", "min", "max") else ()))
    if kind in _FLOATS[2:]:
        decoding.flag("noftz")
    return how, kind, np.dtype(FORMATS[kind.removesuffix("x2")].dtype) if kind in _FLOATS else DTYPES[kind]


@decodes("atom", "red")
def atomic(decoding: Decoding) -> Step:
    space, order = decoding.space(), decoding.option(("relaxed", "acquire", "release", "acq_rel"))
    how, kind, dtype = update_form(decoding, (*UPDATES_BY_NAME, "cas"))
    count = int(decoding.option(("v2", "v4", "v8"), "v1")[1:])
    decoding.flag(*SCOPES)
    decoding.cache_hints()
    has_result, site, size = decoding.opcode == "atom", decoding.site, count * DTYPES[kind].itemsize
    operands = decoding.operands(2 + has_result + (how == "cas"))
    if size > 16 or (how == "cas" and count > 1):
        raise decoding.unsupported("its vector is too long")
    targets = decoding.items(operands[0], count) if has_result and operands[0] is not None else ()
    writers = [decoding.writer(each, kind) for each in targets]
    reads = any(each is not None and decoding.names.is_used(each) for each in targets)
    space, address = decoding.address(operands[has_result], space)
    readers = [decoding.reader(each, kind) for each in decoding.items(operands[-1], count)]
    compared = decoding.reader(operands[-2], kind) if how == "cas" else None

    def step(batch: Batch) -> None:
        values = packed([batch.active(read(batch)) for read in readers], batch.count).view(dtype)
        old = np.empty_like(values)
        for home, entries, access in batch.accesses(site, space, batch.active(address(batch)), size):
            if home not in ("global", "shared"):
                raise batch.fault("bounds", f"an atomic cannot work on {home} memory", site, access.lanes[0])
            batch.record(site, home, "atomic", f"red.b{8 * size}", access)
            expected = batch.active(compared(batch))[entries] if compared else None
            options = {"expected": expected, "reads": reads, "flushes": home == "global" and how == "add"}
            found = update(batch, home, access, how, values[entries].ravel(), order, **options)
            old[entries] = found.reshape(-1, values.shape[1])
        for write, column in zip(writers, batch.scattered(old.view(DTYPES[kind]).T.copy()), strict=False):
            write(batch, column)

    return step


@decodes("fence", "membar")
def fence(decoding: Decoding) -> Step:
    decoding.flag("sc", "acq_rel", "acquire", "release")
    decoding.choice((*SCOPES, "gl"))
    decoding.flag("mbarrier_init", "sync_restrict::shared::cta", "sync_restrict::shared::cluster")

    def step(batch: Batch) -> None:
        batch.part(_Flags).has_fenced[batch.block_of[batch.lanes]] = True

    return step


@decodes("fence.proxy", "membar.proxy")
def proxy_fence(decoding: Decoding) -> list[Step]:
    proxy = decoding.choice(("async", "async::generic", "alias", "tensormap::generic"))
    space = decoding.space()
    decoding.flag("acquire", "release")
    decoding.flag(*SCOPES)
    decoding.flag("sync_restrict::shared::cta", "sync_restrict::shared::cluster")
    if not proxy.startswith("async") or space == "global":
        return []
    return [lambda batch: batch.ordering.fence_proxy(batch.lanes)]
