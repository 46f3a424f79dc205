"""Runs our CUDA Tile IR on NumPy, by its specification, and fails on what that leaves undefined.

It checks each assumption, each address, and that a token joins any two accesses of a block to one byte of
which one writes. So random kernels can be checked with no assembler and no GPU.
"""

from collections import defaultdict

import ml_dtypes
import numpy as np

from support.llvm.on_cpu import placed, with_defaults
from tileexplore.codegen.tileir.dialect import Bounded, Tile, Token
from tileexplore.ir import host

_PADDINGS = {"zero": 0, "neg_zero": -0.0, "nan": np.nan, "pos_inf": np.inf, "neg_inf": -np.inf, None: 0}
_PREDICATES = dict(
    eq=np.equal, ne=np.not_equal, lt=np.less, le=np.less_equal, gt=np.greater, ge=np.greater_equal
)
_FUNCTIONS = dict(
    absf=np.abs, absi=np.abs, addf=np.add, addi=np.add, andi=np.bitwise_and, ceil=np.ceil, cos=np.cos,
    divf=np.divide, exp=np.exp, exp2=np.exp2, floor=np.floor, log=np.log,
    log2=np.log2, maxf=np.maximum, maxi=np.maximum, minf=np.minimum, mini=np.minimum, mulf=np.multiply,
    muli=np.multiply, negf=np.negative, ori=np.bitwise_or, pow=np.power, remf=np.fmod, select=np.where,
    sin=np.sin, sqrt=np.sqrt, subf=np.subtract, subi=np.subtract, tanh=np.tanh, xori=np.bitwise_xor,
    rsqrt=lambda a: 1 / np.sqrt(a), fma=lambda a, b, c: a.astype(np.float64) * b + c,
)  # fmt: skip
_MODES = {"and": "andi", "or": "ori", "xor": "xori", "add": "addi", "addf": "addf"}


def run_tileir(compiled, arguments):
    """In place. Gives the symbol of each launch."""
    arguments, source, symbols = with_defaults(compiled, arguments), compiled.generated, []
    memory = _Memory([each for each in arguments if isinstance(each, np.ndarray)])
    given = [placed(a, memory.address_of(a)) if isinstance(a, np.ndarray) else a for a in arguments]
    for function, blocks, values in host.launches(compiled.launcher, given, None):
        symbols.append(symbol := source.entry_names[function.attrs["name"]])
        (entry,) = (each for each in source.entries if each.symbol == symbol)
        for block in range(blocks):
            params = [
                np.asarray(v).astype(_dtype(p.type)) for p, v in zip(entry.body.params, values, strict=True)
            ]
            with np.errstate(all="ignore"):
                _Block(memory, block, blocks).run(entry.body, params)
    memory.copy_back()
    return symbols


def _dtype(type):
    return np.dtype(np.int64) if type.is_pointer else type.dtype.dtype


def _signed(whole, signedness):
    return whole if whole.dtype == bool else whole.view(f"{signedness[0].replace('s', 'i')}{whole.itemsize}")


class _Memory:
    """A copy of the arrays, which keeps their overlaps and alignments. `mapped` marks their own bytes."""

    def __init__(self, arrays):
        self.arrays, self.shifts, end, top = arrays, {}, 0, 256
        for array in sorted(arrays, key=np.lib.array_utils.byte_bounds):
            low, high = np.lib.array_utils.byte_bounds(array)
            if low >= end:
                shift = (top + 511) // 256 * 256 + low % 256 - low
            self.shifts[id(array)], end = shift, max(end, high)
            top = end + shift
        self.heap = top + 256
        self.data, self.mapped = np.full(self.heap, 0x5A, np.uint8), np.zeros(self.heap, bool)
        for array in arrays:
            self.inside(array, self.data, array.dtype)[...] = array
            self.inside(array, self.mapped, f"S{array.itemsize}")[...] = b"\1" * array.itemsize

    def address_of(self, array):
        return array.ctypes.data + self.shifts[id(array)]

    def inside(self, array, bytes, dtype):
        return np.ndarray(array.shape, dtype, bytes, self.address_of(array), array.strides)

    def allocate(self, size):
        start = (len(self.data) + 511) // 256 * 256
        self.mapped = np.concatenate([self.mapped, np.arange(len(self.data), start + size) >= start])
        self.data = np.concatenate([self.data, np.full(start + size - len(self.data), 0xFF, np.uint8)])
        return start

    def copy_back(self):
        for array in (each for each in self.arrays if each.flags.writeable):
            array[...] = self.inside(array, self.data, array.dtype)


class _Block:
    def __init__(self, memory, number, count):
        self.memory, self.place, self.values = memory, {"id": number, "blocks": count}, {}
        memory.data, memory.mapped = memory.data[: memory.heap], memory.mapped[: memory.heap]
        self.accesses = []  # the bytes of each, and whether it writes. A token is the set of those before it

    def run(self, block, params):
        """Gives the name of the op that ends it, and that op's operands."""
        self.values.update(zip(block.params, params, strict=True))
        for node in block.nodes:
            fields = defaultdict(
                lambda: None, {name: self.read(value) for name, value in node.fields.items()}
            )
            operands = fields["operands"]
            if node.name in ("yield", "continue", "break", "return"):
                return node.name, operands
            if node.name == "if":
                end, results = self.run(node.blocks[0 if operands[0] else 1], ())
                if end == "break":
                    return end, results
            elif node.blocks:
                results = self.nested(node, fields, *operands)
            elif node.name.endswith("_tko"):
                results = self.access(node, fields, *operands)
            else:
                results = [self.compute(node.name, node.results[0].type, fields, *operands)] * len(
                    node.results
                )
            for result, value in zip(node.results, results, strict=True):
                if isinstance(result.type, Tile):
                    value = np.asarray(value).astype(_dtype(result.type), copy=False)
                    assert value.shape == result.type.shape, node.name
                self.values[result] = value
        raise AssertionError("a block has no end")

    def read(self, field):
        if type(field) is tuple:
            return tuple(map(self.read, field))
        return self.values[field] if hasattr(field, "type") else field

    def nested(self, node, fields, *operands):
        (body,) = node.blocks
        if node.name == "for":
            start, stop, step, *carried = operands
            assert step > 0 and (start >= stop or int(stop) - 1 + int(step) <= np.iinfo(start.dtype).max)
            for index in range(start, stop, step):
                _, carried = self.run(body, [np.asarray(index, start.dtype), *carried])
            return carried
        if node.name == "loop":
            end = None
            while end != "break":
                end, operands = self.run(body, operands)
            return operands
        (tile,), ((_, identity),), function = (
            operands,
            node.fields["identities"],
            _FUNCTIONS[body.nodes[0].name],
        )
        assert np.array_equal(function(tile, tile.dtype.type(identity)), tile, equal_nan=True)
        return [function.reduce(tile, fields["axis"], tile.dtype)]

    def compute(self, name, type, fields, *operands):
        if sign := fields["signedness"]:
            operands = [_signed(each, sign) if each.dtype.kind in "iu" else each for each in operands]
        a, b, *_ = (*operands, None, None)
        match name:
            case "constant":
                number = (
                    fields["data"] != b"\0"
                    if _dtype(type).kind == "b"
                    else np.frombuffer(fields["data"], _dtype(type))[0]
                )
                return np.full(type.shape, number)
            case "get_tile_block_id" | "get_num_tile_blocks":
                return self.place[name.rpartition("_")[2]]
            case "assume":
                fact = fields["fact"]
                assert fact.low <= a <= fact.high if isinstance(fact, Bounded) else a % fact.divisor == 0, (
                    fact,
                    a,
                )
                return a
            case "iota":
                return np.arange(*type.shape)
            case "reshape":
                return a.reshape(type.shape)
            case "broadcast":
                return np.broadcast_to(a, type.shape)
            case "permute":
                return a.transpose(fields["order"])
            case "cat":
                return np.concatenate(operands, fields["axis"])
            case "extract":
                return a[
                    tuple(slice(k * n, k * n + n) for k, n in zip(operands[1:], type.shape, strict=True))
                ]
            case "bitcast":
                return a.view(_dtype(type))
            case "exti" | "trunci" | "itof" | "ptr_to_int" | "int_to_ptr":
                return a
            case "ftof":  # to 8 bits, it saturates
                most = float(ml_dtypes.finfo(_dtype(type)).max)
                return np.clip(a, -most, most) if type.dtype.itemsize == 1 else a
            case "ftoi":
                limits = np.iinfo(_dtype(type))
                whole = np.nan_to_num(a.astype(np.float64), nan=0).clip(limits.min, None)
                return np.where(
                    whole >= limits.max, _dtype(type).type(limits.max), whole.astype(_dtype(type))
                )
            case "cmpi" | "cmpf":
                return _PREDICATES[fields["predicate"]](a, b)
            case "divi" | "remi":
                assert b.all() and not (sign == "signed" and ((a == np.iinfo(a.dtype).min) & (b == -1)).any())
                return np.fmod(a, b) if name == "remi" else (a - np.fmod(a, b)) // b
            case "shli" | "shri":
                assert (_signed(b, "unsigned") < 8 * a.itemsize).all()
                return a << b if name == "shli" else a >> b
            case "mmaf" | "mmai":
                a, b, acc = (each.astype(np.float64 if name == "mmai" else _dtype(type)) for each in operands)
                return acc + a @ b
            case "offset":
                return a + b * type.dtype.itemsize
            case "alloca":
                return self.memory.allocate(fields["count"] * type.dtype.itemsize)
            case "make_token":
                return frozenset()
            case "make_tensor_view":
                given = iter(fields["strides"])
                assert all(n > 0 for n in fields["strides"])
                return a, fields["shape"], [stride or next(given) for stride in type.strides]
            case "make_partition_view" | "make_strided_view":
                return type, *a
        return _FUNCTIONS[name](*operands)

    def tile_of(self, view, index):
        """Its addresses, and which of them lie in the tensor."""
        type, pointers, shape, strides = view
        mask = True
        for places, k, step, extent, stride in zip(
            np.indices(type.tile), index, type.steps, shape, strides, strict=True
        ):
            assert 0 <= int(k) * step < extent, "a tile starts outside its view"
            places = places + int(k) * step
            pointers, mask = pointers + places * stride * type.tensor.dtype.itemsize, mask & (places < extent)
        return pointers, mask

    def access(self, node, fields, *operands):
        kind, fill = node.name.partition("_")[0], fields["fill"]
        if "view" in node.name:
            *data, view = operands
            (pointers, mask), fill = self.tile_of(view, fields["index"]), _PADDINGS[view[0].padding]
        else:
            pointers, *data = operands
            mask = np.ones(pointers.shape, bool) if fields["mask"] is None else fields["mask"]
        dtype = data[0].dtype if data else _dtype(node.results[0].type)
        live, size = pointers[mask], dtype.itemsize
        mapped = self.memory.mapped[live[:, None] + np.arange(size)]
        assert (live >= 0).all() and not (live % size).any(), "a bad address"
        assert (mapped.any(1) if "cas" in node.name else mapped).all(), "an address outside every tensor"
        token = self.ordered(live, kind, fields["token"] or frozenset())
        words, at = self.memory.data[: len(self.memory.data) // size * size].view(dtype), live // size
        found = np.array(np.broadcast_to(77 if fill is None else fill, pointers.shape)).astype(dtype)
        if kind == "load":
            found[mask] = words[at]
        elif kind == "store":
            words[at] = data[0][mask]
        else:
            found[mask] = self.update(words, at, fields["mode"], *(each[mask] for each in data))
        return [token if isinstance(result.type, Token) else found for result in node.results]

    def ordered(self, addresses, kind, token):
        own = np.unique(addresses)
        for number, (other, other_kind) in enumerate(self.accesses):
            if number not in token and not kind == other_kind == "load" and len(own) and len(other):
                may_meet = own[0] <= other[-1] and other[0] <= own[-1]
                assert not (may_meet and len(np.intersect1d(own, other, True))), (
                    "no token orders two accesses"
                )
        self.accesses.append((own, kind))
        return token | {len(self.accesses) - 1}

    def update(self, words, at, mode, value, wanted=None):
        found, pending = np.empty_like(value), np.arange(len(at))
        while len(pending):
            firsts = np.unique(at[pending], return_index=True)[1]
            now, pending = pending[firsts], np.delete(pending, firsts)
            old = found[now] = words[at[now]]
            if mode is None:
                new = np.where(old == value[now], wanted[now], old)
            elif mode in _MODES:
                new = _FUNCTIONS[_MODES[mode]](old, value[now])
            elif mode == "xchg":
                new = value[now]
            else:
                sign = "unsigned" if mode[0] == "u" else "signed"
                new = _FUNCTIONS[f"{mode[-3:]}i"](_signed(old, sign), _signed(value[now], sign))
            words[at[now]] = new
        return found
