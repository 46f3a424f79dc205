"""Seeded random expressions of tiles, of any dtype and extent.

Values are kept to whole numbers from -8 to 8, which every dtype holds, so results must agree exactly.
"""

import random

import numpy as np

from support.fuzz import numpy_language
from support.fuzz.program import Program

DTYPES = ["float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "int8", "int16", "int32", "int64"]
DOT_DTYPES = ["float16", "bfloat16", "float16", "bfloat16", "float32"]
EXTENTS = [1, 2, 3, 5, 8, 12, 16, 24, 32, 40, 64, 100]
DOT_EXTENTS = [16, 32, 48, 64, 64, 64, 128]
INPUTS, OUTPUTS = ["A", "B", "C"], ["Y", "Z"]


def generate(seed):
    return _Generator(seed).program()


class _Generator:
    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.pick, self.has_dots = self.random.choice, self.random.random() < 0.5
        self.extents = DOT_EXTENTS if self.has_dots and self.random.random() < 0.85 else EXTENTS
        self.m, self.n, self.k = (self.pick(self.extents) for _ in range(3))
        common = self.pick(DOT_DTYPES)
        self.dtypes = {
            name: common if self.has_dots and name in "AB" else self.pick(DTYPES) for name in INPUTS
        }
        self.dtypes |= {name: self.pick(DTYPES[:4] + DTYPES[7:]) for name in OUTPUTS}
        self.lines, self.depth, self.count, self.scalars = [], 2, 0, ["i", "j", "n"]
        self.tiles = {}  # name: (shape, dtype)

    def chance(self, probability):
        return self.random.random() < probability

    def say(self, line):
        self.lines.append("    " * self.depth + line)

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def define(self, expression, shape, dtype):
        name = self.fresh("t")
        self.say(f"{name} = {expression}")
        self.tiles[name] = (shape, dtype)
        return name

    def tamed(self, expression, dtype):
        return f"(({expression}).astype(te.int32) % 17 - 8).astype(te.{dtype})"

    def origin(self, shape):
        shifts = [0, 0, 0, 8, -16] + ([1, -3, "n"] if self.chance(0.3) else [])
        return (
            "("
            + "".join(f"{self.pick(self.scalars)} % 2 * {extent} + {self.pick(shifts)}, " for extent in shape)
            + ")"
        )

    def load(self, shape, tensor=None):
        tensor = tensor or self.pick(INPUTS)
        source = tensor if len(shape) == 2 else f"{tensor}[0]"
        fill = ", fill=2" if self.chance(0.15) else ""
        return self.define(
            f"te.load({source}, {self.origin(shape)}, {shape}{fill})", shape, self.dtypes[tensor]
        )

    def tile(self, shape, budget):
        """The name of a tile of this shape: one that exists, or a new one."""
        known = [name for name, (own, _) in self.tiles.items() if own == shape]
        if known and self.chance(0.3 if budget else 0.6):
            return self.pick(known)
        if not budget:
            return self.load(shape)
        makers = [
            self.binary,
            self.binary,
            self.select,
            self.cast,
            self.loop,
            self.branch,
            self.scan,
            self.indices,
        ]
        if len(shape) == 1:
            makers += [self.reduction] * 4
        else:
            makers += [
                self.transpose,
                self.broadcast,
                self.broadcast,
                self.reshape,
                self.through_shared,
                self.gather,
            ]
            makers += [self.slice, self.concatenate]
            makers += [self.dot, self.dot_loop] * 3 * self.has_dots
        return self.pick(makers)(shape, budget - 1)

    def cast_to(self, name, dtype):
        return name if self.tiles[name][1] == dtype else f"{name}.astype(te.{dtype})"

    def binary(self, shape, budget):
        dtype = self.pick(DTYPES[:4] + DTYPES[5:])
        a, b = (self.cast_to(self.tile(shape, budget), dtype) for _ in range(2))
        forms = [f"te.maximum({a}, {b})", f"te.minimum({a}, -{b})", self.tamed(f"{a} * {b} - {a}", dtype)]
        if "int" in dtype:
            forms += [f"{a} // (te.abs({b}) + 1)", f"{a} % -3", self.tamed(f"({a} ^ {b}) >> 1", dtype)]
        return self.define(self.pick(forms), shape, dtype)

    def select(self, shape, budget):
        a, b = self.tile(shape, budget), self.tile(shape, budget)
        dtype = self.tiles[a][1]
        return self.define(
            f"te.where({b}.astype(te.float32) > n - 2, {a}, {self.cast_to(b, dtype)})", shape, dtype
        )

    def cast(self, shape, budget):
        dtype = self.pick(DTYPES)
        return self.define(f"{self.tile(shape, budget)}.astype(te.{dtype})", shape, dtype)

    def indices(self, shape, budget):
        ramp = f"te.arange({shape[0]})" + (
            f"[:, None] * 3 - te.arange({shape[1]})" if len(shape) == 2 else ""
        )
        return self.define(self.tamed(f"{ramp} + {self.pick(self.scalars)}", "int32"), shape, "int32")

    def transpose(self, shape, budget):
        name = self.tile(shape[::-1], budget)
        return self.define(f"{name}.T", shape, self.tiles[name][1])

    def reshape(self, shape, budget):
        name = self.tile(shape[::-1], budget)
        return self.define(f"{name}.reshape({shape})", shape, self.tiles[name][1])

    def slice(self, shape, budget):
        name, start = self.tile((shape[0], 2 * shape[1]), 0), self.random.randint(0, shape[1])
        columns = self.pick([f"{start}:{start + shape[1]}", "1::2", "::-2"])
        return self.define(f"{name}[:, {columns}]", shape, self.tiles[name][1])

    def concatenate(self, shape, budget):
        if shape[0] < 2:
            return self.slice(shape, budget)
        top = self.pick([shape[0] // 2, 1])
        first, second = self.tile((top, shape[1]), budget), self.tile((shape[0] - top, shape[1]), 0)
        dtype = self.tiles[first][1]
        return self.define(f"te.concatenate([{first}, {self.cast_to(second, dtype)}], 0)", shape, dtype)

    def broadcast(self, shape, budget):
        axis, name = self.pick([0, 1]), self.tile(shape, budget)
        dtype = self.tiles[name][1]
        vector = self.cast_to(self.tile((shape[axis],), budget), dtype) + ("[:, None]", "[None, :]")[axis]
        return self.define(f"te.maximum({name}, {vector})", shape, dtype)

    def reduction(self, shape, budget):
        axis, other = self.pick([0, 1]), self.pick([self.m, self.n])
        name = self.tile((*shape, other) if axis else (other, *shape), budget)
        dtype, function = self.pick(DTYPES), self.pick(["sum", "max", "min", "argmax"])
        operand = f"{name}.astype(te.float32)" if function == "argmax" else name
        return self.define(self.tamed(f"te.{function}({operand}, axis={axis})", dtype), shape, dtype)

    def scan(self, shape, budget):
        name, axis = self.tile(shape, budget), self.random.randrange(len(shape))
        return self.define(self.tamed(f"te.cumsum({name}, {axis})", "float32"), shape, "float32")

    def gather(self, shape, budget):
        tensor, (row, column) = (
            self.pick(INPUTS),
            (self.cast_to(self.tile(shape, budget), "int32") for _ in "rc"),
        )
        return self.define(f"te.gather({tensor}, ({row}, {column}), fill=1)", shape, self.dtypes[tensor])

    def through_shared(self, shape, budget):
        buffer, how = self.fresh("S"), self.pick(["", "", ', swizzle="none"', ', swizzle="xor"', ", pad=4"])
        source = self.pick(INPUTS) if self.chance(0.5) else self.tile(shape, budget)
        dtype = self.dtypes[source] if source in INPUTS else self.tiles[source][1]
        self.say(f"{buffer} = te.shared({shape}, te.{dtype}{how})")
        if source in INPUTS:
            self.say(f"te.copy_async({buffer}, {source}, {self.origin(shape)})")
            self.say("te.wait()")
        else:
            self.say(f"te.store({buffer}, (0, 0), {source})")
        origin = self.pick(["(0, 0)", "(0, 0)", "(1, -2)", "(n, 8)"])
        return self.define(f"te.load({buffer}, {origin}, {shape})", shape, dtype)

    def operands(self, shape, budget):
        dtype, names = self.dtypes["A"], []
        for own, tensor in (((shape[0], self.k), "A"), ((self.k, shape[1]), "B")):
            if self.chance(0.3):
                names.append(self.cast_to(self.tile(own, budget), dtype))
            else:
                names.append(
                    self.load(own, tensor) if self.chance(0.7) else self.load(own[::-1], tensor) + ".T"
                )
        return ", ".join(names)

    def dot(self, shape, budget):
        dtype = self.pick(DOT_DTYPES)
        return self.define(self.tamed(f"te.dot({self.operands(shape, budget)})", dtype), shape, dtype)

    def block(self, header, assignment, index=None):
        """Writes a loop or branch whose last line is given by `assignment`; its own tiles end with it."""
        tiles, scalars = dict(self.tiles), list(self.scalars)
        self.say(header)
        self.depth += 1
        self.scalars += [index] * 4 * bool(index)
        self.say(assignment())
        self.depth -= 1
        self.tiles, self.scalars = tiles, scalars

    def repeat(self, assignment):
        index = self.fresh("k")
        self.block(
            f"for {index} in range({self.pick(['n', '2', 'n, 0, -1', '1, 6, 2'])}):", assignment, index
        )

    def dot_loop(self, shape, budget):
        acc = self.fresh("acc")
        self.say(f"{acc} = te.zeros({shape}, te.float32)")
        self.repeat(lambda: f"{acc} = te.dot({self.operands(shape, budget)}, {acc})")
        return self.define(self.tamed(acc, "float32"), shape, "float32")

    def loop(self, shape, budget):
        first = self.tile(shape, budget)
        name, dtype = self.define(first, *self.tiles[first]), self.tiles[first][1]
        wide = lambda tile: self.cast_to(tile, "float32")  # noqa: E731
        self.repeat(
            lambda: f"{name} = " + self.tamed(f"{wide(name)} + {wide(self.tile(shape, budget))}", dtype)
        )
        return name

    def branch(self, shape, budget):
        first = self.tile(shape, budget)
        name, dtype = self.define(first, *self.tiles[first]), self.tiles[first][1]
        condition = self.pick(
            [f"({self.pick(self.scalars)} + n) % 2 == 0", "A[0, 0] > 0", f"te.sum({first}) > 0"]
        )
        self.block(f"if {condition}:", lambda: f"{name} = {self.cast_to(self.tile(shape, budget), dtype)}")
        return name

    def tensor(self, name, shape):
        plain = self.chance(0.6)
        if plain:
            shape = tuple(-(-extent // 16) * 16 for extent in shape)
        spacing = (
            (1, 0, 0) if plain else (self.pick([1, 1, 2, -1]), self.pick([0, 1, 8]), self.pick([0, 0, 1, 4]))
        )
        return (shape, np.dtype(getattr(numpy_language, self.dtypes[name])), self.chance(0.3), *spacing)

    def program(self):
        m, n = self.m, self.n
        for name in OUTPUTS:
            tile, verb = self.tile((m, n), self.pick([1, 2, 2, 3])), self.pick(["store"] * 3 + ["atomic_add"])
            place = f"(i * {m}, j * {n}), {tile}" if name == "Y" else f"(j * {n}, i * {m}), {tile}.T"
            self.say(f"te.{verb}({name}, {place})")
        header = [
            f"def kernel({', '.join(INPUTS + OUTPUTS)}, n):",
            f"    for i, j in te.grid(te.cdiv(Y.shape[0], {m}), te.cdiv(Y.shape[1], {n})):",
        ]
        shape = (self.random.randint(1, 2 * m + 3), self.random.randint(1, 2 * n + 3))
        tensors = [
            self.tensor(name, (self.random.randint(1, 150), self.random.randint(1, 150))) for name in INPUTS
        ]
        tensors += [self.tensor("Y", shape), self.tensor("Z", shape[::-1])]
        choices = {
            "warps": [1, 2, 3, 4, 8] if max(m, n, self.k) <= 40 else [4, 8, 12],
            "stages": [1, 2, 3],
            "vector": [1, 2, 4, 8],
            "swizzle": ["none", "xor"],
            "order": ["row", "column", 2],
            "persistent": [True, False],
            "specialize": [False],
            "fuse": [False],
            "decouple": [False],
            "overlap": [False],
            self.pick(["cluster", "split"]): [2, 2, 3],
            "target": ["sm_80"],
        }
        options = {"target": "sm_90"} | {
            key: self.pick(values) for key, values in choices.items() if self.chance(0.3)
        }
        return Program("\n".join([*header, *self.lines, ""]), tensors, options, self.seed)
