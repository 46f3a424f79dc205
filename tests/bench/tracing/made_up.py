"""A trace that is small enough to check by eye, as version 1 stores it. Later releases must read it too.

Its clock is 1 GHz, so a cycle is a nanosecond. Block 1 runs two tiles of two iterations, with one warpgroup.
"""

import json

import tileexplore as te

LOAD, DOT, STORE = "a = te.load(A)", "acc = te.dot(a, a, acc)", "te.store(C, acc)"


def _label(kind, text, line, code, **more):
    loc = {"file": "k.py", "line": line, "column": 0, "end_column": 0, "function": "k", "text": f"  {code}"}
    usual = {"ring": None, "product": None, "tensor_cycles": 0, "in_loop": True, "ends_tile": False}
    return {"kind": kind, "text": text, "lines": [[loc | {"caller": None}, 1.0]], **usual, **more}


def document():
    compute = {"labels": [0, 1, 0, 1, 2] * 2, "cycles": [100, 10, 20, 10, 60] * 2, "is_cut": False}
    producer = {"labels": [3, 4] * 4, "cycles": [1, 9, 1, 9, 150, 9, 1, 9], "is_cut": False}
    launch = {
        "function": "k",
        "warps": 4,
        "groups": 1,
        "hertz": 1e9,
        "rings": [{"name": "ring", "tiles": ["a"], "copy": "tma", "stages": 2, "stage_bytes": 1024}],
        "labels": [
            _label("wait full", "a", 11, LOAD, ring="ring"),
            _label("issue", "wgmma", 12, DOT, product="acc", tensor_cycles=40),
            _label("work", "store", 13, STORE, in_loop=False, ends_tile=True),
            _label("wait free", "a", 11, LOAD, ring="ring"),
            _label("issue", "TMA", 11, LOAD),
        ],
        "sms": [7, 3, 7, 7],
        "starts": [0, 100, 200, 600],
        "ends": [600, 500, 700, 1000],
        "details": [{"block": 1, "roles": [compute, producer]}],
    }
    about = {"kernel": "k", "identity": "0123456789ab", "device": "NVIDIA H200", "created": "2026-12-31"}
    times = {"seconds": 1.25e-6, "plain_seconds": 1e-6, "traced_seconds": 1.04e-6}
    return {"format": "tileexplore-trace", "version": 1, **about, **times, "launches": [launch]}


def loaded(folder, given=None):
    (path := folder / "trace.json").write_text(json.dumps(given or document()))
    return te.bench.load_trace(path)
