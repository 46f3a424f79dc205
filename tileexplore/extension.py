"""`%load_ext tileexplore`: the explorer for compiled kernels, short errors, `%%tile` and `%%cuda`."""

from __future__ import annotations

import ast
import linecache
import re
import sys
import traceback
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

import tileexplore
from tileexplore import course
from tileexplore.errors import ArgumentError, CompileError, Location, TileError

_MAGIC_FILE = "<magic-tile>"  # lang/source/notebook.py looks in the running cell for source under such a name
_BOLD_RED, _PLAIN = "\x1b[1;31m", "\x1b[0m"


def load_ipython_extension(shell: Any) -> None:
    # By name, since every kernel loads this as it starts, and should not wait for the compiler.
    formatters, compiled = shell.display_formatter, ("tileexplore.runtime.compiled", "CompiledKernel")
    formatters.ipython_display_formatter.for_type_by_name(*compiled, _display)
    formatters.mimebundle_formatter.for_type_by_name(*compiled, _forms)
    # IPython asks each error for this. Its other hook, set_custom_exc, would displace another library's.
    TileError._render_traceback_ = _short_traceback  # type: ignore[attr-defined]

    def tile(line: str, cell: str) -> Any:
        """Runs the cell, and explores the kernel that it defines. The line is `te.explore`'s arguments:

        %%tile a, b, c, BM=[64, 128], stages=range(2, 5)
        """
        return _explore_cell(shell, line, cell)

    def cuda(line: str, cell: str) -> Any:
        """Defines each `__global__` function of the cell as a kernel. With arguments, it explores the last:

        %%cuda x, y, n, grid=(4, 4), block=(32, 8), PAD=[0, 1]
        """
        return _explore_cuda(shell, line, cell)

    for magic in (tile, cuda):
        magic._ipython_magic_no_var_expand = True  # type: ignore[attr-defined]
        shell.register_magic_function(magic, "cell")
    if _CourseModules not in sys.meta_path:
        sys.meta_path.append(_CourseModules)


class _CourseModules:
    """What a lesson imports from beside it, for a notebook that was uploaded alone. It is asked last."""

    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        file = course.source() / f"{name}.py"
        return PathFinder.find_spec(name, [str(file.parent)]) if path is None and file.is_file() else None


def _display(compiled: Any) -> None:
    from tileexplore.views.notebook import cells
    from tileexplore.views.show import show

    if cells.frontend() is not cells.Frontend.LAB:
        raise NotImplementedError  # which sends IPython on to `_forms`
    view = show(compiled)
    try:
        view._ipython_display_(repr(compiled))
    except NotImplementedError:
        cells.shell().display_pub.publish({"text/plain": repr(compiled), "text/html": view.html()})


def _forms(compiled: Any) -> Any:
    from tileexplore.views.show import show

    bundle = show(compiled)._repr_mimebundle_()
    forms = bundle[0] if isinstance(bundle, tuple) else bundle  # in Colab, metadata comes with it
    forms["text/plain"] = repr(compiled)
    return bundle


def _short_traceback(error: TileError) -> list[str]:
    """The message, the lines that it is about, and the user's line that led there."""
    from tileexplore.lang.source.notebook import cell_of

    places = list(error.loc.chain()) if error.loc else []
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        module = str(frame.f_globals.get("__name__")).partition(".")[0]
        if module not in ("tileexplore", "IPython", "contextlib", "functools"):
            name = frame.f_code.co_filename
            file, dropped = cell_of(name, "".join(linecache.getlines(name))) or (name, 0)
            text = linecache.getline(name, number).rstrip()
            is_new = all((place.file, place.line) != (file, number + dropped) for place in places)
            if text and is_new and "get_ipython()" not in text:
                places.append(Location(file, number + dropped, text=text))
            break
    heading = f"{_BOLD_RED}{type(error).__name__}{_PLAIN}: {error.message}"
    return ["\n".join([heading, *(place.underlined() for place in places)])]


def _in_cell(error: SyntaxError, text: str) -> CompileError:
    """Python counts lines from below the magic's own, and IPython would put its frames above the error."""
    from tileexplore.lang.source.notebook import magic_bodies

    bodies = ((label, offset) for label, body, offset in magic_bodies(_MAGIC_FILE) if body == text)
    (label, offset), lines = next(bodies), text.split("\n")
    number = min(error.lineno or 1, len(lines))
    line, start = lines[number - 1], (error.offset or 1) - 1
    end = (error.end_offset or 0) - 1 if error.end_lineno == number else len(line)
    message = re.sub(r"(?<=line )\d+", lambda found: str(int(found[0]) + offset), error.msg)
    place = Location(label, number + offset, start, max(end, start + 1), text=line)
    return CompileError(f"{type(error).__name__}: {message}", place)


def _arguments(line: str, magic: str, example: str) -> Any:
    """Code that gives the line's positional and keyword arguments."""
    try:
        return compile(f"(lambda *args, **options: (args, options))({line}\n)", _MAGIC_FILE, "eval")
    except SyntaxError:
        raise ArgumentError(
            f"%%{magic} takes a call's arguments, as in `%%{magic} {example}`, got `{line}`"
        ) from None


def _explore_cuda(shell: Any, line: str, cell: str) -> Any:
    from tileexplore.foreign.cuda.kernel import kernels_of_cell
    from tileexplore.lang.source.notebook import magic_bodies
    from tileexplore.views.explorer import explore

    arguments = _arguments(line, "cuda", "x, y, grid=4, block=256")
    label, _, offset = next(magic_bodies(_MAGIC_FILE))
    kernels = kernels_of_cell(cell, label, offset - cell[: len(cell) - len(cell.lstrip())].count("\n") + 1)
    shell.user_ns.update({kernel.name: kernel for kernel in kernels})
    args, options = eval(arguments, shell.user_ns)
    return explore(kernels[-1], *args, **options) if args or options else None


def _explore_cell(shell: Any, line: str, cell: str) -> Any:
    from tileexplore.runtime.kernel import Kernel
    from tileexplore.views.explorer import explore

    arguments = _arguments(line, "tile", "a, b, BM=[64, 128], warps=4")
    text = shell.transform_cell(cell)
    try:
        code = compile(text, _MAGIC_FILE, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise _in_cell(error, text) from None
    names = [node.name for node in ast.parse(text, _MAGIC_FILE).body if isinstance(node, ast.FunctionDef)]
    if not names:
        raise CompileError("%%tile explores the kernel that its cell defines, but the cell has no def")
    space = shell.user_ns
    space.setdefault("te", tileexplore)
    exec(code, space)
    name = next((name for name in reversed(names) if isinstance(space[name], Kernel)), names[-1])
    if not isinstance(space[name], Kernel):
        space[name] = Kernel(space[name], {})
    args, options = eval(arguments, space)
    return explore(space[name], *args, **options)
