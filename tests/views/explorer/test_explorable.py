"""A kernel that our compiler never saw opens in the explorer. It is made up, of records alone."""

import json

import numpy as np
import pytest

import tileexplore as te
from tileexplore import cli
from tileexplore.analysis.explorable import Explorable
from tileexplore.analysis.memory.banks import bank_reports
from tileexplore.analysis.memory.sectors import sector_reports
from tileexplore.diagnostics import Diagnostic, Fix
from tileexplore.errors import Location
from tileexplore.hardware.targets import find_target
from tileexplore.records import Access, Buffer, Code, Launch, Site, Source, Span, Timeline, Track

TEXT = """\
__global__ void columns(float *x) {
  __shared__ float tile[32][32 + PAD];
  tile[threadIdx.x][0] = x[2 * threadIdx.x];
}"""
LINE = Location("columns.cu", 3, text=TEXT.splitlines()[2])
TARGET = find_target("sm_90")


class Columns(Explorable):
    name, parts, stages = "columns", ("banks", "memory", "pipeline"), ("LLVM", "PTX")

    def __init__(self, grid=(1,), PAD=0):
        self.grid, self.settings = grid, {"PAD": PAD}

    def with_settings(self, changes):
        return Columns(self.grid, **self.settings | changes)

    def choices(self):
        return {"PAD": [0, 1, 2]}

    def sources(self):
        return [Source("columns", "columns.cu", TEXT, language="cuda")]

    def resources(self, final):
        if (pad := self.settings["PAD"]) < 0:
            raise te.CompileError("PAD is negative", LINE)
        return [Launch("columns", TARGET, 32, 128 * (32 + pad), *((16, 0) if final else ()))]

    def listing(self, stage):
        return Code([(f"// {stage}", None), (f"st.shared.f32 [%r1 * {32 + self.settings['PAD']}]", LINE)])

    def accesses(self):
        lanes, pitch, blocks = np.arange(32).reshape(1, 1, 32), 32 + self.settings["PAD"], np.prod(self.grid)
        x, tile = Buffer(0, "global", "x"), Buffer(1, "shared", "tile", "tile")
        yield Access(Site(0, "columns", LINE), x, "load", "ld.b32", 4, 8 * lanes, weight=blocks)
        yield Access(Site(1, "columns", LINE), tile, "store", "st.b32", 4, 4 * pitch * lanes, weight=blocks)

    def banks(self):
        return bank_reports(self.accesses(), TARGET.banks)

    def sectors(self):
        return sector_reports(self.accesses())

    def diagnostics(self, final):
        fixes = [Fix("pad each row", {"PAD": 1}, gain="no conflict", cost="128 bytes")]
        return [
            Diagnostic("bank-conflict", "warning", "a column lies in one bank", LINE, "tile", fixes, fixes)
            for report in self.banks()
            if report.has_conflict
        ]

    def timelines(self):
        spans = [
            Span(Track("compute"), "wait load", "x", 0, 300, locs=(LINE,)),
            Span(Track("compute"), "issue", "mma.sync", 300, 400, locs=(LINE,)),
            Span(Track("tensor"), "mma", "acc", 300, 400, locs=(LINE,)),
        ]
        return [Timeline(function="columns", origin="measured", spans=spans, cycles=400, warps=1)]


class Unlaunched:
    def explorable(self, *, grid, **settings):
        return Columns(grid, **settings)


def test_its_record_counts_its_accesses_over_its_grid():
    explorer = te.explore(Unlaunched(), grid=(2, 3), PAD=[0, 1, 2])
    record = explorer.record()
    assert (record["kernel"], record["call"], record["settings"]) == ("columns", "columns(PAD=0)", {"PAD": 0})
    assert [record["resources"][key] for key in ("registers_estimate", "registers")] == [None, 16]
    assert [(each["line"], each["sectors"], each["ideal"]) for each in record["global_accesses"]] == [
        (3, 48, 24)
    ]
    assert "Fix: pad each row" in str(explorer)
    for pad, ways in ((0, 32), (1, 1), (2, 2)):
        explorer.set(PAD=pad)
        (access,) = explorer.record()["shared_accesses"]
        assert (access["wavefronts"], access["ideal"], access["ways"]) == (6 * ways, 6, ways)


def test_a_live_page_gets_its_own_stages_and_can_apply_a_fix():
    explorer = te.explore(Columns())
    parts = explorer._answer({})["state"]["parts"]
    assert list(parts) == ["summary", "listing/llvm"] and parts["summary"]["stages"] == ["LLVM", "PTX"]
    assert [control.values for control in explorer._controls] == [[0, 1, 2]]
    (timeline,) = explorer._answer({"key": "", "part": "pipeline"})["part"]["timelines"]
    assert (timeline["origin"], timeline["busy"]) == ("measured", 0.25)
    explorer._answer({"key": "", "finding": parts["summary"]["findings"][0]["id"], "fix": 0})
    assert explorer.compiled.settings == {"PAD": 1} and explorer.record()["findings"] == []


def test_a_configuration_that_does_not_compile_is_a_finding():
    record = te.explore(Columns(), PAD=-1).record()
    assert record["resources"] is None
    assert [(each["message"], each["line"]) for each in record["findings"]] == [("PAD is negative", 3)]


def test_what_it_does_not_take_is_refused(monkeypatch):
    with pytest.raises(te.ArgumentError, match="grid does not change what is compiled"):
        te.explore(Unlaunched(), grid=[(1,), (2,)])
    with pytest.raises(te.ArgumentError, match="warps does not change what is compiled"):
        te.explore(Columns(), warps=4)
    with pytest.raises(te.ArgumentError, match="has its arguments already"):
        te.explore(Columns(), np.zeros(4))
    monkeypatch.setattr(Columns, "parts", ("layouts",))
    with pytest.raises(te.ArgumentError, match="lists the part 'layouts'"):
        te.explore(Columns())


def test_the_command_reports_on_it(tmp_path, capsys):
    (file := tmp_path / "made_up.py").write_text(
        f"from {__name__} import Unlaunched\nkernel = Unlaunched()\n"
    )
    assert cli.main(["report", f"{file}:kernel", "--json", "--option=grid=(4,1)", "--option=PAD=0,1"]) == 0
    reports = json.loads(capsys.readouterr().out)["reports"]
    assert [each["shared_accesses"][0]["wavefronts"] for each in reports] == [128, 4]


@pytest.mark.browser
def test_its_saved_page_has_only_its_tabs_and_they_are_linked(saved, expect):
    view = saved(te.explore(Columns(), PAD=[0, 1]))
    expect(view.get_by_role("tab")).to_have_text(["IR", "Banks", "Memory", "Pipeline"])
    expect(view.get_by_role("button", name="Export CUDA")).to_have_count(0)
    view.get_by_role("group", name="LLVM listing").get_by_text("st.shared").click()
    expect(view.get_by_role("group", name="source").locator(".te-on")).to_contain_text("tile[threadIdx.x]")
    view.get_by_role("tab", name="Memory").click()
    expect(view.get_by_role("tabpanel")).to_contain_text("8 sectors where 4 would do")
    view.get_by_role("tab", name="Pipeline").click()
    expect(view.get_by_role("tabpanel")).to_contain_text("busy 25% of the time (measured)")
    view.locator(".te-finding .te-message").click()
    expect(view.get_by_role("tabpanel")).to_contain_text("32 wavefronts")
    view.locator(".te-finding").get_by_role("button", name="Apply").click()
    expect(view.get_by_text("No findings")).to_be_visible()
    expect(view.get_by_role("tabpanel")).to_contain_text("which is the fewest possible")
