"""One PTX module that runs each form of the register instructions on hard inputs.

`python tests/sim/ptx/forms.py FILE` records a GPU's results, for `test_forms.py`.
"""

import sys
from itertools import product

import ml_dtypes
import numpy as np

LANES = 128
INTS = ["u16", "u32", "u64", "s16", "s32", "s64"]
HALVES = ["f16", "f16x2", "bf16", "bf16x2"]
MODES = ["rn", "rz", "rm", "rp"]
# Each has four registers of inputs. "n" holds small counts, and "h", "g", "t" and "d" hold small whole
# numbers as f16x2, bf16x2, f32 and f64, whose products every tensor core sums exactly.
WIDTHS = dict(b16=16, b32=32, b64=64, f16=16, bf16=16, f16x2=32, bf16x2=32, f32=32, f64=64)
WIDTHS |= dict(n=32, h=32, g=32, t=32, d=64, e=32)


def inputs():
    random = np.random.RandomState(0)

    def mixed(edges, usual):
        return np.where(random.rand(*usual.shape) < 0.4, random.choice(edges, usual.shape), usual)

    def floats(dtype, count=1):
        info, shape = ml_dtypes.finfo(dtype), (4, LANES * count)
        edges = [
            0,
            1,
            0.5,
            1.5,
            2.5,
            255.5,
            464,
            2**31,
            2**63,
            65520,
            1e-7,
            np.inf,
            np.nan,
            1 + float(info.eps),
        ]
        edges += [float(each) for each in (info.max, info.tiny, info.smallest_subnormal)]
        usual = random.randn(*shape) * 2.0 ** random.choice([0, 0, 0, 3, -10, 12, info.minexp], shape)
        return (mixed(edges, usual) * random.choice([-1, 1], shape)).astype(dtype)

    def whole(bits):
        edges = np.array(
            [0, 1, 2, 7, 2**bits - 1, 2 ** (bits - 1), 2 ** (bits - 1) - 1, 2**bits - 3], np.uint64
        )
        return mixed(edges, random.randint(0, 2**bits, (4, LANES), np.uint64))

    def small(dtype, count):
        return random.randint(-3, 4, (4, LANES * count)).astype(np.float32).astype(dtype)

    bf16 = ml_dtypes.bfloat16
    with np.errstate(all="ignore"):
        rows = [whole(16).astype("u2"), whole(32).astype("u4"), whole(64), floats(np.float16), floats(bf16)]
        rows += [floats(np.float16, 2), floats(bf16, 2), floats(np.float32), floats(np.float64)]
    rows += [mixed([0, 1, 31, 32, 64], random.randint(0, 40, (4, LANES))).astype("u4")]
    rows += [
        small("f2", 2),
        small(bf16, 2),
        small("f4", 1),
        small("f8", 1),
        small(ml_dtypes.float8_e4m3fn, 4),
    ]
    return np.array(
        [r.view(f"u{bits // 8}") for r, bits in zip(rows, WIDTHS.values(), strict=True)], np.uint64
    )


def _bank(kind):
    aliases = dict(u8="b16", s8="b16", e4m3x2="b16", e5m2x2="b16", tf32="f32", u16x2="b32", s16x2="b32")
    return aliases.get(kind, f"b{kind[1:]}" if kind in INTS else kind)


def forms():
    """By name: the type of the result, and PTX that leaves it in %o."""
    found = {}

    def add(names, result, *sources):
        operands = ", ".join(
            "%q" if kind == "pred" else f"%{_bank(kind)}_{i}" if kind[0].isalpha() else kind
            for i, kind in enumerate(sources)
        )
        for name in names.split():
            found[f"{name} {operands}"] = result, f"{name} %o, {operands};"

    def each(pattern, *choices):
        return " ".join(pattern.format(*chosen) for chosen in product(*choices))

    for t in INTS:
        add(each("{}." + t, ["add", "sub", "mul.lo", "mul.hi", "min", "max", "div", "rem"]), t, t, t)
        add(f"mad.lo.{t} mad.hi.{t} sad.{t}", t, t, t, t)
        add(f"shr.{t}", t, t, "n")
        add(f"shr.{t}", t, t, "70")
        add(each("setp.{}." + t, ["lt", "ge"]), "pred", t, t)
        if t[1:] != "64":
            add(f"mul.wide.{t}", f"u{2 * int(t[1:])}", t, t)
        if t[1:] != "16":
            add(f"bfe.{t}", t, t, "n", "n")
            add(f"bfind.{t} bfind.shiftamt.{t}", "u32", t)
    for t in ["b32", "b64"]:
        add(f"popc.{t} clz.{t}", "u32", t)
        add(f"brev.{t} not.{t} cnot.{t} abs.s{t[1:]} neg.s{t[1:]}", t, t)
        add(f"shl.{t}", t, t, "n")
        add(f"bfi.{t}", t, t, t, "n", "n")
    add("add.sat.s32 sub.sat.s32 min.relu.s32 max.relu.s16x2 add.u16x2 min.s16x2 max.u16x2", *["b32"] * 3)
    add(each("mul24.{}.{}", ["lo", "hi"], ["u32", "s32"]), *["b32"] * 3)
    add(each("{}.{}.{}", ["dp4a", "dp2a.lo", "dp2a.hi"], *[["u32", "s32"]] * 2), *["b32"] * 4)
    add(each("prmt.b32{}", ["", ".f4e", ".b4e", ".rc8", ".ecl", ".ecr", ".rc16"]), *["b32"] * 4)
    add("mad24.lo.s32 mad.hi.sat.s32", *["b32"] * 4)
    add(each("shf.{}.{}.b32", "lr", ["clamp", "wrap"]), *["b32"] * 3, "n")
    add(each("szext.{}.{}", ["clamp", "wrap"], ["u32", "s32"]), "b32", "b32", "n")
    add("bmsk.clamp.b32 bmsk.wrap.b32", "b32", "n", "n")
    add("lop3.b32", *["b32"] * 4, "0x6a")
    for offset in ["0", "2", "-3"]:
        add("fns.b32", "b32", "b32", "%lane", offset)
    add("cvt.pack.sat.s16.s32 cvt.pack.sat.u16.s32", *["b32"] * 3)
    add("cvt.pack.sat.s8.s32.b32 cvt.pack.sat.u4.s32.b32", "b32", "n", "b32", "b32")
    add("slct.b32.s32", *["b32"] * 4)
    add("slct.b32.f32 slct.ftz.b32.f32", *["b32"] * 3, "f32")
    for first, second in [("add.cc", "addc"), ("sub.cc", "subc")]:
        text = f"{first}.u32 %o, %b32_0, %b32_1; {second}.cc.u32 %o, %b32_2, %b32_3; {second}.u32 %o, %o, 5;"
        found[second] = "b32", text
    found["madc"] = "b32", "mad.lo.cc.u32 %o, %b32_0, %b32_1, %b32_2; madc.hi.u32 %o, %b32_0, %b32_1, %b32_3;"

    for t in ["f32", "f64"]:
        add(each("{}.{}." + t, ["add", "sub", "mul", "div"], MODES), t, t, t)
        add(each("fma.{}." + t, MODES), t, t, t, t)
        add(each("{}.{}." + t, ["sqrt", "rcp"], MODES) + f" abs.{t} neg.{t} rsqrt.approx.{t}", t, t)
        add(f"min.{t} max.{t} copysign.{t}", t, t, t)
        tests = ["finite", "infinite", "number", "notanumber", "normal", "subnormal"]
        add(each("testp.{}." + t, tests), "pred", t)
        add(each("cvt.{}i.{}.{}", MODES, [t], [t]), t, t)
    add("add.ftz.f32 add.sat.f32 mul.ftz.f32 div.rn.ftz.f32 div.full.f32 div.approx.f32", *["f32"] * 3)
    add("min.NaN.f32 max.NaN.f32 max.ftz.f32 min.xorsign.abs.f32", *["f32"] * 3)
    add("fma.rn.ftz.f32 fma.rn.sat.f32", *["f32"] * 4)
    add(each("{}.approx{}.f32", ["ex2", "lg2", "rcp", "sqrt", "rsqrt"], ["", ".ftz"]), "f32", "f32")
    add("tanh.approx.f32 neg.ftz.f32 cvt.sat.f32.f32 cvt.ftz.f32.f32 cvt.rpi.ftz.f32.f32", "f32", "f32")
    add("sin.approx.f32 cos.approx.f32", "f32", "t")
    add("rcp.approx.ftz.f64 rsqrt.approx.ftz.f64", "f64", "f64")
    orders = ["eq", "ne", "lt", "ge", "equ", "neu", "ltu", "leu", "gtu", "geu", "num", "nan", "eq.ftz"]
    add(each("setp.{}.f32", orders), "pred", "f32", "f32")
    add("setp.lt.and.f32 setp.gt.xor.f32", "pred", "f32", "f32", "pred")
    add("set.lt.u32.f32 set.ltu.f32.f32", "b32", "f32", "f32")
    for t in HALVES:
        add(each("{}." + t, ["add", "sub", "mul", "min", "max", "max.NaN"]), t, t, t)
        add(f"fma.rn.{t} fma.rn.relu.{t}", t, t, t, t)
        add(f"abs.{t} neg.{t} tanh.approx.{t} ex2.approx{'.ftz' * (t[0] == 'b')}.{t}", t, t)
        add(f"set.le.{t}.{t} set.gtu.u32.{t}" if "x2" in t else f"set.le.u16.{t}", f"b{WIDTHS[t]}", t, t)
    add("add.ftz.f16 mul.sat.f16", *["f16"] * 3)
    add("setp.lt.f16", "pred", "f16", "f16")

    integers = ["u8", "s8", *INTS]
    for to, origin in product(integers, ["s8", "u16", "s32", "u32", "s64", "u64"]):
        ours, theirs = (np.iinfo(f"{'u' * (t[0] == 'u')}int{t[1:]}") for t in (to, origin))
        can_clip = theirs.min < ours.min or theirs.max > ours.max
        add(f"cvt.{to}.{origin}" + f" cvt.sat.{to}.{origin}" * can_clip, to, origin)
    for t, whole in product(["f16", "bf16", "f32", "f64"], ["s16", "s32", "u32", "s64", "u64"]):
        add(each("cvt.{}.{}.{}", MODES, [t], [whole]), t, whole)
        add(each("cvt.{}i.{}.{}", MODES if t == "f32" else ["rz"], [whole], [t]), whole, t)
    add("cvt.rzi.s8.f32 cvt.rni.u8.f32 cvt.rzi.u16.f32", "b16", "f32")
    for to, origin in [("f32", "f64"), ("f16", "f64"), ("f16", "f32"), ("bf16", "f32"), ("bf16", "f64")]:
        add(each("cvt.{}.{}.{}", MODES, [to], [origin]), to, origin)
        add(f"cvt.{origin}.{to}", origin, to)
    for t in ["f16", "bf16"]:
        add(each("cvt.{}.{}.f32", ["rn.relu", "rn.satfinite"], [t]), t, "f32")
        add(each("cvt.{}.{}x2.f32", ["rn", "rz", "rn.relu"], [t]), t + "x2", "f32", "f32")
        add(f"cvt.rni.{t}.{t}", t, t)
    add("cvt.rn.bf16.f16", "bf16", "f16")
    add("cvt.rn.f16.bf16", "f16", "bf16")
    add("cvt.rna.tf32.f32 cvt.rn.tf32.f32 cvt.rz.tf32.f32 cvt.rna.satfinite.tf32.f32", "tf32", "f32")
    for t in ["e4m3x2", "e5m2x2"]:
        add(f"cvt.rn.satfinite.{t}.f32 cvt.rn.satfinite.relu.{t}.f32", t, "f32", "f32")
        add(f"cvt.rn.satfinite.{t}.f16x2", t, "f16x2")
        add(f"cvt.rn.f16x2.{t}", "f16x2", t)

    for mode, bounds in product(["up", "down", "bfly", "idx"], ["0", "31", "0x181f", "0x1800"]):
        add(f"shfl.sync.{mode}.b32", "b32", "b32", "n", bounds, "-1")
    add("vote.sync.ballot.b32", "b32", "pred", "-1")
    add("vote.sync.any.pred vote.sync.all.pred vote.sync.uni.pred", "pred", "pred", "-1")
    add("match.any.sync.b32 match.all.sync.b32", "b32", "n", "-1")
    add(each("redux.sync.{}", ["add.s32", "min.s32", "max.u32", "xor.b32", "or.b32"]), "b32", "b32", "-1")
    add("movmatrix.sync.aligned.m8n8.trans.b16", "b32", "b32")
    found["elect"] = "b32", "{ .reg .pred p; elect.sync %o|p, -1; }"

    def mma(shape, sums, kinds, bank, counts):
        """The result is a checksum of a lane's sums."""
        (a, b, c), width = counts, "b64" if sums == "f64" else "b32"
        start = {"f64": "d", "f32": "t", "f16": "h", "s32": "n"}[sums]
        vectors = [[f"d{i}" for i in range(c)], [f"%{bank}_{i}" for i in range(a)]]
        vectors += [[f"%{bank}_{3 - i}" for i in range(b)], [f"%{start}_{i}" for i in range(c)]]
        name = f"mma.sync.aligned.{shape}.row.col.{sums}.{kinds}.{sums}"
        text = f"{name} {', '.join('{' + ','.join(each) + '}' for each in vectors)}; mov.{width} %o, 0;"
        total = "add.f16x2 {0}, {0}, zero;" if sums == "f16" else f"add.{sums} {{0}}, {{0}}, zero;"
        text += "".join(total.format(f"d{i}") + f"mad.lo.u{width[1:]} %o, %o, 31, d{i};" for i in range(c))
        found[name] = width, f"{{ .reg .{width} d<4>, zero; mov.{width} zero, 0; {text} }}"

    for k, a, b in [(1, 2, 1), (2, 4, 2)]:
        mma(f"m16n8k{8 * k}", "f32", "f16.f16", "h", (a, b, 4))
        mma(f"m16n8k{8 * k}", "f16", "f16.f16", "h", (a, b, 2))
        mma(f"m16n8k{8 * k}", "f32", "bf16.bf16", "g", (a, b, 4))
        mma(f"m16n8k{4 * k}", "f32", "tf32.tf32", "t", (a, b, 4))
        mma(f"m16n8k{4 * k}", "f64", "f64.f64", "d", (a, b, 4))
        mma(f"m16n8k{16 * k}", "s32", "s8.u8", "b32", (a, b, 4))
        mma(f"m16n8k{32 * k}", "s32", "s4.u4", "b32", (a, b, 4))
    mma("m16n8k32", "f32", "e4m3.e4m3", "e", (4, 2, 4))
    mma("m8n8k4", "f64", "f64.f64", "d", (1, 1, 2))
    mma("m8n8k16", "s32", "s8.s8", "b32", (1, 1, 2))

    # Which element of a matrix each register of a wmma fragment holds.
    fragments = [("m16n16k16", "a f16 8", "b f16 8", "c f32 8", "c f16 4", "a bf16 4", "a s8 2", "b s8 2")]
    fragments += [
        ("m32n8k16", "a f16 8", "b bf16 2", "c f32 8"),
        ("m8n32k16", "a bf16 2", "b f16 8", "c f32 8"),
    ]
    fragments += [("m16n16k8", "a tf32 4", "b tf32 4")]
    for (shape, *listed), order in product(fragments, ["row", "col"]):
        for matrix, kind, count in map(str.split, listed):
            name = f"wmma.load.{matrix}.sync.aligned.{order}.{shape}.global.{kind}"
            text = f"{name} {{{','.join(f'd{i}' for i in range(int(count)))}}}, [%matrix], 32; mov.b32 %o, 0;"
            text += "".join(f"mad.lo.u32 %o, %o, 31, d{i};" for i in range(int(count)))
            found[name] = "b32", f"{{ .reg .b32 d<8>; {text} }}"
    return found


def matrix():
    return np.arange(2048, dtype=np.uint16)


def module(chosen):
    lines = [
        ".version 8.4\n.target sm_90\n.address_size 64",
        ".visible .entry forms(.param .u64 x, .param .u64 m, .param .u64 y) {",
        ".reg .b64 %x, %y, %matrix, %wide; .reg .b32 %t, %lane; .reg .pred %q;",
        "ld.param.u64 %x, [x]; ld.param.u64 %y, [y]; ld.param.u64 %matrix, [m];",
        "mov.u32 %t, %tid.x; mov.u32 %lane, %laneid; mad.wide.u32 %x, %t, 8, %x; mad.wide.u32 %y, %t, 8, %y;",
    ]
    for row, ((bank, bits), i) in enumerate(product(WIDTHS.items(), range(4))):
        lines.append(f".reg .b{bits} %{bank}_{i}; ld.global.b{bits} %{bank}_{i}, [%x+{8 * LANES * row}];")
    lines.append("setp.lt.u32 %q, %n_3, 35;")
    for row, (result, text) in enumerate(chosen.values()):
        bits, place = WIDTHS.get(_bank(result), 32), f"[%y+{8 * LANES * row}]"
        if result == "pred":
            lines.append(f"{{ .reg .pred %o; {text} selp.b32 %t, 1, 0, %o; st.global.b32 {place}, %t; }}")
        else:
            lines.append(f"{{ .reg .b{bits} %o; {text} st.global.b{bits} {place}, %o; }}")
    return "\n".join([*lines, "ret; }\n"])


def record(path):
    import torch
    from cuda.bindings import driver

    chosen = forms()
    arrays = inputs().view(np.int64), matrix().view(np.int16), np.zeros((len(chosen), LANES), np.int64)
    tensors = [torch.from_numpy(each).cuda() for each in arrays]
    error, loaded = driver.cuModuleLoadData(module(chosen).encode() + b"\0")
    assert not error, error
    pointers = np.array([each.data_ptr() for each in tensors], np.uint64)
    table = pointers.ctypes.data + 8 * np.arange(3, dtype=np.uint64)
    kernel = driver.cuModuleGetFunction(loaded, b"forms")[1]
    (error,) = driver.cuLaunchKernel(kernel, 1, 1, 1, LANES, 1, 1, 0, 0, table.ctypes.data, 0)
    assert not error, error
    torch.cuda.synchronize()
    results = tensors[-1].cpu().numpy().view(np.uint64)
    np.savez_compressed(path, names=list(chosen), results=results, gpu=torch.cuda.get_device_name())


if __name__ == "__main__":
    record(sys.argv[1])
