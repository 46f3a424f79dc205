import itertools
import json
from collections import defaultdict

import pytest

import tileexplore as te
from benchmarks import traces
from tests.bench.tracing.made_up import DOT, loaded


def threads(trace, folder):
    """Each one's slices, by its process's name, its own and its number."""
    trace.save_perfetto(path := folder / "perfetto.json")
    events = json.loads(path.read_text())["traceEvents"]
    names = {(e["name"], e["pid"], e["tid"]): e["args"]["name"] for e in events if e["ph"] == "M"}
    found = defaultdict(list)
    for each in (e for e in events if e["ph"] == "X"):
        pid, tid = each["pid"], each["tid"]
        found[names["process_name", pid, 0], names["thread_name", pid, tid], tid].append(each)
    return found


def test_blocks_and_spans_lie_on_one_axis_of_microseconds(tmp_path):
    found = threads(loaded(tmp_path), tmp_path)
    on_sms = [(name, [(e["name"], e["ts"], e["dur"]) for e in own]) for (_, name, _), own in found.items()][
        :3
    ]
    assert on_sms == [
        ("SM 7", [("k 0", 0, 0.6), ("k 3", 0.6, 0.4)]),
        ("SM 3", [("k 1", 0.1, 0.4)]),
        ("SM 7", [("k 2", 0.2, 0.5)]),  # it overlaps block 0
    ]
    (warps,) = (own for key, own in found.items() if key[:2] == ("k, block 1", "compute warps 0"))
    assert (warps[1]["name"], warps[1]["ts"], warps[1]["dur"]) == ("issue wgmma", 0.2, 0.01)
    assert warps[1]["args"] == {"line": f"12: {DOT}", "tile": 0, "iteration": 0, "cycles": 10}


def test_no_slices_of_a_real_traces_thread_overlap(tmp_path):
    trace = te.bench.recorded_trace(traces.compiled("attention_causal"))
    found = threads(trace, tmp_path)
    assert sum(len(own) for key, own in found.items() if "by SM" in key[0]) == len(trace.launches[0].sms)
    for own in found.values():
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in itertools.pairwise(own))


def test_it_is_not_mistaken_for_our_own_format(tmp_path):
    loaded(tmp_path).save_perfetto(path := tmp_path / "perfetto.json")
    with pytest.raises(te.ArgumentError, match="not a file of ours"):
        te.bench.load_trace(path)
