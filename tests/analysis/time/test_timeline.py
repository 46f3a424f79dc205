import functools
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import pytest

import tileexplore as te
from tests.analysis.kernels import CASES, gemm
from tileexplore.analysis.time.rates import RATES
from tileexplore.analysis.time.timeline.drawing import block_timeline
from tileexplore.analysis.time.timeline.idle import busy_share, busy_stretches, idle_causes
from tileexplore.analysis.walker import Walker
from tileexplore.sim.simulator import simulate

LETTERS = {"free": ".", "filling": "f", "in use": "U", "held": "h"}


def timelines(analysis, rates=RATES):
    return [block_timeline(analysis, own.at_rates(rates)) for own in analysis.ledger.launched.values()]


def timeline(k, **options):
    specs = (te.spec(shape, "float16") for shape in ((128, k), (k, 128), (128, 128)))
    (found,) = gemm.compile(*specs, **options).analysis.timelines
    return found, ["".join(LETTERS[slot.state] for slot in turn) for turn in found.turns]


def test_cp_async_fills_the_stage_that_was_just_used():
    found, turns = timeline(5 * 64, stages=3, target="sm_80")
    assert turns == ["Uff", "fUf", "ffU", "Uf.", ".U."]
    assert (found.copy, found.filled_by, found.tiles) == ("cp.async", "compute warps", ("a", "b"))
    assert [loc.text.strip()[:12] for loc in found.uses] == ["acc = te.dot"] and len(found.fills) == 2


def test_wgmma_holds_a_stage_while_the_producer_runs_ahead():
    found, turns = timeline(5 * 64, stages=3, target="sm_90", specialize=True)
    assert turns == ["Uff", "hUf", "fhU", "Ufh", "hU."] and found.filled_by == "producer warp"
    assert [slot.turn for slot in found.turns[2]] == [3, 1, 2]


def test_an_iteration_that_loads_nothing_takes_no_stage():
    """With no producer, a tile's last iterations commit nothing, and the next starts at the same stage."""
    specs = [te.spec(shape, "float16") for shape in ((128, 128), (128, 128), (128, 128))]
    compiled = gemm.compile(*specs, stages=3, target="sm_90", specialize=False, persistent=True)

    class OneBlock(Walker):
        def execute(self, op):
            results = [1] if op.name == "host.resident_blocks" else super().execute(op)
            slots.setdefault(op.name, []).append(results)
            return results

    slots = {}
    OneBlock(compiled.module("tile"), 1, 8).start(compiled.analysis.arguments)
    assert len(slots["ring.commit"]) > 8
    assert slots["ring.acquire"] == slots["ring.wait"] == [[turn % 3] for turn in range(8)]


def test_a_block_that_skips_all_its_work_has_no_loads_or_dots():
    @te.kernel
    def rarely(A, C):
        for _ in te.grid(1):
            if A.shape[0] > 999:
                te.store(C, (0, 0), te.load(A, (0, 0), (64, 64)) @ te.load(A, (0, 0), (64, 64)))

    compiled = rarely.compile(*[te.spec((128, 128), "float16")] * 2, target="sm_90")
    (found,) = timelines(compiled.analysis)
    assert {span.kind for span in found.spans} <= {"work", "issue"}


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_one_stage_overlaps_nothing_and_long_loops_are_cut(target):
    assert timeline(4096, stages=1, target=target)[1] == ["U"] * 12
    assert timeline(4096, stages=2, target=target)[1][-1] in ("fU", "hU")


def test_the_stages_in_use_are_those_that_the_simulator_reads():
    arguments = CASES["gemm mma.sync"].arguments()
    compiled = CASES["gemm mma.sync"].compile(arguments)
    a, read = next(b for b in compiled.analysis.shared_maps[0].buffers if b.tile == "a"), []

    def observe(access):
        if (
            access.op.name == "ldmatrix"
            and access.warp == 0
            and 0 <= access.addresses[0] - a.offset < a.bytes
        ):
            slot = sum(start <= access.addresses[0] for start in a.stages) - 1
            read.extend([slot] if read[-1:] != [slot] else [])

    simulate(compiled.module("thread"), arguments, blocks=[0], observe=observe)
    (found,) = compiled.analysis.timelines
    assert read == [[slot.state for slot in turn].index("in use") for turn in found.turns] == [0, 1, 2, 0]


TURNS = 12


@functools.cache
def compiled_for(kernel, **options):
    if kernel == "gemm":
        shapes = (4096, TURNS * 64), (TURNS * 64, 4096), (4096, 4096)
        options = {"BM": 128, "BN": 128 if options.get("target") else 256, "BK": 64} | options
    else:
        shapes = [(1, 1, TURNS * 128, 128)] * 4
    specs = (te.spec(shape, "float16") for shape in shapes)
    return getattr(te.kernels, kernel).compile(*specs, **{"target": "sm_90"} | options)


@functools.cache
def block(kernel, **options):
    (found,) = timelines(compiled_for(kernel, **options).analysis)
    return found


def bars(found, kind, lane=None):
    return [bar for bar in found.spans if bar.kind == kind and lane in (None, bar.track.number)]


def together(some, others):
    return sum(max(min(a.end, b.end) - max(a.start, b.start), 0) for a in some for b in others)


SCHEDULES = [
    ("gemm", {}),
    ("gemm", {"stages": 2}),
    ("gemm", {"overlap": False}),
    ("gemm", {"persistent": False}),
    ("gemm", {"specialize": False, "persistent": True}),
    ("gemm", {"cluster": 2}),
    ("gemm", {"target": "sm_80"}),
    ("gemm", {"target": "sm_80", "stages": 1}),
    ("attention", {}),
    ("attention", {"pingpong": False}),
    ("attention", {"specialize": False}),
]


@pytest.mark.parametrize("latency", [0, 5000])
@pytest.mark.parametrize(("kernel", "options"), SCHEDULES, ids=str)
def test_no_stage_is_read_before_it_is_full_or_refilled_while_it_is_read(kernel, options, latency):
    (found,) = timelines(compiled_for(kernel, **options).analysis, replace(RATES, latency=latency))
    uses = {(bar.label, bar.tile, bar.iteration): bar for bar in bars(found, "in use")}
    for product in bars(found, "mma"):
        ring = {"acc": "a, b", "scores": "K", "out": "v"}[product.label]
        use = uses[ring, product.tile, product.iteration]
        assert use.start <= product.start and product.end <= use.end
    for load in bars(found, "load"):
        (use,) = (
            use
            for (ring, *when), use in uses.items()
            if load.label.lower() in ring.lower() and when == [load.tile, load.iteration]
        )
        assert load.end + latency <= use.start + 1e-6
        assert not together([load], [other for other in uses.values() if other.track == use.track])
    for lane in {bar.track for bar in found.spans}:
        assert all(
            a.end <= b.start + 1e-6 for a, b in pairwise(bar for bar in found.spans if bar.track == lane)
        )
    causes = {"wait full": "filling", "wait free": "in use", "wait wgmma": "mma", "wait store": "store"}
    for wait in (bar for bar in found.spans if bar.kind in causes):
        assert wait.cause is None or (
            wait.cause.kind == causes[wait.kind] and wait.cause.end <= wait.end + 1e-6
        )
    assert not latency or any(bar.cause for bar in bars(found, "wait full"))
    assert busy_share(found) + sum(idle.share for idle in idle_causes(found)) == pytest.approx(1)
    assert min(idle.share for idle in idle_causes(found)) > -1e-9


def test_the_tensor_cores_are_busy_for_as_long_as_the_flops_take():
    found, flops = block("gemm"), 2 * (2 * 128 * 256 * 64 * TURNS)
    assert busy_share(found) * found.cycles == pytest.approx(flops / 4096, rel=0.02)


@pytest.mark.parametrize(
    ("kernel", "better", "worse", "cause"),
    [
        ("gemm", {}, {"stages": 2}, "wait full"),
        ("gemm", {}, {"persistent": False}, "start"),
        ("gemm", {"target": "sm_80"}, {"target": "sm_80", "stages": 1}, "wait full"),
        ("attention", {}, {"specialize": False}, "wait full"),
    ],
    ids=str,
)
def test_each_option_helps_for_its_own_reason(kernel, better, worse, cause):
    fast, slow = block(kernel, **better), block(kernel, **worse)
    less, more = (
        sum(idle.share for idle in idle_causes(each) if idle.kind == cause) for each in (fast, slow)
    )
    assert busy_share(fast) > busy_share(slow) + 0.03 and more > less + 0.03


def test_pingpong_puts_one_warpgroups_softmax_under_the_others_products():
    def shares(found):
        """Of the first warpgroup's softmax: with the other's softmax, and with the tensor cores at work."""
        mine, other = ([bar for bar in bars(found, "work", k) if "exp2" in bar.label] for k in (0, 1))
        busy = [SimpleNamespace(start=start, end=end) for start, end in busy_stretches(found)]
        return [together(mine, each) / together(mine, mine) for each in (other, busy)]

    on, off = block("attention"), block("attention", pingpong=False)
    clashing, hidden = shares(on)
    assert clashing < 0.5 and hidden > 0.7
    assert not bars(off, "wait turn")
    turns = (bar for bar in bars(on, "wait turn") if bar.cause)
    assert {(bar.track.number, bar.cause.track.number) for bar in turns} >= {(1, 0)}


def test_a_producer_loads_the_next_tile_before_this_one_is_stored():
    def loads_early(found):
        stored = max(bar.end for bar in bars(found, "store") if bar.tile == 0)
        return {bar.iteration for bar in bars(found, "load") if bar.tile == 1 and bar.end < stored}

    assert loads_early(block("gemm")) == {0, 1, 2, 3}
    assert not loads_early(block("gemm", specialize=False, persistent=True))
    assert {bar.track.kind for bar in block("gemm", target="sm_80").spans} == {
        "copy",
        "stage",
        "compute",
        "tensor",
    }


@pytest.mark.parametrize("options", [{}, {"specialize": False}], ids=str)
def test_long_loops_are_cut_and_lengths_from_data_are_assumed(options):
    @te.kernel
    def products(A, B, C, Count, *, from_data):
        for i in te.grid(1):
            acc = te.zeros((64, 64), te.float32)
            for k in range(Count[0] if from_data else A.shape[1] // 64):
                acc = te.dot(te.load(A, (0, k * 64), (64, 64)), te.load(B, (k * 64, 0), (64, 64)), acc)
            te.store(C, (i * 64, 0), acc)

    specs = [te.spec(shape, "float16") for shape in ((64, 2**24), (2**24, 64), (64, 64))]
    for from_data, expected in ((False, (64, 2**18, False)), (True, (64, 2**18, True))):
        settings = {"target": "sm_90", "from_data": from_data, "stages": 8} | options
        (found,) = timelines(products.compile(*specs, te.spec((1,), "int32"), **settings).analysis)
        assert (len(bars(found, "mma")), found.longest_cut, found.is_guessed) == expected
