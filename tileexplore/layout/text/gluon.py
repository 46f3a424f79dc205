"""Gluon's layouts, as Python prints or spells them: `BlockedLayout(size_per_thread=[4, 2], ...)`."""

from __future__ import annotations

import re
from typing import Any

from tileexplore.layout.checks import listed
from tileexplore.layout.text.encoding import Encoding
from tileexplore.layout.text.tokens import Tokens

# Each class's encoding, and its parameters in order. MLIR's name is the same in camel case, unless given.
_CLASSES = {
    "BlockedLayout": ("blocked", "size_per_thread threads_per_warp warps_per_cta order"),
    "SliceLayout": ("slice", "dim parent"),
    "DistributedLinearLayout": ("linear", "reg_bases lane_bases warp_bases block_bases shape"),
    "DotOperandLayout": ("dot_op", "operand_index parent k_width"),
    "NVMMADistributedLayout": ("nvidia_mma", "version warps_per_cta instr_shape"),
    "AMDMFMALayout": ("amd_mfma", "version instr_shape transposed warps_per_cta"),
    "AMDWMMALayout": ("amd_wmma", "version transposed warps_per_cta"),
    "SwizzledSharedLayout": ("swizzled_shared", "vec per_phase max_phase order"),
    "NVMMASharedLayout": ("nvmma_shared", "swizzle_byte_width element_bitwidth rank transposed"),
    "PaddedSharedLayout": ("padded_shared", "interval_padding_pairs offset_bases block_bases shape"),
    "SharedLinearLayout": ("shared_linear", "offset_bases block_bases alignment"),
}
_RENAMED = {
    "warps_per_cta": "warpsPerCTA",
    "reg_bases": "register",
    "lane_bases": "lane",
    "warp_bases": "warp",
    "block_bases": "block",
    "offset_bases": "offset",
    "operand_index": "opIdx",
    "swizzle_byte_width": "swizzlingByteWidth",
    "element_bitwidth": "elementBitWidth",
    "interval_padding_pairs": "padding",
    "cga_layout": "CGALayout",
    "ctas_per_cga": "CTAsPerCGA",
    "cta_split_num": "CTASplitNum",
    "cta_order": "CTAOrder",
    "amd_mfma.transposed": "isTransposed",
    "amd_wmma.transposed": "isTranspose",
}
_CONSTANTS = {"True": True, "False": False, "None": None}
_CALL = re.compile(rf"(?:{'|'.join(_CLASSES)})\s*\(")


def is_gluon(text: str) -> bool:
    return _CALL.search(text) is not None


def parse_gluon(text: str) -> Encoding:
    """What comes before the first layout, such as `layout: gl.constexpr = gl.`, is ignored."""
    tokens = Tokens(text, "Gluon")
    tokens.position = next((k for k, token in enumerate(tokens.all) if token.text in _CLASSES), 0)
    encoding = _layout(tokens)
    tokens.accept("]")  # of constexpr[...]
    tokens.expect_end()
    return encoding


def _layout(tokens: Tokens) -> Encoding:
    while tokens.peek(1).text == ".":
        tokens.position += 2
    if tokens.peek().text not in _CLASSES:
        tokens.expected("one of Gluon's layouts")
    kind, parameters = _CLASSES[tokens.take().text]
    positional = iter(parameters.split())
    fields: dict[str, Any] = {}

    def argument() -> None:
        start = tokens.peek()
        if tokens.peek(1).text == "=":
            name = tokens.name()
            tokens.take()
        else:
            name = next(positional, "") or tokens.expected("a keyword")
        camel = re.sub(r"_(.)", lambda match: match[1].upper(), name)
        name = _RENAMED.get(f"{kind}.{name}") or _RENAMED.get(name, camel)
        if name in fields:
            tokens.fail("this argument is given twice", start)
        fields[name] = _value(tokens)

    tokens.items("(", argument, ")")
    if kind == "nvidia_mma":
        fields["versionMajor"], fields["versionMinor"] = listed(fields.pop("version", None), "version", 2)
    return Encoding(kind, fields)


def _value(tokens: Tokens) -> Any:
    first = tokens.peek()
    if first.text in ("[", "("):
        return tokens.items(first.text, lambda: _value(tokens), "]" if first.text == "[" else ")")
    if first.text in _CONSTANTS:
        return _CONSTANTS[tokens.take().text]
    return _layout(tokens) if first.kind == "name" else tokens.number()
