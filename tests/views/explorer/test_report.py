"""The parts of a report, against the compiled program that they describe."""

import json
import re

import pytest

import tileexplore as te
from tests.analysis.reading import thorough_but
from tests.views.explorer.kernels import doubled, scale, small_gemm
from tileexplore import manual
from tileexplore.bench import nsight
from tileexplore.errors import DeviceError
from tileexplore.hardware.targets import DEFAULT_TARGET
from tileexplore.kernels.registry import LIBRARY
from tileexplore.passes.shared import insert_barriers
from tileexplore.passes.shared.swizzle import bank_instruction
from tileexplore.runtime import compiled
from tileexplore.views.explorer.report import Depth
from tileexplore.views.explorer.tabs.manual_page import manual_data
from tileexplore.views.view import to_json


def report_of(explorer):
    return explorer._report


@pytest.mark.parametrize("name", thorough_but(LIBRARY, "gemm", "attention", "softmax", "transpose"))
def test_every_library_kernel_has_every_static_part(name):
    report = report_of(te.explore(LIBRARY[name].kernel, *LIBRARY[name].specs()))
    parts = {name: report.part(name) for name in report.part_names(Depth.NOTEBOOK)}
    assert {name: part["error"] for name, part in parts.items() if "error" in part} == {}
    assert parts["summary"]["figures"] and to_json(parts)


@pytest.mark.parametrize("columns", [64, 100_000])
def test_only_the_launch_that_the_arguments_reach_is_listed(columns):
    explorer = te.explore(te.kernels.softmax, *[te.spec((64, columns), te.float16)] * 2, warps=[None])
    report, whole = report_of(explorer), explorer.compiled.analysis
    (name,) = {each.function for each in whole.sectors if each.sectors}
    assert [each["name"] for each in report.part("registers")["functions"]] == [name]
    assert [each["name"] for each in report.part("summary")["occupancy"]] == [name]
    assert all(each["sectors"] for each in report.part("memory")["accesses"])
    assert report.part("summary")["launches"] == [1, len(whole.functions)] != [1, 1]
    for stage in ("tile", "cuda"):
        listing = report.part(f"listing/{stage}")
        assert name in listing["lines"][listing["opens"]]
    assert bool(report.part("fusion")["windows"]) == (columns > 64)


def test_the_pipelines_advice_is_what_its_change_then_gives():
    explorer = te.explore(
        te.kernels.gemm, *[te.spec((1024, 1024), te.float16)] * 3, stages=[1], target="sm_90"
    )
    (before,) = report_of(explorer).part("pipeline")["timelines"]
    assert "wait for a stage of a, b to fill" in before["idle"][0]["text"]
    assert before["advice"]["changes"] == {"stages": 2}
    explorer.set(stages=2)
    (after,) = report_of(explorer).part("pipeline")["timelines"]
    assert before["busy"] < after["busy"] == before["advice"]["busy"]


@pytest.mark.parametrize("page", sorted(manual.PAGES.glob("diagnostics/*.md")), ids=lambda page: page.stem)
def test_a_findings_page_of_the_manual_loses_no_word(page):
    text = re.sub(r"\]\([^)]*\)|```\w*", "", page.read_text().partition("\n")[2])
    contents = [content for _, content in manual_data(page.stem)["blocks"]]
    shown = json.dumps(contents, ensure_ascii=False).replace("\\n", " ")
    assert re.findall(r"\w+", shown) == re.findall(r"\w+", text.replace("\\n", " "))


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
@pytest.mark.parametrize("swizzle", ["none", "xor"])
def test_the_lanes_drawn_cost_what_the_bank_model_says(target, swizzle):
    report = report_of(small_gemm(target=target, swizzle=swizzle))
    accesses = report.part("banks")["accesses"]
    assert any(access["ways"] > 1 for access in accesses) == (swizzle == "none")
    for k, access in enumerate(accesses):
        data = report.part(f"access/{k}")
        for pattern, base, *_ in (each for warp in data["instructions"] for each in warp):
            lanes = data["patterns"][pattern]["lanes"]
            addresses = {lane[0]: base + lane[4] for lane in lanes}
            cost = te.hardware.wavefronts(
                bank_instruction(access["instruction"]), map(addresses.get, range(32))
            )
            assert len({(phase, wavefront) for _, phase, wavefront, *_ in lanes}) == cost
            assert [lane[3] for lane in lanes] == [address // 4 % 32 for address in addresses.values()]


@pytest.mark.parametrize("stage", compiled.stages_for(DEFAULT_TARGET, None))
def test_every_stage_ties_a_helper_to_its_line_and_its_call(stage):
    report = report_of(te.explore(scale, BM=32))
    listing = report.part(f"listing/{stage}")
    chain = [f"1:{doubled.__code__.co_firstlineno + 1} in doubled", f"0:{scale.source.first_line + 4}"]
    lines = [
        text
        for text, at in zip(listing["lines"], listing["at"], strict=True)
        if listing["places"][at] == chain
    ]
    assert any(word in line.lower() for line in lines for word in ("mul", "add", "*"))
    assert report.part("summary")["sources"][1]["lines"] == ["def doubled(x):", "    return x * 2"]


def test_every_pass_is_described_and_the_last_gives_thread_ir():
    explorer = small_gemm(target="sm_90")
    passes = report_of(explorer).part("passes")["passes"]
    helps = {each["name"]: each["help"] for each in passes}
    assert all(helps.values()) and insert_barriers.__doc__.startswith(helps["insert-barriers"])
    last = [each["listing"] for each in passes if each["listing"]][-1]
    assert last["lines"] == explorer.compiled.inspect_ir("thread").splitlines()


def test_without_nvidia_tools_everything_static_still_works(monkeypatch):
    def missing(*_):
        raise DeviceError("NVRTC is missing")

    monkeypatch.setattr(compiled, "cached_binary", missing)
    explorer = te.explore(scale, BM=24)
    assert report_of(explorer).part("machine") == {"error": "NVRTC is missing"}
    resources = explorer.record()["resources"]
    assert resources["registers"] is None and resources["registers_estimate"] > 0


def test_measured_wavefronts_keep_their_line(monkeypatch):
    report = report_of(small_gemm(target="sm_80"))
    access, given = report.banks[0], []
    profile = nsight.Profile(
        "a stand-in", (), (nsight.LineCount(access.loc, access.kind, 7, access.wavefronts),)
    )
    monkeypatch.setattr(nsight, "measure", lambda *args: given.extend(args) or profile)
    (line,) = report.part("measured")["lines"]
    assert (line["places"], line["measured"]) == ([f"0:{access.loc.line}"], 7)
    assert given[0] is report.explorable.compiled() and len(given) == 4
