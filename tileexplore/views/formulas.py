"""Index formulas as MathML, in nested lists [tag, *children], which the browser turns into elements."""

from __future__ import annotations

import re
from typing import Any

from tileexplore.views.expressions import Atom, Expression

Node = list[Any]


def name(text: str) -> Node:
    if match := re.fullmatch(r"([a-z])(\d+)", text):
        return ["msub", ["mi", match[1]], ["mn", match[2]]]
    return ["mi", text]


def number(value: Any) -> Node:
    return ["mn", str(value).replace("-", "−")]


def joined(operator: str, parts: list[Node]) -> Node:
    return ["mrow", *[item for part in parts for item in (["mo", operator], part)][1:]]


def fenced(inner: Node, pair: str = "()") -> Node:
    return ["mrow", ["mo", pair[0]], inner, ["mo", pair[1]]]


def floor_divided(value: Node, divisor: Node) -> Node:
    return fenced(["mfrac", value, divisor], "⌊⌋")


def equation(left: str, right: Node) -> Node:
    return ["math", name(left), ["mo", "="], right]


def typeset(expression: Expression, bracketed: bool = False) -> Node:
    """With `bracketed`, anything but a single operand is put in brackets."""
    parts: list[tuple[int, Node]] = []
    several = len(expression.terms) + bool(expression.constant) > 1
    for atom, factor in expression.terms:
        node = _atom(atom, bracketed or several or factor != 1)
        parts.append((factor, node if abs(factor) == 1 else joined("⋅", [number(abs(factor)), node])))
    if expression.constant or not parts:
        parts.append((expression.constant, number(abs(expression.constant))))
    row: Node = ["mrow"]
    for sign, node in sorted(parts, key=lambda part: part[0] < 0):
        if sign < 0 or len(row) > 1:
            row.append(["mo", "−" if sign < 0 else "+"])
        row.append(node)
    scaled = any(factor != 1 for _, factor in expression.terms)
    return fenced(row) if bracketed and (several or scaled) else row


def _atom(atom: Atom, bracketed: bool) -> Node:
    if atom.operator == "name":
        return name(atom.left)
    if atom.operator == "//":
        return floor_divided(typeset(atom.left), number(atom.right))
    right = number(atom.right) if atom.operator == "%" else typeset(atom.right, bracketed=True)
    node = joined(
        {"%": "mod", "^": "⊕", "*": "⋅"}[atom.operator], [typeset(atom.left, bracketed=True), right]
    )
    return fenced(node) if bracketed and atom.operator != "*" else node
