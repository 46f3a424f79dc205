"""Seeded random loops of dots, which give the pipelining passes their work.

Operands are loaded, gathered, shared, transposed or computed by other dots. Results are accumulated, stored,
scattered or added atomically. All values are small whole numbers, so results must agree exactly.
"""

import random
from contextlib import contextmanager

import numpy as np

from support.fuzz import numpy_language
from support.fuzz.program import Program

OPERAND_DTYPES = ["float16"] * 4 + ["bfloat16"] * 3 + ["float32", "float8_e4m3fn", "int8"]
OUTPUT_DTYPES = ["float32", "float32", "float16", "bfloat16", "int32"]
# A tile's extents, and the warps that may be asked for.
SIZES = [
    *[((64, 64, 64), [4, 4, 8])] * 3,
    *[((64, 32, 64), [4, 8])] * 2,
    *[((128, 64, 64), [4, 8, 8])] * 2,
    *[((128, 32, 32), [8])] * 3,
    ((128, 128, 32), [8]),
    ((192, 32, 64), [12]),
    ((16, 64, 32), [1, 2, 4]),
    ((32, 32, 32), [2, 3, 4]),
]
RANGES = ["n", "n", "3", "4", "1", "n, -1, -1", "3, 0, -1", "1, 6, 2", "i, n", "T[i, j] + 1", "0, n, j + 1"]
OWN_COLUMNS = 192  # that each tile of the grid has to itself, in a tensor that is stored to
MOST_DOTS = 4
CLUSTERS = [
    *({"cluster": shape, "split": 1} for shape in ("2x2", "2x1", "1x2", "4x2")),
    *({"cluster": shape, "split": 2} for shape in ("2x2", "2x1", 2)),
]


def generate(seed):
    return _Generator(seed).program()


class _Generator:
    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.pick = self.random.choice
        self.is_plain = self.chance(0.6)  # one odd access can cost a whole loop its fast path
        self.is_fast = self.is_plain and self.chance(0.7)  # wgmma, fed by a producer
        self.extents, self.warps = self.pick(SIZES[: -2 if self.is_fast else None])
        self.dtype = self.pick(OPERAND_DTYPES[: -3 if self.is_fast else None])
        self.wide = "int32" if self.dtype == "int8" else "float32"
        self.grid = self.pick([(1, 1), (1, 2), (2, 1), (1, 3), (3, 1), (2, 2)])
        self.gathers = self.pick([0, 0, 0.3, 0.6])  # the share of reads
        # Some passes take only a loop that does nothing but accumulate.
        self.only_sums, self.computes = self.pick(
            [(True, 0), (True, 0.9), (True, 0.9), (False, 0.2), (False, 0.6)]
        )
        if self.is_fast and self.computes > 0.8:  # as in attention, where warpgroups take turns
            self.extents, self.warps = self.pick([size for size in SIZES if size[0][0] >= 128])
        self.lines, self.depth, self.count, self.dots = [], 2, 0, 0
        self.tensors, self.aliases, self.written = {}, {}, {}
        self.indices, self.operands, self.sums = (
            [],
            {},
            {},
        )  # what is in scope; the last two with their shapes
        self.offsets = []  # carried integers
        self.nesting = 0  # of dots that make operands

    def chance(self, probability):
        return self.random.random() < probability

    def odd(self, probability):
        return not self.is_plain and self.chance(probability)

    def say(self, line):
        self.lines.append("    " * self.depth + line)

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def define(self, stem, expression):
        self.say(f"{(name := self.fresh(stem))} = {expression}")
        return name

    def tensor(self, name, shape, dtype, transposed=False):
        spacing = (1, 0, 0)
        if self.odd(0.15):
            shape = tuple(extent - self.pick([0, 1, 2, 4]) for extent in shape)
            spacing = (self.pick([1, 1, 1, -1]), self.pick([0, 2, 8]), self.pick([0, 0, 4]))
        self.tensors[name] = (shape, np.dtype(getattr(numpy_language, dtype)), transposed, *spacing)
        return name

    def alias(self, name):
        other = self.fresh(name[0])
        self.aliases[len(self.tensors)] = self.aliases.get(at := list(self.tensors).index(name), at)
        self.tensors[other] = self.tensors[name]
        return other

    def tamed(self, expression, dtype):
        return f"((({expression}).astype(te.int32) & 7) - 4).astype(te.{dtype})"

    # Reads

    def start(self, extent):
        if self.offsets and self.chance(0.15):
            return self.pick(self.offsets)
        index = self.pick(["i", "j", "0", *self.indices[-1:] * 3, *self.indices])
        index = f"T[{index}, 1] % 2" if self.chance(0.1) else f"{index} % 3" if self.chance(0.3) else index
        shift = self.pick(["+ 1", "- 3", "+ n", "+ 4"] if self.odd(0.15) else ["", "", "", "+ 16", "- 16"])
        return f"{index} * {min(extent, 32)} {shift}".strip()

    def source(self):
        name = self.pick(["A", "A", "B", "C"])
        return f"{name}[{self.pick(['n:100', '16:90 + i', 'i * 8:'])}]" if self.chance(0.08) else name

    def columns(self, extent):
        ramp = f"({self.start(extent)} + te.arange({extent})[None, :])"
        odd = [f"{ramp} % 20", f"{ramp} * 2", f"({ramp} + 120).astype(te.int8)", f"({ramp} & 59)"]
        return self.pick(odd if self.odd(0.2) else [ramp] * 4 + [f"{ramp} % 48", f"({ramp} & 63)"])

    def rows(self, extent, columns):
        ramp = f"({self.start(extent)} + te.arange({extent}))"
        forms = [
            f"(te.load(T[0], ({self.start(extent)},), ({extent},)) * 9 + te.arange({extent}))[:, None]",
            f"(te.gather(T, (1, {ramp} // 16)) * 16 + {ramp} % 16 + 32)[:, None]",
            f"{ramp}[:, None] * 3 // (n + 1)",
            f"{ramp}[:, None] % (A.shape[0] - n) + {columns} // {self.pick([16, 32, -16, 2])}",
        ]
        return self.pick(forms[:3] * 2 + forms[3:])

    def mask(self, rows, columns):
        varying = [f"{columns} <= 32", f"{columns} < n + 20", f"({rows} + {columns}) % 3 > 0"]
        whole = [
            f"{rows} < 70 + n",
            f"{rows} % 3 > 0",
            f"({columns} < n * 16) | ({rows} > 9)",
            "None",
            "None",
        ]
        return self.pick(varying if self.odd(0.2) else whole)

    def read(self, shape):
        fill = ", fill=2" if self.odd(0.08) else ""
        if not self.chance(self.gathers):
            origin = ", ".join(map(self.start, shape))
            return f"te.load({self.source()}, ({origin}), {shape}{fill})"
        columns = self.define("c", self.columns(shape[1]))
        rows = self.define("r", self.rows(shape[0], columns))
        return f"te.gather({self.source()}, ({rows}, {columns}), mask={self.mask(rows, columns)}{fill})"

    def read_back(self, shape):
        """What the tile may have stored itself, at times under another name."""
        name = self.output("store", self.dtype if self.dtype in OUTPUT_DTYPES else "float32")
        name = self.alias(name) if self.chance(0.5) else name
        return f"te.load({name}, ({self.start(shape[0])}, own), {shape}).astype(te.{self.dtype})"

    def operand(self, shape, is_a):
        known = [name for name, own in self.operands.items() if own == shape]
        known += [f"{name}.T" for name, own in self.operands.items() if own == shape[::-1]]
        if known and self.chance(0.4):
            return self.pick(known[-4:])
        is_computed = self.dots < MOST_DOTS and self.chance(
            self.computes / (1 if is_a else 8) / 3**self.nesting
        )
        is_narrow = (
            np.dtype(getattr(numpy_language, self.dtype)).itemsize != 2
        )  # wgmma then wants k contiguous
        transposed = self.chance(0.1 if is_a else 0.85 if is_narrow else 0.5)
        own = shape[::-1] if transposed else shape
        if is_computed:
            self.nesting += 1
            expression = self.tamed(self.worked(self.dot(own), own), self.dtype)
            self.nesting -= 1
        elif self.odd(0.05):
            expression = self.read_back(own)
        else:
            expression = self.read(own)
            if self.computes and self.chance(0.08):
                expression = self.tamed(expression, self.dtype)
        self.operands[name := self.define("x", expression)] = own
        return name + ".T" * transposed

    def invariant(self):
        """An operand from before the loops. It is staged by TMA, by cp.async or from registers."""
        rows, columns, depth = self.extents
        shape = self.pick([(rows, depth), (depth, columns), (columns, columns)])
        forms = [f"te.load(A, (i * 32, 4), {shape})", self.tamed(f"te.load(B, (0, 0), {shape})", self.dtype)]
        self.operands[self.define("x", self.pick(forms) if self.chance(0.5) else self.read(shape))] = shape

    # Arithmetic

    def dot(self, shape, acc=None):
        self.dots += 1
        depth = self.pick([extent for extent in self.extents[1:] if extent >= 32])
        operands = [self.operand((shape[0], depth), True), self.operand((depth, shape[1]), False)]
        precision = ['precision="tf32"'] * (self.dtype == "float32")
        return f"te.dot({', '.join([*operands, *[acc] * bool(acc), *precision])})"

    def scale(self, shape):
        forms = [
            f"S[({self.start(1)}) % 100, j]",
            f"te.load(S[1], ({self.start(shape[1])},), ({shape[1]},))[None, :]",
            f"te.load(S[2], ({self.start(shape[0])},), ({shape[0]},))[:, None]",
            f"te.load(S, ({self.start(shape[0])}, {self.start(1)}), ({shape[0]}, 1))",
            f"te.load(S, ({self.start(shape[0])}, {self.start(shape[1])}), {shape})",
        ]
        return self.define("w", f"{self.pick(forms)}.astype(te.{self.wide})")

    def worked(self, product, shape):
        """A product, after some work of the kinds that come between dots."""
        name, known = self.define("s", product), [x for x, own in self.operands.items() if own == shape]
        match self.random.randrange(8):
            case 0 | 1:
                return f"{name} * {self.scale(shape)}"
            case 2:
                return f"{name} - te.max({name}, axis=1)[:, None]"
            case 3 if self.chance(0.5):
                return f"{name} - te.min({name}, axis=0)[None, :]"
            case 4 if known:
                return f"{name} + {self.pick(known)}.astype(te.{self.wide})"
        return name

    def accumulate(self):
        name, shape = (
            next(iter(self.sums.items())) if self.chance(0.7) else self.pick(list(self.sums.items()))
        )
        self.sums[name] = self.sums.pop(name)  # it goes to the back
        match self.random.randrange(7) + 3 * (self.only_sums and self.chance(0.8)):
            case 0:
                self.say(f"{name} = {name} + ({self.worked(self.dot(shape), shape)})")
            case 1:
                self.say(f"{name} = {self.dot(shape, f'te.where({self.scale(shape)} > 0, {name}, -{name})')}")
            case 2:
                self.say(f"{name} = te.maximum({name}, {self.dot(shape)})")
            case _:
                self.say(f"{name} = {self.dot(shape, name)}")

    def feed_back(self):
        """A sum becomes an operand, as the state of a recurrence does."""
        name, shape = self.pick(list(self.sums.items()))
        self.operands[self.define("x", self.tamed(name, self.dtype))] = shape

    # Writes

    def output(self, verb, dtype):
        """Tiles share a tensor only for atomics of one kind, so no order among them shows."""
        if (verb, dtype) not in self.written or self.chance(0.7):
            width = (
                OWN_COLUMNS * self.grid[0] * self.grid[1] - self.pick([0, 144]) if verb == "store" else 112
            )
            shape = (self.pick([112, 208]), width)
            self.written[verb, dtype] = self.tensor(self.fresh("Y"), shape, dtype, self.chance(0.15))
        return self.written[verb, dtype]

    def write(self, tile, shape, is_final=False):
        verb = self.pick(
            ["store"] * (5 if is_final else 2) + ["add"] * 2 + [self.pick(["add", "min", "max"])]
        )
        dtype = self.pick(OUTPUT_DTYPES if verb in ("store", "add") else ["int32", "int32", "float32"])
        tensor, column = self.output(verb, dtype), "own" if verb == "store" else self.start(shape[1])
        tensor += self.pick(["[n:100]", "[16:]"]) * self.chance(0.1)
        value = self.define("y", self.tamed(tile, dtype))
        if self.chance(0.1):
            value, shape = f"{value}.T", shape[::-1]
        if self.chance(0.7):
            steps = self.indices and self.chance(0.6)
            row = (
                f"{self.indices[-1]} * {shape[0]} - {self.pick([0, 0, 16])}"
                if steps
                else self.start(shape[0])
            )
            self.say(
                f"te.{verb if verb == 'store' else f'atomic_{verb}'}({tensor}, ({row}, {column}), {value})"
            )
            return
        columns = self.define("c", f"{column} + te.arange({shape[1]})[None, :]")
        distinct = f"(te.arange({shape[0]})[:, None] * 5 + {self.start(1)}) % 193 - 1"
        rows = self.define("r", distinct if verb == "store" else self.rows(shape[0], columns))
        combine = "" if verb == "store" else f', combine="{verb}"'
        self.say(f"te.scatter({tensor}, ({rows}, {columns}), {value}, {self.mask(rows, columns)}{combine})")

    def write_product(self):
        shape = self.shape()
        self.write(self.worked(self.dot(shape), shape), shape)

    # Control

    def shape(self):
        return self.pick(
            [self.extents[:2], self.extents[:2], self.extents[::2], self.extents[:0:-1]][: 4 - self.is_fast]
        )

    @contextmanager
    def block(self, header, index=None):
        outer = dict(self.operands), list(self.indices), list(self.offsets)
        self.say(header)
        self.depth += 1
        self.indices += [index] * bool(index)
        yield
        self.depth -= 1
        self.operands, self.indices, self.offsets = outer

    def condition(self):
        tile = self.pick([*self.sums, *list(self.operands)[-2:]])
        reduced = f"te.{self.pick(['sum', 'max'])}({tile}.astype(te.int32) % 61) % 3 != 1"
        return self.pick(
            [reduced, reduced, f"({self.pick(['i', *self.indices])} + n) % 3 > 0", "T[i, j] > -2"]
        )

    def branch(self):
        with self.block(f"if {self.condition()}:"):
            self.statements(1)
        if self.chance(0.2):
            with self.block("else:"):
                self.accumulate()

    def loop(self):
        index, offset = self.fresh("k"), self.chance(0.3) and self.define("at", self.start(32))
        is_while = self.odd(0.1)
        if is_while:
            self.say(f"{index} = 0")
        with self.block(
            f"while {index} < n:" if is_while else f"for {index} in range({self.pick(RANGES)}):", index
        ):
            self.offsets += [offset] * bool(offset)
            self.statements(self.pick([1, 1, 2, 2, 3]))
            if offset:
                self.say(f"{offset} = {offset} + {self.pick([32, 16, -16, 'n * 16'])}")
            if is_while:
                self.say(f"{index} = {index} + 1")
            if self.odd(0.1):
                with self.block(f"if {self.condition()}:"):
                    self.say("break")

    def statements(self, count):
        for number in range(count):
            if number and self.dots >= MOST_DOTS:
                return
            if self.only_sums and self.chance(0.9):
                self.accumulate()
                continue
            if self.chance(0.1):
                self.feed_back()
            nested = [self.branch, self.branch, self.loop] * (self.depth < 5 and self.chance(0.6))
            self.pick([self.accumulate] * 7 + [self.write_product] * 2 + nested)()

    def options(self):
        choices = {
            "warps": (0.3, self.warps),
            "stages": (0.5, [1, 2, 2, 3]),
            "persistent": (0.3, [True, False]),
            "specialize": (0.25 * (not self.is_fast), [False]),
            "coarsen": (0.2 * (self.extents[0] <= 64), [True]),
            "overlap": (0.05, [False]),
            "pingpong": (0.1, [False]),
            "vector": (0.1 * (not self.is_fast), [2, 4]),
            "swizzle": (0.1, ["none", "xor"]),
            "sync": (0.05, ["manual"]),
            self.pick(["cluster", "split"]): (0.25, [2, 2, 2, 3]),
            "target": (0.3 * (not self.is_fast), ["sm_80"]),
        }
        chosen = {key: self.pick(values) for key, (odds, values) in choices.items() if self.chance(odds)}
        return {"target": "sm_90"} | chosen

    def program(self):
        for name in "ABC":
            shape = (self.pick([104, 160, 208]), self.pick([112, 160]))
            self.tensor(name, shape, self.dtype, name == "C" and self.chance(0.3))
        self.tensor("S", (160, 160), self.pick(["float32", "float16"]))
        self.tensors["T"] = ((32, 160), np.dtype("int32"), False, 1, 0, 0)
        self.say(f"own = (i * {self.grid[1]} + j) * {OWN_COLUMNS}")
        for _ in range(self.pick([1, 2, 2])):
            shape = self.shape()
            self.sums[self.define("acc", f"te.zeros({shape}, te.{self.wide})")] = shape
        for _ in range(self.pick([0, 1, 2, 3])):
            self.invariant()
        for step in self.pick([[self.loop]] * 6 + [[self.loop] * 2, [self.loop, self.accumulate], []]):
            step()
        if not self.dots:
            self.statements(3)
        for name, shape in self.sums.items():
            self.write(name, shape, is_final=True)
        header = [f"def kernel({', '.join(self.tensors)}, n):", f"    for i, j in te.grid{self.grid}:"]
        source, options = "\n".join([*header, *self.lines, ""]), self.options()
        blocks = options.get("cluster", options.get("split", 1))
        if blocks > 1 and self.chance(0.5):
            options |= self.pick(CLUSTERS)
        if self.chance(0.2):
            options["evict_first"] = True
        return Program(source, list(self.tensors.values()), options, self.seed, self.aliases, blocks)
