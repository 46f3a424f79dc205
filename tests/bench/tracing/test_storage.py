import json
import random
from functools import reduce
from operator import getitem

import pytest

import tileexplore as te
from tests.bench.tracing.made_up import document, loaded
from tileexplore.records import Source

LAUNCH = ("launches", 0)
ROLE = (*LAUNCH, "details", 0, "roles", 0)
GONE = object()


def changed(path, value):
    given = document()
    owner = reduce(getitem, path[:-1], given)
    if value is GONE:
        del owner[path[-1]]
    else:
        owner[path[-1]] = value
    return given


def test_it_is_saved_as_it_was_read_and_with_no_folder(tmp_path):
    trace = loaded(tmp_path)
    trace.save(path := tmp_path / "again.json")
    assert json.loads(path.read_text()) == document() | {"configuration": ""}
    assert te.bench.load_trace(path) == trace
    trace.on([Source("k", "/private/work/k.py", "a = te.load(A)")]).save(path)
    assert "private" not in path.read_text()


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        (("version",), 2, "upgrade it"),
        (("format",), "tileexplore report", 'lacks "format": "tileexplore-trace"'),
        (("device",), GONE, 'lacks "device"'),
        (("plain_seconds",), 0, '"plain_seconds" must be a nanosecond or more'),
        (("seconds",), float("nan"), '"seconds" cannot hold nan'),
        (("launches",), [], "no launch"),
        ((*LAUNCH, "hertz"), "fast", "\"hertz\" cannot hold 'fast'"),
        ((*LAUNCH, "groups"), 0, "must be 1 or more"),
        ((*LAUNCH, "sms"), [1], "an item for every block"),
        ((*LAUNCH, "starts", 0), -1, '"starts" cannot hold -1'),
        ((*LAUNCH, "starts", 0), True, '"starts" cannot hold True'),
        ((*LAUNCH, "ends", 3), 5, "in launch 0, a block ends before it starts"),
        ((*LAUNCH, "labels", 0, "kind"), "nap", "a label's kind"),
        ((*LAUNCH, "details", 0, "block"), 4, "not among its blocks"),
        ((*LAUNCH, "details", 0, "roles"), [], "has no role"),
        ((*ROLE, "cycles"), [1], 'as many "labels" as "cycles"'),
        ((*ROLE, "labels", 0), 5, "a label that there is not"),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(tmp_path, path, value, words):
    with pytest.raises(te.ArgumentError, match="cannot read a trace from") as caught:
        loaded(tmp_path, changed(path, value))
    assert words in caught.value.message and caught.value.loc.file.endswith("made_up.py")


def test_a_file_that_is_missing_or_cut_short_says_so(tmp_path):
    with pytest.raises(te.ArgumentError, match="no such file"):
        te.bench.load_trace(path := tmp_path / "trace.json")
    path.write_text(json.dumps(document())[:500])
    with pytest.raises(te.ArgumentError, match="cut short"):
        te.bench.load_trace(path)


def paths(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [each for key, item in items for each in [(*path, key), *paths(item, (*path, key))]]


def test_whatever_is_read_can_be_printed_drawn_and_exported(tmp_path):
    values = [GONE, None, 0, 1, 2**53 - 1, 1e-320, 0.5, "", "</script>", [], [0], {}, True]
    cases = [(path, value) for path in paths(document()) for value in values]
    read = 0
    for path, value in random.Random(0).sample(cases, 500):
        try:
            trace = loaded(tmp_path, changed(path, value))
        except te.ArgumentError:
            continue
        read += 1
        assert repr(trace) and trace.show().data and json.dumps(trace.trace_events(), allow_nan=False)
    assert read > 50


def test_a_file_of_another_kind_is_not_replaced(tmp_path):
    (path := tmp_path / "notes.json").write_text("my notes")
    for save in (loaded(tmp_path).save, loaded(tmp_path).save_perfetto):
        with pytest.raises(te.ArgumentError, match="left as it is"):
            save(path)
    assert path.read_text() == "my notes"
