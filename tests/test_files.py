"""Every way to save honours the extension or refuses, and replaces no file of another kind."""

import pytest

import tileexplore as te
from tests.bench.kernels import arrays, double
from tests.views.sweep.samples import made_up
from tileexplore.cli import main

STARTS = {
    "html": b"<!doctype",
    "png": b"\x89PNG",
    "svg": b"<?xml",
    "json": b"{",
    "csv": b"\xef\xbb\xbfkernel,",
}
SAVES = {
    "results": (lambda: made_up().save, "json csv"),
    "to_csv": (lambda: made_up().to_csv, "csv"),
    "plots": (lambda: made_up().show().save, "html png svg json csv"),
    "picture": (lambda: te.show(te.layout.mma_sync_distribution("C")).save, "html png svg"),
    "explorer": (lambda: te.show(te.kernel(double).compile(*arrays())).save, "html"),
}


@pytest.mark.parametrize("name", SAVES)
def test_the_extension_is_honoured_or_refused(tmp_path, name):
    make, kinds = SAVES[name]
    save = make()
    for kind in (*STARTS, "py"):
        path = tmp_path / f"out.{kind.upper()}"
        if kind in kinds.split():
            save(path)
            assert path.read_bytes().startswith(STARTS[kind])
        else:
            with pytest.raises(te.ArgumentError, match=f"not .{kind}") as caught:
                save(path)
            assert not path.exists() and caught.value.loc.file == __file__


@pytest.mark.parametrize("name", SAVES)
@pytest.mark.parametrize("content", [b'{"cells": []}', b"all:\n\tmake\n", b"\x7fELF\0"])
def test_a_file_of_another_kind_is_left_alone(tmp_path, name, content):
    make, kinds = SAVES[name]
    save, theirs = make(), tmp_path / "theirs"
    theirs.write_bytes(content)
    for link in (tmp_path / f"link.{kind}" for kind in kinds.split()):
        link.symlink_to(theirs)
    for path in tmp_path.iterdir():
        with pytest.raises(te.ArgumentError, match="left as it is"):
            save(path)
    assert theirs.read_bytes() == content


def test_a_file_of_the_same_kind_is_replaced(tmp_path):
    view = te.show(te.layout.mma_sync_distribution("C"))
    for name, save in (("page", view.save), ("a.svg", view.save), ("table", made_up().to_csv)):
        save(tmp_path / name)
        save(tmp_path / name)
    assert len(list(tmp_path.iterdir())) == 3


def test_the_command_line_keeps_a_results_file(tmp_path, capsys):
    made_up().save(path := tmp_path / "old.json")
    before, both = path.read_bytes(), ["bench", "--compare", str(path), str(path)]
    for command in (["report", "add", "-o"], [*both, "--plot"], [*both, "--csv"]):
        assert main([*command, str(path)]) == 1
        assert "not .json" in capsys.readouterr().err and path.read_bytes() == before
