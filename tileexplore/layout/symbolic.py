"""SymPy's side of the algebra. Import this lazily: SymPy takes a third of a second to load."""

from __future__ import annotations

from typing import Any

import sympy


class BitXor(sympy.Function):
    """Bitwise XOR of two integers."""

    is_integer = True

    @classmethod
    def eval(cls, a: Any, b: Any) -> Any:
        if a.is_Integer and b.is_Integer:
            return sympy.Integer(int(a) ^ int(b))
        if a.is_zero or b.is_zero:
            return a + b
        return None
