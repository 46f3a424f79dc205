"""Users' own variations on the GEMM take the same paths as the library's."""

import numpy as np

import tileexplore as te
from tests.passes.data import assert_same, names_in, notes_of, ops_of, poisoned, product, whole
from tests.passes.running import cases

T = 64


def tile_product(A, B, i, j):
    acc = te.zeros((T, T), te.float32)
    for k in range(te.cdiv(A.shape[1], 32)):
        acc = te.dot(te.load(A, (i * T, k * 32), (T, 32)), te.load(B, (k * 32, j * T), (32, T)), acc)
    return acc


def assert_fast(run, compiled):
    assert not compiled.lowering.fallbacks
    assert ("tile.roles" in names_in(compiled)) == (run.target == "sm_90")


def test_bias_and_activation(run):
    @te.kernel
    def linear(A, B, Bias, C):
        for i, j in te.grid(te.cdiv(C.shape[0], T), te.cdiv(C.shape[1], T)):
            y = tile_product(A, B, i, j) + te.load(Bias, (j * T,), (T,))[None, :]
            te.store(C, (i * T, j * T), te.maximum(y, 0))

    a, b, bias, c = whole(72, 40), whole(40, 136), whole(136), poisoned(72, 136, dtype=np.float16)
    compiled = run(linear, a, b, bias, c)
    assert_same(c, np.maximum(product(a, b) + bias, 0))
    assert_fast(run, compiled)
    assert ("tma.store" in names_in(compiled)) == (run.target == "sm_90")


def test_adding_to_the_output_in_place(run):
    @te.kernel
    def update(A, B, C, beta):
        for i, j in te.grid(te.cdiv(C.shape[0], T), te.cdiv(C.shape[1], T)):
            te.store(C, (i * T, j * T), tile_product(A, B, i, j) + beta * te.load(C, (i * T, j * T), (T, T)))

    a, b, c = whole(136, 40), whole(40, 136), whole(136, 136)
    expected = product(a, b) + 2 * c
    assert_fast(run, run(update, a, b, c, 2.0))
    assert_same(c, expected)


def test_batches_with_b_stored_transposed_and_the_result_too(run):
    @te.kernel
    def batched(A, B, C):
        for n, i, j in te.grid(C.shape[0], te.cdiv(C.shape[2], T), te.cdiv(C.shape[1], T)):
            acc = te.zeros((T, T), te.float32)
            for k in range(0, A.shape[2], 32):
                acc += te.load(A[n], (i * T, k), (T, 32)) @ te.load(B[n], (j * T, k), (T, 32)).T
            te.store(C[n], (j * T, i * T), acc.T)

    a, b, c = whole(3, 72, 40), whole(3, 80, 40), poisoned(3, 80, 72, dtype=np.float16)
    compiled = run(batched, a, b, c)
    assert_fast(run, compiled)
    assert not [op for op in ops_of(compiled) if op.name == "arith.add" and op.result.is_tile]
    assert_same(c, product(b, a.transpose(0, 2, 1)))


@cases("specialize", both=[False], sm_90=[True])
def test_two_accumulators_share_an_operand(run, specialize):
    @te.kernel
    def gated(A, B, G, C):
        for i, j in te.grid(te.cdiv(C.shape[0], T), te.cdiv(C.shape[1], T)):
            up, gate = te.zeros((T, T), te.float32), te.zeros((T, T), te.float32)
            for k in range(0, A.shape[1], 32):
                a = te.load(A, (i * T, k), (T, 32))
                up = te.dot(a, te.load(B, (k, j * T), (32, T)), up)
                gate = te.dot(a, te.load(G, (k, j * T), (32, T)), gate)
            te.store(C, (i * T, j * T), up * gate)

    a, b, g, c = whole(136, 168), whole(168, 136), whole(168, 136, seed=1), poisoned(136, 136)
    run(gated, a, b, g, c, specialize=specialize)
    assert_same(c, product(a, b) * product(a, g))


def test_split_k_counts_down_and_adds_atomically(run):
    @te.kernel
    def split(A, B, C):
        for part, i, j in te.grid(2, te.cdiv(C.shape[0], T), te.cdiv(C.shape[1], T)):
            acc = te.zeros((T, T), te.float32)
            for k in range(te.cdiv(A.shape[1], 32) - 1 - part, -1, -2):
                acc = te.dot(te.load(A, (i * T, k * 32), (T, 32)), te.load(B, (k * 32, j * T), (32, T)), acc)
            te.atomic_add(C, (i * T, j * T), acc)

    a, b, c = whole(72, 200), whole(200, 72), np.ones((72, 72), np.float32)
    assert_fast(run, run(split, a, b, c))
    assert_same(c, product(a, b) + 1)


def test_block_sparse_origins_are_read_from_a_table(run):
    @te.kernel
    def sparse(A, B, Blocks, C):
        for _ in te.grid(1):
            acc = te.zeros((T, T), te.float32)
            for n in range(Blocks.shape[0]):
                k = Blocks[n]
                if k >= 0:
                    acc = te.dot(te.load(A, (0, k * 32), (T, 32)), te.load(B, (k * 32, 0), (32, T)), acc)
            te.store(C, (0, 0), acc)

    a, b, c = whole(T, 128), whole(128, T), poisoned(T, T)
    compiled = run(sparse, a, b, np.array([3, -1, 0, 2**40, 3]), c)
    assert_same(c, product(a[:, :32], b[:32]) + 2 * product(a[:, 96:], b[96:]))
    assert any("not loaded ahead" in note for note in notes_of(compiled, "pipeline")) == (
        run.target == "sm_80"
    )


def test_operands_computed_in_registers(run):
    @te.kernel
    def scaled(A, B, C):
        for _ in te.grid(1):
            acc = te.zeros((T, T), te.float32)
            for k in range(0, A.shape[1], 32):
                a = te.load(A, (0, k), (T, 32)).astype(te.float16)
                acc = te.dot(a, te.load(B, (k, 0), (32, T)).astype(te.float16) * 2, acc)
            te.store(C, (0, 0), acc)

    a, b, c = whole(T, 96, dtype=np.float32), whole(96, T, dtype=np.int8, order="F"), poisoned(T, T)
    run(scaled, a, b, c)
    assert_same(c, 2 * product(a, b))


def test_a_fill_other_than_zero(run):
    @te.kernel
    def padded(A, B, C):
        for _ in te.grid(1):
            te.store(C, (0, 0), te.load(A, (0, 0), (T, 32), fill=1) @ te.load(B, (-8, 0), (32, T)))

    a, b, c = whole(T, 16), whole(24, T), poisoned(T, T)
    compiled = run(padded, a, b, c)
    assert_same(c, product(np.pad(a, ((0, 0), (0, 16)), constant_values=1), np.pad(b, ((8, 0), (0, 0)))))
    assert "fill only with 0" in notes_of(compiled, "slow-path")[0]


@cases("options", sm_80=[{"warps": 8}], sm_90=[{}, {"specialize": False, "stages": 2}])
def test_attention_keeps_its_scores_in_registers(run, options):
    @te.kernel
    def attend(Q, K, V, O):
        for i in te.grid(te.cdiv(Q.shape[0], 128)):
            q = te.load(Q, (i * 128, 0), (128, T))
            out, top = te.zeros((128, T), te.float32), te.full((128,), -np.inf, te.float32)
            total = te.zeros((128,), te.float32)
            for n in range(0, K.shape[0], T):
                s = te.dot(q, te.load(K, (n, 0), (T, T)).T) / 8
                s = te.where((n + te.arange(T))[None, :] < K.shape[0], s, -np.inf)
                new_top = te.maximum(top, te.max(s, axis=1))
                p, scale = te.exp(s - new_top[:, None]), te.exp(top - new_top)
                out = te.dot(p.astype(te.float16), te.load(V, (n, 0), (T, T)), out * scale[:, None])
                total, top = total * scale + te.sum(p, axis=1), new_top
            te.store(O, (i * 128, 0), out / total[:, None])

    q, k, v, o = whole(400, T), whole(200, T), whole(200, T, seed=1), poisoned(400, T, dtype=np.float16)
    compiled = run(attend, q, k, v, o, **options)
    weights = np.exp(product(q, k.T) / 8)
    np.testing.assert_allclose(o, product(weights / weights.sum(1, keepdims=True), v), atol=5e-3)
    assert not [op for op in ops_of(compiled) if op.attrs.get("role") == "operand"]


def test_integers(run):
    @te.kernel
    def exact(A, B, C):
        for _ in te.grid(1):
            te.store(C, (0, 0), te.load(A, (0, 0), (32, 48)) @ te.load(B, (0, 0), (48, 32)))

    a, b, c = (
        whole(30, 48, dtype=np.int8) * 40,
        whole(48, 32, dtype=np.int8) * 40,
        np.zeros((30, 32), np.int32),
    )
    run(exact, a, b, c)
    assert_same(c, product(a, b))


@te.kernel
def typed_gemm(A, B, C, *, precision="full", scaled=False):
    for i, j in te.grid(te.cdiv(C.shape[0], T), te.cdiv(C.shape[1], T)):
        acc = te.zeros((T, T), C.dtype)
        for k in range(0, A.shape[1], 64):
            a, b = te.load(A, (i * T, k), (T, 64)), te.load(B, (k, j * T), (64, T))
            if scaled:
                a, b = (a + a).astype(A.dtype), (b + b).astype(B.dtype)
            acc = te.dot(a, b, acc, precision=precision)
        te.store(C, (i * T, j * T), acc)


@cases(
    "dtype precision orders scaled",
    both=[
        ("int8", "full", "CF", False),
        ("float32", "tf32", "CF", False),
        ("float8_e4m3fn", "full", "FC", True),
    ],
    sm_80=[("uint8", "full", "FC", True), ("float8_e5m2", "fast", "FC", False)],
    sm_90=[
        ("int8", "full", "FC", False),
        ("uint8", "full", "CF", False),
        ("float8_e5m2", "fast", "CF", False),
        ("float32", "tf32", "FC", True),
    ],
    thorough=[
        ("int8", "full", "FC", True),
        ("uint8", "full", "FC", False),
        ("float8_e4m3fn", "full", "CF", False),
        ("float8_e4m3fn", "full", "FC", False),
        ("float8_e5m2", "fast", "FC", True),
        ("float32", "tf32", "FC", False),
    ],
)
def test_tensor_cores_take_8_and_32_bit_inputs(run, dtype, precision, orders, scaled):
    a, b = whole(80, 144, dtype=dtype, order=orders[0]), whole(144, 80, dtype=dtype, order=orders[1])
    c = np.zeros((80, 80), np.int32 if "int" in dtype else np.float32)
    compiled = run(typed_gemm, a, b, c, precision=precision, scaled=scaled)
    assert_same(c, product(a + a, b + b) if scaled else product(a, b))
    on_wgmma = run.target == "sm_90" and (orders == "CF" or scaled)
    assert ("wgmma.mma" if on_wgmma else "mma.sync") in names_in(compiled, "thread")


@cases("rows", sm_80=[16, 3], sm_90=[64])
def test_tf32_drops_13_bits_on_every_instruction(run, rows):
    @te.kernel
    def rough(A, B, C, *, M):
        for _ in te.grid(1):
            te.store(
                C, (0, 0), te.dot(te.load(A, (0, 0), (M, 8)), te.load(B, (0, 0), (8, 8)), precision="tf32")
            )

    a, b, c = (
        np.full((rows, 8), 1 + 2**-10 + 2**-11 + 2**-12, np.float32),
        np.ones((8, 8), np.float32).T,
        poisoned(rows, 8),
    )
    run(rough, a, b, c, M=rows)
    assert (c == 8 + 2**-7).all()


def test_float8_sums_keep_float32_precision(run):
    a, b, c = (
        np.full((T, 4096), 0.125, "float8_e4m3fn"),
        np.ones((T, 4096), "float8_e4m3fn").T,
        poisoned(T, T),
    )
    a[:, :64] = 448
    run(typed_gemm, a, b, c)
    assert_same(c, product(a, b))
