"""Seeded random kernels of several loops. Each grid is free of races, and all arithmetic is on integers."""

import random

import numpy as np

import tileexplore as te

MATRICES = ("A", "B", "C", "D")
ROWS, COLUMNS = 4, 8
TILE = f"({ROWS}, {COLUMNS})"


class Program:
    def __init__(self, seed):
        rng = self.rng = random.Random(seed)
        self.seed = seed
        rows, columns = rng.randint(1, 14), rng.randint(1, 26)
        ragged = rng.choice([0, 0, 1, 5])
        self.shapes = {n: (rows + rng.randint(0, ragged), columns + rng.randint(0, ragged)) for n in MATRICES}
        self.dtypes = {name: rng.choice([np.int32, np.int32, np.int16, np.int8]) for name in MATRICES}
        self.shift = rng.choice([None, None, None, 0, 1, ROWS])  # of D's rows within C's memory
        if self.shift is not None:
            self.dtypes["D"] = self.dtypes["C"]
        self.usual = rng.choice(MATRICES)
        self.lines = ["def program(A, B, C, D, S):"]
        for _ in range(rng.randint(2, 5)):
            rng.choice([self.tiles, self.tiles, self.rows])()
        self.text = "\n".join(self.lines)
        self.kernel = te.kernel(self.text)

    def arguments(self):
        rng = np.random.default_rng(self.seed)
        arrays = {n: rng.integers(-99, 99, self.shapes[n]).astype(self.dtypes[n]) for n in MATRICES}
        if self.shift is not None:
            rows, columns = self.shapes["C"]
            both = rng.integers(-99, 99, (rows + self.shift, columns)).astype(self.dtypes["C"])
            arrays["C"], arrays["D"] = both[:rows], both[self.shift :]
        return [*arrays.values(), rng.integers(-99, 99, self.shapes["A"][0]).astype(np.int32)]

    def add(self, depth, line):
        self.lines.append("    " * depth + line)

    def side(self, axis):
        return f"{self.usual if self.rng.random() < 0.8 else self.rng.choice(MATRICES)}.shape[{axis}]"

    def offset(self):
        return self.rng.choice([0] * 12 + [1, -1, ROWS, -COLUMNS])

    def start_grid(self, owns_rows):
        """Chooses what the grid writes, and so what its tiles may read."""
        self.owns_rows = owns_rows
        self.written = {name: (self.offset(), self.offset()) for name in self.rng.sample(MATRICES, 2)}
        self.names = list(MATRICES)
        if self.shift is not None and (aliased := [name for name in self.written if name in "CD"]):
            other = "C" if aliased[0] == "D" else "D"
            self.written.pop(other, None)
            self.names.remove(other)

    def origin(self, name, column):
        down, across = self.written.get(name) or (self.offset(), self.offset())
        return f"i * {ROWS} + {down}", f"{column} + {self.offset() if self.owns_rows else across}"

    def load(self, column):
        rng = self.rng
        name, fill = rng.choice(self.names), rng.choice([0, 0, 7])
        row, column = self.origin(name, column)
        forms = [f"te.load({name}, ({row}, {column}), {TILE}, fill={fill})"] * 8 + [
            f"te.load({name}.T, ({column}, {row}), ({COLUMNS}, {ROWS}), fill={fill}).T",
            f"te.gather({name}, ({row} + te.arange({ROWS})[:, None], {column} + te.arange({COLUMNS})))",
        ]
        if name not in self.written:
            forms.append(f"te.load({name}, ({column}, {row}), {TILE})")
        return f"{rng.choice(forms)}.astype(te.int32)"

    def value(self, column, *others):
        terms = [self.load(column) for _ in range(self.rng.randint(1, 2))]
        terms += [other for other in others if self.rng.random() < 0.3]
        return f"{' + '.join(terms)} * {self.rng.randint(2, 9)}"

    def store(self, depth, column, value):
        name = self.rng.choice(list(self.written))
        verb = "atomic_add" if self.dtypes[name] is np.int32 and self.rng.random() < 0.15 else "store"
        if self.rng.random() < 0.1:
            self.add(depth, "if i % 2 == 0:")
            depth += 1
        self.add(depth, f"te.{verb}({name}, ({', '.join(self.origin(name, column))}), {value})")

    def tiles(self):
        self.start_grid(owns_rows=False)
        self.add(
            1, f"for i, j in te.grid(te.cdiv({self.side(0)}, {ROWS}), te.cdiv({self.side(1)}, {COLUMNS})):"
        )
        sums = self.rng.random() < 0.2
        totals = [] if sums else [f"te.load(S, (i * {ROWS} + {self.offset()},), ({ROWS},), fill=3)[:, None]"]
        for _ in range(self.rng.randint(1, 2)):
            self.store(2, f"j * {COLUMNS}", self.value(f"j * {COLUMNS}", *totals))
        if sums:
            self.add(2, f"te.atomic_add(S, (i * {ROWS},), {self.row_sums(self.load(f'j * {COLUMNS}'))})")

    def row_sums(self, tile):
        return f"te.sum({tile}, axis=1).astype(te.int32)"

    def rows(self):
        rng = self.rng
        self.start_grid(owns_rows=True)
        self.add(1, f"for i in te.grid(te.cdiv({self.side(0)}, {ROWS})):")
        finished = [f"te.load(S, (i * {ROWS},), ({ROWS},))[:, None]"]
        for number in range(rng.randint(1, 3)):
            carried = f"total{number}"
            self.add(2, f"{carried} = te.zeros({TILE}, te.int32)")
            loop = f"range(0, {self.side(1)}, {COLUMNS})"
            self.add(2, f"for k in {f'reversed({loop})' if rng.random() < 0.1 else loop}:")
            self.add(3, f"{carried} = {carried} * 3 + {self.value('k', *finished)}")
            if rng.random() < 0.6:
                self.store(3, "k", carried)
            if rng.random() < 0.4:
                self.add(2, f"te.store(S, (i * {ROWS},), {self.row_sums(carried)})")
            finished.append(f"({carried} + 1)")
        self.store(2, "0", " + ".join(finished))
