"""The `tileexplore` command. Each subcommand has a function that declares it and one that runs it."""

from __future__ import annotations

import argparse
import ast
import importlib.util
import io
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import tileexplore
from tileexplore.errors import ArgumentError, TileError
from tileexplore.files import PICTURES, as_path, check_output

_PLOT = "comparison.png"


def main(argv: Sequence[str] | None = None) -> int:
    try:
        try:
            return _run(argv)
        finally:
            _flush(sys.stdout)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`
        return 141
    except (TileError, OSError, MemoryError, ImportError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "can't start new thread" not in str(error):
            raise
        with suppress(OSError):
            print(_explained(error), file=sys.stderr)
        return 1
    finally:
        with suppress(OSError):
            _flush(sys.stderr)


def _flush(stream: TextIO | None) -> None:
    if stream is None:  # it was closed before we started
        return
    try:
        stream.flush()
    except OSError:  # Python flushes once more as it ends, and would complain again
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def _explained(error: Exception) -> str:
    if isinstance(error, TileError):
        # An argument's error is about the command line, and not about the Python line that got it.
        text = error.message if isinstance(error, ArgumentError) or error.loc is None else error
        return f"{type(error).__name__}: {text}"
    if isinstance(error, MemoryError):
        return f"tileexplore: out of memory{str(error) and ': '}{error}"
    if isinstance(error, RuntimeError):
        return "tileexplore: out of memory or processes, so a thread did not start"
    if isinstance(error, OSError):
        path = f"cannot use {str(error.filename)!r}: " if error.filename else "input or output failed: "
        return f"tileexplore: {path}{error.strerror.lower() if error.strerror else error}"
    # Short of memory, this is how loading a library fails.
    return f"tileexplore: a module did not load: {error.__cause__ or error}"


def _run(argv: Sequence[str] | None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr is: a label may hold any letter
    parser = argparse.ArgumentParser(prog="tileexplore", description="Understand and tune GPU tile kernels.")
    parser.add_argument("--version", action="version", version=f"tileexplore {tileexplore.__version__}")
    commands = parser.add_subparsers(required=True, metavar="command")
    for declare in (
        _declare_lab,
        _declare_report,
        _declare_export,
        _declare_bench,
        _declare_docs,
        _declare_doctor,
    ):
        declare(commands)
    args = parser.parse_args(argv)
    return args.run(args)


def option(text: str) -> tuple[str, list[Any]]:
    """`BN=128,256` as ("BN", [128, 256]). What is not a Python literal is a string."""
    name, _, values = text.partition("=")
    if not name.isidentifier() or not all(values.split(",")):
        raise argparse.ArgumentTypeError(f"expected name=value or name=value,value, got {text!r}")
    parts = re.split(r",(?![^(]*\))", values)  # but not within a tuple
    return name, [_literal(value.strip()) for value in parts]


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError, TypeError):
        return text


class _AddOption(argparse.Action):
    """`--option BN=64 --option BN=128` means `--option BN=64,128`."""

    def __call__(self, parser: Any, args: argparse.Namespace, given: Any, flag: Any = None) -> None:
        (name, values), options = given, dict(args.option)
        args.option = list((options | {name: options.get(name, []) + values}).items())


def _declare_lab(commands: Any) -> None:
    lab = commands.add_parser("lab", help="copy the course, and open it in JupyterLab on loopback")
    lab.add_argument("directory", nargs="?", type=Path, default=Path(), help="to work in (default: this one)")
    lab.add_argument("--no-course", action="store_true", help="copy nothing, and open no notebook")
    lab.add_argument("--port", type=int, default=8888)
    lab.add_argument("--no-browser", action="store_true")
    lab.add_argument("--allow-root", action="store_true", help="as in a container")
    lab.set_defaults(run=_lab)


def _lab(args: argparse.Namespace) -> int:
    if not 0 <= args.port < 2**16:
        raise ArgumentError(f"expected a port from 0 to 65535, got {args.port}")
    if not importlib.util.find_spec("jupyterlab"):
        raise TileError("JupyterLab is missing: pip install jupyterlab")
    root = as_path(args.directory)
    try:
        root.mkdir(exist_ok=True)
    except OSError as error:
        cause = str(error.strerror).lower()
        raise ArgumentError(f"expected a directory, but cannot make {str(root)!r}: {cause}") from None
    from tileexplore.views import lab

    lab.check_can_serve()
    config = lab.settings(root, None if args.no_course else _course_in(root))
    config.ServerApp.update(port=args.port, allow_root=args.allow_root)
    config.ServerApp.open_browser = config.LabApp.open_browser = not args.no_browser
    print(f"Token: {config.IdentityProvider.token}", flush=True)
    lab.serve(config)
    return 0


def _course_in(root: Path) -> Path | None:
    """Brings the course up to date, and gives its first notebook. JupyterLab is of use without it too."""
    from tileexplore import course

    folder = course.folder_in(root)
    try:
        done = course.update(folder)
    except ArgumentError as error:
        print(
            f"The course is not up to date: {error.message}. Try: tileexplore lab ~/kernels", file=sys.stderr
        )
    else:
        print(f"The course is in {folder}: {len(done.added)} files added, {len(done.refreshed)} refreshed.")
        for name in done.kept:
            print(f"Your {name} is kept. For the newer one, rename yours and run this again.")
    return course.first_notebook(folder)


def _declare_report(commands: Any) -> None:
    report = commands.add_parser("report", help="explain a kernel, as text, JSON or a page; needs no GPU")
    report.add_argument("kernel", help="a library kernel such as gemm, file.py:name, or a .cu or .ptx file")
    report.add_argument("-o", "--output", metavar="PAGE", help="write the explorer as one HTML page")
    report.add_argument("--json", action="store_true", help="print JSON in place of text")
    report.add_argument("--strict", action="store_true", help="exit with 1 on any warning or error")
    report.add_argument(
        "--option",
        type=option,
        action=_AddOption,
        default=[],
        metavar="NAME=VALUE",
        help="a constant, a schedule option or the target; a list, as in BN=128,256, becomes a control",
    )
    _declare_arguments(report)
    report.add_argument("--grid", nargs="+", type=int, metavar="N", help="of a Triton, CUDA or PTX kernel")
    report.add_argument("--block", nargs="+", type=int, metavar="N", help="of a CUDA or PTX kernel")
    report.add_argument("--limit", type=int, default=32, help="the most configurations (default: 32)")
    report.set_defaults(run=_report)


def _declare_arguments(command: Any) -> None:
    command.add_argument(
        "--argument",
        action="append",
        default=[],
        metavar="SHAPE:DTYPE",
        help="the next tensor, as in 1024x1024:float16, or scalar (default: as annotated)",
    )
    command.add_argument("--shape", nargs="+", type=int, metavar="N", help="of a library kernel's problem")
    command.add_argument("--dtype", help="of a library kernel's tensors")


def _report(args: argparse.Namespace) -> int:
    from tileexplore.views.explorer.command import report

    return report(args)


def _declare_export(commands: Any) -> None:
    export = commands.add_parser("export", help="write a kernel, a C header and a launcher; needs no GPU")
    export.add_argument("kernel", help="a library kernel such as gemm, or file.py:name")
    export.add_argument("directory", help="to write in")
    export.add_argument(
        "--name", help="starts each file's name and each C function's (default: the kernel's)"
    )
    export.add_argument(
        "--option",
        type=option,
        action=_AddOption,
        default=[],
        metavar="NAME=VALUE",
        help="a constant, a schedule option or the target",
    )
    _declare_arguments(export)
    export.set_defaults(run=_export)


def _export(args: argparse.Namespace) -> int:
    from tileexplore.runtime.kernel import Kernel
    from tileexplore.views.explorer.command import subject

    for name in (name for name, values in args.option if len(values) > 1):
        raise ArgumentError(f"an export is of one configuration, so {name} takes one value")
    kernel, arguments = subject(args)
    if not isinstance(kernel, Kernel):
        raise ArgumentError(f"only a te.kernel can be exported, and {args.kernel!r} is not one")
    options = {name: value for name, (value,) in args.option}
    compiled = kernel.compile(*arguments or kernel.example_arguments(), **options)
    print(*compiled.export(args.directory, args.name), sep="\n")
    return 0


def _declare_bench(commands: Any) -> None:
    bench = commands.add_parser("bench", help="check a library kernel, then time it beside the vendor's")
    bench.add_argument("kernel", nargs="?", help="gemm, softmax, rmsnorm, ... (default: all of them)")
    bench.add_argument("--shape", nargs="+", type=int, action="append", metavar="N", help="M N K; repeatable")
    bench.add_argument("--dtype", help="bfloat16 (default), float16 or float32")
    bench.add_argument(
        "--option",
        type=option,
        action=_AddOption,
        default=[],
        metavar="NAME=VALUE",
        help="a constant or schedule option; with lists, as in BN=128,256, every combination is timed",
    )
    bench.add_argument("--column-major", nargs="+", default=[], metavar="TENSOR", help="such as B")
    bench.add_argument("--rounds", type=int, default=50, help="timed runs of each candidate (default: 50)")
    bench.add_argument("--no-torch-compile", action="store_true", help="leave out that slow baseline")
    bench.add_argument("--save", metavar="FILE", help="write the results as .json")
    bench.add_argument("--csv", metavar="FILE", help="write the results as CSV")
    bench.add_argument(
        "--compare",
        nargs="+",
        metavar="FILE",
        help="run what a results file holds again, or compare two files; exit with 1 on a regression",
    )
    bench.add_argument("--plot", metavar="FILE", help=f"of the comparison (default: {_PLOT})")
    bench.add_argument(
        "--threshold",
        type=float,
        default=5,
        metavar="PERCENT",
        help="the least change that counts (default: 5)",
    )
    bench.set_defaults(run=_bench)


def _describes_a_problem(args: argparse.Namespace) -> bool:
    return bool(args.shape or args.dtype or args.option or args.column_major)


def _check_bench(args: argparse.Namespace) -> None:
    """What is wrong is better said before the wait than after it."""
    from tileexplore.bench.storage import check_replaceable

    compared = len(args.compare or ())
    if compared > 2:
        raise ArgumentError(f"--compare takes one or two files, got {compared}")
    if compared == 2 and (args.kernel or _describes_a_problem(args)):
        raise ArgumentError(
            "with two files nothing runs, so --compare takes no kernel, shape, dtype or option"
        )
    if args.plot and not compared:
        raise ArgumentError("--plot needs --compare")
    if not 0 <= args.threshold <= 1000:
        raise ArgumentError(f"--threshold must be a percentage from 0 to 1000, got {args.threshold:g}")
    if args.save:
        check_replaceable(args.save)
    if args.csv:
        check_output(args.csv, ["csv"])
    if compared:
        check_output(args.plot or _PLOT, PICTURES)


def _bench(args: argparse.Namespace) -> int:
    from tileexplore.bench import compare, load, suite

    _check_bench(args)
    old, new = [*map(load, args.compare or ()), None, None][:2]
    if new is None:
        if old and not _describes_a_problem(args):
            jobs = suite.jobs_of(old, args.kernel)
        else:
            dtype = args.dtype or "bfloat16"
            jobs = suite.new_jobs(args.kernel, args.shape, dtype, args.column_major, dict(args.option))
        new = suite.run_jobs(jobs, args.rounds, not args.no_torch_compile, partial(print, flush=True))
    if args.save:
        new.save(args.save)
    if args.csv:
        new.to_csv(args.csv)
    if old is None:
        return int(any(point.status != "ok" and not point.baseline for point in new.points))
    from tileexplore.views.sweep.plots import save_plot

    comparison = compare.compare_results(old, new, args.threshold / 100)
    print(comparison, flush=True)
    save_plot(comparison, plot := args.plot or _PLOT)
    print(f"The plot is in {plot}.")
    return int(bool(comparison.regressions))


def _declare_docs(commands: Any) -> None:
    docs = commands.add_parser("docs", help="print a page of the manual, or list its pages")
    docs.add_argument("topic", nargs="?", help="such as language, or a diagnostic's code")
    docs.set_defaults(run=_docs)


def _docs(args: argparse.Namespace) -> int:
    from tileexplore import manual

    print(manual.text(args.topic))
    return 0


def _declare_doctor(commands: Any) -> None:
    doctor = commands.add_parser("doctor", help="say what works here, and how to mend what does not")
    doctor.set_defaults(run=_doctor)


def _doctor(args: argparse.Namespace) -> int:
    from tileexplore.runtime.reports.doctor import examine

    failed = False
    for name, status, text in examine():
        print(f"{status:<8}{name:<11}{text}", flush=True)
        failed |= status == "FAILED"
    return int(failed)
