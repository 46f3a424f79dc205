"""What to write here in place of a name from Triton, torch or NumPy. Each hint follows an error's text."""

from __future__ import annotations

import difflib
import sys
from collections.abc import Iterable


def _by_name(advice: dict[str, str]) -> dict[str, str]:
    return {name: text for names, text in advice.items() for name in names.split()}


_FUNCTIONS = _by_name(
    {
        "program_id num_programs": "loop over the tiles with for i, j in te.grid(m, n)",
        "constexpr": "a compile-time value is a keyword-only parameter",
        "static_range unroll": "a loop over tuple(range(n)) is unrolled",
        "range": "use Python's range, and stages= in the call",
        "static_assert device_assert": "use Python's assert",
        "static_print": "use Python's print",
        "device_print": "use te.print",
        "debug_barrier syncthreads": "use te.barrier",
        "make_block_ptr make_tensor_descriptor advance": "te.load takes a tensor, an origin and a shape",
        "multiple_of max_contiguous assume": "alignment comes from the arguments, and from i * BLOCK",
        "math extra": "the maths functions are in te itself, as te.exp is",
        "inf nan pi e": "use the math module's",
        "to cast type float half double int long bfloat16": "cast with x.astype(te.float32)",
        "cat concat hstack vstack": "use te.concatenate(tiles, axis)",
        "join": "use te.stack([a, b], -1)",
        "interleave": "use te.stack([a, b], -1), and reshape it",
        "repeat repeat_interleave": "use te.stack([x, x], -1) or te.broadcast_to, and reshape it",
        "split chunk unbind": "slice the tile, as in x[:, :64], x[:, ::2] or x[..., 0]",
        "flip": "slice the tile, as in x[:, ::-1]",
        "roll": "concatenate two slices, or load again at another origin",
        "expand_dims unsqueeze": "add an axis with x[:, None]",
        "squeeze flatten ravel": "use x.reshape",
        "expand broadcast": "use te.broadcast_to",
        "trans permute swapaxes": "use x.T, or te.transpose(x, order)",
        "take_along_axis": "use te.shuffle",
        "masked_fill select": "use te.where",
        "zeros_like ones_like full_like empty empty_like": "use te.zeros(x.shape, x.dtype) or te.full",
        "pow power square": "use **",
        "matmul bmm": "use te.dot",
        "topk": "use te.sort or te.argsort with descending=True, and slice the result",
        "inline_asm_elementwise inline_asm asm ptx": "use te.inline_ptx(text, *operands, twin=function)",
        "random uniform rand_like dropout bernoulli": "use te.rand(seed, offsets)",
        "normal randn_like": "use te.randn(seed, offsets)",
        "atomic_exch atomic_exchange": "use te.atomic_xchg",
        "compare_and_swap atomic_compare_exchange": "use te.atomic_cas(T, origin, expected, value)",
        "atomic_sub": "use te.atomic_add with a negative value",
        "clamp": "use te.clip",
        "round": "use te.rint",
        "relu": "use te.maximum(x, 0)",
        "amax": "use te.max",
        "amin": "use te.min",
        "softmax log_softmax logsumexp": "build it from te.softmax_online, or te.max, te.exp and te.sum",
        "element_ty": "a tensor's dtype is that of its elements",
        "numel": "use size",
    }
)
_OF_TENSORS = _by_name(
    {
        "stride strides data_ptr": "te.load and te.store take an origin in elements, and apply the strides",
        "reshape view flatten": "do that to the array before the call, or to a tile after te.load",
        "numel": "use size",
        "narrow": "slice it, as in T[start:end]",
    }
)
_KEYWORDS = _by_name(
    {
        "other padding_option": "write fill=",
        "mask boundary_check": "a tensor's edges need no mask; te.load and te.store take mask= for any other",
        "n_rounds": "write rounds=",
        "offset": "write offsets=",
        "reverse": "write descending=",
        "stable": "te.argsort is always stable",
        "constraints is_pure": "te.inline_ptx is pure, and each operand's dtype gives its register",
        "sem": "write order=",
        "dim": "write axis=",
        "keep_dims keepdim": "write keepdims=",
        "out_dtype": "cast the result with astype",
        "allow_tf32 input_precision": 'write precision="tf32"',
    }
)


def _hint(advice: str | None) -> str:
    return f"; {advice}" if advice else ""


def closest(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, [each for each in known if each[0] not in "_$"], n=1, cutoff=0.7)
    return f"; did you mean {close[0]}?" if close else ""


def for_function(name: str) -> str:
    """For another library's function, or a method that tiles lack."""
    is_ours = name in sys.modules["tileexplore.lang"].__all__
    return _hint(f"use te.{name}" if is_ours else _FUNCTIONS.get(name))


def for_tensor_attribute(name: str) -> str:
    return _hint(_OF_TENSORS.get(name))


def for_keywords(unknown: Iterable[str]) -> str:
    return _hint(next((_KEYWORDS[name] for name in unknown if name in _KEYWORDS), None))
