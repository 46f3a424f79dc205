"""Damaged input is read, or gets our own short error. What is read can then be used."""

from contextlib import suppress
from itertools import chain
from pathlib import Path

import pytest

import tileexplore as te
from tests.fuzz.mutations import SCALE, damaged_documents, damaged_texts, survivors
from tests.ir.test_parser import TEXT
from tests.layout.text.test_text import PARSERS
from tileexplore import layout as L
from tileexplore.bench import suite
from tileexplore.bench.tuning import winners
from tileexplore.ir.parser import parse
from tileexplore.ir.printer import to_text
from tileexplore.ir.verifier import verify
from tileexplore.views.sweep.plots import save_plot

DATA = Path(__file__).parent.parent / "data"


def read_ir(text):
    module = parse(text)
    printed = to_text(module)
    assert to_text(parse(printed)) == printed
    with suppress(te.CompileError):
        verify(module)


def test_ir_written_by_hand():
    survivors(read_ir, damaged_texts([TEXT], 100), te.CompileError)


@pytest.mark.parametrize(
    "stage", ["tile", *(pytest.param(s, marks=pytest.mark.thorough) for s in ("graph", "schedule", "thread"))]
)
def test_ir_of_a_gemm(stage):
    compiled = te.kernels.gemm.compile(*[te.spec((256, 256), te.float16)] * 3)
    survivors(read_ir, damaged_texts([compiled.inspect_ir(stage)], 20), te.CompileError)


@pytest.mark.parametrize(("sample", "reader"), PARSERS, ids=range(len(PARSERS)))
def test_pasted_layouts(sample, reader):
    def read(text):
        found = reader(text)
        assert repr(found) and all(length > 0 for length in found.get_lengths())
        if isinstance(found, L.TensorDescriptor):
            found.calculate_offset([length - 1 for length in found.get_lengths()])
        else:
            assert L.from_ck(L.to_ck(found)).get_lengths() == found.get_lengths()
        with suppress(L.LayoutError):
            L.to_cute(found)

    survivors(read, damaged_texts([sample] * 9 + [text for text, _ in PARSERS], 100), L.LayoutError)


def damaged_files(name, count):
    text = (DATA / name).read_text(encoding="utf-8")
    texts = chain(damaged_texts([text], count // 2), damaged_documents(text, count))
    return (text.encode(errors="surrogatepass") for text in texts)


def test_results_files(tmp_path):
    path, original = tmp_path / "results.json", te.bench.load(DATA / "results_v1.json")

    def read(data):
        path.write_bytes(data)
        results = te.bench.load(path)
        assert repr(results).encode()
        results.to_csv(tmp_path / "results.csv")
        results.save(path)
        assert repr(te.bench.load(path)) == repr(results)
        with suppress(te.ArgumentError):
            suite.jobs_of(results)
        comparison = te.bench.compare_results(original, results)
        assert repr(comparison) and repr(te.bench.compare_results(results, results))
        return results, comparison

    accepted = survivors(read, damaged_files("results_v1.json", 100), te.ArgumentError)
    for results, comparison in accepted[-round(SCALE) :] if SCALE > 1 else ():  # drawing is slow
        results.show().save(tmp_path / "page.html")
        save_plot(comparison, tmp_path / "plot.svg")


def test_stored_winners(tmp_path):
    def read(data):
        (path := tmp_path / "winner.json").write_bytes(data)
        record = winners.read(path)
        assert isinstance(record["settings"], dict) and isinstance(record["code"], str)

    survivors(read, damaged_files("winner_v1.json", 200), te.ArgumentError)
