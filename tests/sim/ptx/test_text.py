"""Reading PTX: what is legal, and what a reader is told of the rest."""

import random
import re

import numpy as np
import pytest

from tests.sim.ptx import forms
from tileexplore.errors import ArgumentError, CompileError, TileError
from tileexplore.sim import ptx

HEAD = ".version 8.0\n.target sm_90a\n.address_size 64\n"
MODULE = (
    HEAD
    + """
.const .align 4 .u32 table[2][2] = {{1, 0x10}, {010, -(2 * 3)}};  /* a ; in a
comment */
.global .u64 pointer = generic(table) + 4;
.extern .shared .align 16 .b8 dynamic[];
.func (.param .b32 out) twice(.param .b32 in) {
  .reg .b32 r; ld.param.b32 r, [in]; shl.b32 r, r, 1; st.param.b32 [out+0], r; ret;
}
.visible .entry k(.param .u64 .ptr .global .align 1 y) .maxntid 32, 1, 1 {
  .reg .b32 %r<9>; .reg .b64 %rd<3>; .reg .v2 .u32 v; .reg .pred p;
  .loc 1 7 3
  ld.param.u64 %rd0, [y]; ld.const.v2.u32 v, [table+8];
  .loc 2 20 1, function_name $info, inlined_at 1 7 3
  ld.global.u64 %rd1, [pointer]; ld.u32 %r1, [%rd1+-0];
  { .reg .b32 %r1; again: mov.b32 %r1, WARP_SZ; }
  { .param .b32 a; .param .b32 b; st.param.b32 [a], v.y; call.uni (b), twice, (a); ld.param.b32 %r2, [b]; }
  mov.u32 %r3, %laneid; mov.u32 %r4, dynamic; mad.lo.u32 %r4, %r3, 4, %r4;
  st.shared.u32 [%r4], %r3; bar.sync 0; atom.shared.add.u32 %r5, [%r4], 1;
  mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%r6, %r7}, {%r1}, {%r1}, {%r2, %r2};
  shfl.sync.bfly.b32 %r5|p, %r5, 1, 31, -1;
  and.b32 %r3, %r3, 1;
  cases: .branchtargets again, done;
  brx.idx %r3, cases;
again: setp.ne.u32 p, %r5, 1; @p bra done;
  st.global.v4.u32 [%rd0], {v.x, %r1, %r2, %r5};
done: exit;
}
.file 1 "a//b.cu", 1, 2
.file 2 "inner.h"
.section .debug_str { $info: .b8 1, 2 }
"""
)


def run(text, **options):
    y = np.zeros(4, np.int32)
    ptx.run(ptx.parse(text), None, [y], grid=1, block=32, shared_bytes=128, **options)
    return y.tolist()


@pytest.mark.parametrize("text", [MODULE, "\ufeff" + MODULE.replace("\n", "\r\n") + "\0"])
def test_the_less_usual_syntax(text):
    assert run(text) == [8, 16, -12, 1]
    load = next(each for each in ptx.parse(text).instructions if each.name == "ld.u32")
    assert [(each.file, each.line) for each in load.loc.chain()] == [("inner.h", 20), ("a//b.cu", 7)]


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("%r3, %laneid", "%r9, %laneid", "`%r9` is not declared"),
        ("@p bra done", "@p bra gone", "`gone` is not declared"),
        ("@p bra done", "@%r1 bra done", "`%r1` is not a predicate"),
        ("[%r4], %r3;", "[%r4, %r3;", "expected `]`"),
        ("and.b32 %r3, %r3, 1", "and.b32 %r3, %r3", "needs 3 operands, got 2"),
        ("and.b32 %r3, %r3, 1", "and.b32 %r3, %rd0, 1", "needs a .b32 register, but %rd0 is .b64"),
        ("and.b32", "nand.b32", "cannot run `nand.b32`"),
        ("and.b32", "and.fast.b32", "does not know .fast here"),
        ("%laneid", "%pm0", "does not know the register %pm0"),
        ("table[2][2]", "table[3]", "fit its 12 bytes"),
        (".address_size 64", ".address_size 32", "expected `.address_size 64`"),
    ],
)
def test_an_error_names_the_line(old, new, message):
    text = re.sub(r"\.loc.*", "", MODULE)
    with pytest.raises(CompileError, match=re.escape(message)) as caught:
        run(text.replace(old, new))
    assert new in caught.value.loc.text


@pytest.mark.parametrize("piece", ["{", "(", "[", "-", "/*", '"', "a:", "@", ".reg ", "1+", "9", "a.", ".a "])
def test_a_long_run_of_one_thing_is_refused(piece):
    """In linear time, or this would never end."""
    for start in ["", ".entry k() ", ".entry k() { mov.b32 "]:
        with pytest.raises(CompileError, match="malformed PTX"):
            ptx.parse(HEAD + start + piece * 30_000 + "?; }")


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.thorough) for n in range(1, 6))])
def test_damaged_text_runs_or_gets_one_of_our_errors(seed):
    chance, outcomes = random.Random(seed), set()
    listed = list(forms.forms().items())
    for turn in range(400):
        text = MODULE if turn % 4 else forms.module(dict(chance.sample(listed, 12)))
        tokens = re.findall(r"\.?[\w%$]+|\s+|.", text)
        solid = [at for at, token in enumerate(tokens) if not token.isspace()]
        solid = solid if turn % 4 else solid[-400:]
        for at in chance.sample(solid, chance.choice([1, 1, 2])):
            alike = [tokens[other] for other in solid if tokens[other][:1] == tokens[at][:1]]
            others = ["", "_", "1.5", "-1", "4294967296", "é", tokens[chance.choice(solid)]]
            tokens[at] = chance.choice(alike if chance.random() < 0.5 else others)
        try:
            if turn % 4:
                run("".join(tokens), seconds=0.05)
            else:
                arguments = [np.ones((60, 128), "u8"), forms.matrix(), np.zeros((12, 128), "u8")]
                ptx.run(ptx.parse("".join(tokens)), None, arguments, grid=1, block=128)
            outcomes.add(None)
        except TileError as error:
            assert error.loc or isinstance(error, ArgumentError) or "initializer" in str(error)
            outcomes.add(type(error))
    assert outcomes >= {None, CompileError, ptx.Unsupported}
