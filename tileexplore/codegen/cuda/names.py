"""Turns the user's names into C++ identifiers that clash with nothing."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend
    goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires restrict return short signed sizeof static
    static_assert static_cast struct switch template this thread_local throw true try typedef typeid
    typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
_PREDEFINED = """
    threadIdx blockIdx blockDim gridDim warpSize NULL EOF NAN INFINITY assert offsetof errno linux unix
    NOMINMAX RESOURCE_ABI_BYTES STD THROWBADALLOC stdin stdout stderr
    alloca math_errhandling L_ctermid L_cuserid L_tmpnam P_tmpdir
    te i8 i16 i64 u8 u16 u32 u64 f16 bf16 e4m3 e5m2
"""
_RESERVED = frozenset(f"{_KEYWORDS} {_PREDEFINED}".split())
# Macros have no scope, so whole families are avoided: CUDA's, ours, and those of C's headers under nvcc.
_MACRO = re.compile(r"\d|cuda|CUDA|CU_|NV_|TE_|va_|M_(E|PI|LN|LOG|SQRT|[12]_)|[A-Z_]+_(MIN|MAX|BIT|VAL)$")


def identifier(name: str) -> str:
    """ASCII letters, digits and single inner underscores. A Greek letter or the like is spelt out."""
    letters = (_spelt(letter) for letter in unicodedata.normalize("NFKD", name))
    return re.sub(r"[\W_]+", "_", "".join(letters)).strip("_")


def _spelt(letter: str) -> str:
    if letter.isascii():
        return letter
    if unicodedata.combining(letter):
        return ""
    words = unicodedata.name(letter, "").split()
    return f"_{words[-1].lower()}_" if words[:1] == ["GREEK"] else f"_u{ord(letter):x}_"


def _safe(name: str) -> str:
    name = identifier(name)
    return f"{name}_" if name in _RESERVED else f"v_{name}" if _MACRO.match(name) else name


def _suffixed(base: str, number: int) -> str:
    return f"{base}_{number}" if number else base


class Names:
    """Hands out each identifier once. Made-up ones keep clear of the names that the user will need."""

    def __init__(self, wanted: Iterable[str] = ()) -> None:
        self._wanted = {_safe(name) for name in set(wanted)}
        self._taken: set[str] = set()
        self._temporaries = (f"t{number}" for number in count())
        self._next_suffix: dict[str, int] = {}  # by base; no lower one is free
        self._claims: list[tuple[str, str, int]] = []  # each name, its base, and that base's suffix before

    def claim(self, name: str, fallback: str = "") -> str:
        """The user's name if there is one, else the fallback, else a numbered temporary."""
        stem = _safe(name)
        base = stem.rstrip("_") or fallback
        first = self._next_suffix.get(base, 0)
        if not base:
            stem = next(filter(self._is_free, self._temporaries))
        elif not stem or stem in self._taken:
            suffix = next(n for n in count(first) if self._is_free(_suffixed(base, n)))
            stem, self._next_suffix[base] = _suffixed(base, suffix), suffix + 1
        self._taken.add(stem)
        self._claims.append((stem, base, first))
        return stem

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Names claimed inside are free again afterwards, so two loops in a row can both have `k`."""
        outer = len(self._claims)
        yield
        while len(self._claims) > outer:
            name, base, suffix = self._claims.pop()
            self._taken.remove(name)
            self._next_suffix[base] = suffix

    def _is_free(self, name: str) -> bool:
        return name not in self._taken and name not in self._wanted and name not in _RESERVED
