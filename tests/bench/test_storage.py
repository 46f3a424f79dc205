import csv
import json
from dataclasses import asdict, replace
from pathlib import Path

import pytest

import tileexplore as te
from tests.bench.samples import PROBLEM, results, timed
from tileexplore.bench.points import Point

VERSION_1 = Path(__file__).parents[1] / "data" / "results_v1.json"


def test_results_come_back_as_they_were(tmp_path):
    saved = results(
        timed(10, baseline="cuBLAS"),
        timed(12, BN=64, TILE=(4, (2, 8)), swizzle="xor", persistent=None, causal=True, scale=0.5),
        Point(PROBLEM, {"BN": 1}, status="failed", note="é 变", predicted=1e-5, recorded=2e-5, registers=9),
    )
    for _ in range(2):
        saved.save(tmp_path / "results.json")
    loaded = te.bench.load(tmp_path / "results.json")
    assert (
        replace(loaded, points=tuple(loaded.points)) == saved and loaded.problems[0].recipe == PROBLEM.recipe
    )
    assert [path.name for path in tmp_path.iterdir()] == ["results.json"]


def test_text_that_nothing_can_encode_comes_back_escaped(tmp_path):
    results(Point(PROBLEM, status="failed", note="é \ud800")).save(tmp_path / "results.json")
    assert te.bench.load(tmp_path / "results.json").points[0].note == "é \\ud800"


def test_settings_that_json_cannot_hold_are_saved_by_name(tmp_path):
    results(timed(1, dtype=te.bfloat16, act=abs, fill=float("-inf"))).save(tmp_path / "results.json")
    assert te.bench.load(tmp_path / "results.json").best.label == "dtype=bfloat16 act=abs fill=-inf"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_opens_for_good(tmp_path, encoding):
    (tmp_path / "old.json").write_bytes(VERSION_1.read_text().replace("\n", "\r\n").encode(encoding))
    loaded = te.bench.load(tmp_path / "old.json")
    assert "H100" in loaded.device and loaded.versions["tileexplore"] == "0.1.0"
    assert [point.label for point in loaded.points] == ["device copy", "cuBLAS", "BN=64", "BN=128"]
    assert all(len(point.samples) == 5 and 1e-6 < point.measured < 1e-4 for point in loaded.points)


@pytest.mark.parametrize("name", ["results_v1.json", "results_v1_predicted.json"])
def test_version_1_opens_whole_and_is_written_the_same(tmp_path, name):
    """One is from `tileexplore bench gemm --save` on an H100, and one from `te.sweep` with no GPU."""
    path = VERSION_1.with_name(name)
    document, loaded = json.loads(path.read_text()), te.bench.load(path)
    top = {key: value for key, value in document.items() if key not in ("format", "version", "problems")}
    points = [
        {**point, "problem": {key: value for key, value in problem.items() if key != "points"}}
        for problem in document["problems"]
        for point in problem["points"]
    ]
    assert json.loads(json.dumps(asdict(loaded))) == {**top, "points": points}
    loaded.save(tmp_path / name)
    assert json.loads((tmp_path / name).read_text()) == document


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "results.csv").touch(0o600)
    results(timed(1)).to_csv(path)
    assert path.stat().st_size and path.stat().st_mode & 0o777 == 0o600


def edited(change):
    document = json.loads(VERSION_1.read_text())
    change(document, document["problems"][0]["points"][1])
    return json.dumps(document)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: "", "is empty"),
        (lambda: VERSION_1.read_text()[:500], "cut short"),
        (lambda: "kernel,us\ngemm,5", "not valid JSON: expecting value at line 1"),
        (lambda: "[" * 100_000, "not JSON"),
        (lambda: "{}", "not a file of ours"),
        (lambda: '{"version": 1, "version": 1}', "'version' twice"),
        (
            lambda: edited(lambda top, _: top.update(version=2)),
            "version 2, and this tileexplore reads up to 1",
        ),
        (lambda: edited(lambda top, _: top.pop("device")), "device is missing"),
        (lambda: edited(lambda top, _: top["problems"].append(7)), r"problems\[1\] must be an object"),
        (
            lambda: edited(lambda _, point: point["samples"].append(float("nan"))),
            r"points\[1\].samples must be",
        ),
        (lambda: edited(lambda _, point: point.update(status="fine")), "status must be one of"),
    ],
)
def test_a_damaged_or_newer_file_is_named_and_is_not_overwritten(tmp_path, make, cause):
    path = tmp_path / "results.json"
    path.write_text(make())
    for attempt in (te.bench.load, results(timed(1)).save):
        with pytest.raises(te.ArgumentError, match=f"results.json.*{cause}"):
            attempt(path)
    assert path.read_text() == make()
    results(timed(1)).save(path, overwrite=True)
    assert te.bench.load(path).best


def test_text_stays_text_in_csv(tmp_path):
    hostile = Point(PROBLEM, {"mode": "=1+1", "shift": -3}, status="failed", note='@x, "y"\nz')
    results(timed(10, baseline=" -cmd|é"), hostile).to_csv(tmp_path / "results.csv")
    with open(tmp_path / "results.csv", encoding="utf-8-sig", newline="") as file:
        baseline, point = csv.DictReader(file)
    assert (baseline["configuration"], baseline["measured_us"]) == ("' -cmd|é", "10.0")
    assert (point["mode"], point["shift"], point["note"], point["measured_us"]) == (
        "'=1+1",
        "-3",
        '\'@x, "y"\nz',
        "",
    )
