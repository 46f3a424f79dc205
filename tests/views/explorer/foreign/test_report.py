import json

import pytest

import tileexplore as te
from tests.foreign.corpus.cases import CASES, cuda_file
from tests.test_extension import shell  # noqa: F401
from tileexplore.cli import main

CELL = """\
%%cuda x, grid=1, block=32, STEP=[8, 1]

__global__ void spread(float* x) {
  x[STEP * threadIdx.x] = 1;
}
"""


def test_the_magic_defines_a_kernel_and_counts_lines_as_the_cell_does(shell):  # noqa: F811
    (found,) = shell.run(CELL).result.record()["findings"]
    assert (found["file"], found["line"], found["source"]) == ("Cell In[2]", 4, "x[STEP * threadIdx.x] = 1;")
    assert shell.run("spread.compile(x, grid=1, block=32, STEP=1).diagnostics").result == []


def test_the_command_reports_on_a_cuda_file(capsys):
    tensors = ["--argument", "45x45:float32"] * 2
    launch = ["--argument", "45", "--grid", "3", "3", "--block", "16", "16", "--json", "--strict"]
    assert main(["report", f"{cuda_file('')}:transpose_direct", *tensors, *launch]) == 1
    (record,) = json.loads(capsys.readouterr().out)["reports"]
    assert [each["code"] for each in record["findings"]] == ["coalescing"]
    assert record["resources"]["registers"] and record["resources"]["registers_estimate"] is None


@pytest.mark.browser
def test_a_saved_page_links_tritons_views(saved, expect):
    pytest.importorskip("triton")
    view = saved(te.explore(CASES["triton flip"].compile(), num_warps=[4]))
    for tab, words in [
        ("Layouts", "blocked, from tt.load"),
        ("Banks", "convert_layout"),
        ("Registers", "live ranges of the SASS"),
        ("Memory", "Occupancy"),
        ("IR", "ttg.convert_layout"),
    ]:
        view.get_by_role("tab", name=tab).click()
        expect(view.get_by_role("tabpanel")).to_contain_text(words)
