"""Right answers that are not a lesson's own. Each is code, or else a dict of changes to the solution."""

CK = "tile_distribution_encoding<sequence<>, tuple<sequence<8>, sequence<2, 4>>, tuple<sequence<1, 2>>, "
CK += "tuple<sequence<0, 0>>, sequence<2>, sequence<1>>"

OTHER_ANSWERS = {
    "01_first_kernel": [
        {"te.maximum(acc + bias, 0)": "te.where(acc > -bias, acc + bias[None, :], 0)"},
        {
            "BN=64": "BN=32",
            "te.float32)": "te.float32) + te.load(Bias, j * BN, BN)",
            "acc + bias": "acc",
        },
    ],
    "02_tiles": [
        {"te.load(W[k], j * BC, BC)": "te.load(W, (k, j * BC), (1, BC))"},
        {"range(W.shape[0])": "range(len(W) - 1, -1, -1)", "BT=32": "BT=16"},
    ],
    "03_reductions": [
        {"ROWS=4": "ROWS=8", "-math.inf": "-3e38"},
        {"te.where(te.arange(128) < X.shape[1], x, ": "te.load(X, (i * ROWS, 0), (ROWS, 128), fill="},
    ],
    "04_fusion": [
        {"te.load(E, i * 256, 256) - before": "te.load(X, i * 256, 256) ** 2 - before"},
        {
            "    for i in te.grid(te.cdiv(X.shape[0], 256)):\n        before": "        before",
            "te.load(E, i * 256, 256)": "x * x",
        },
    ],
    "05_mixed_precision": [
        "options = dict(warps=np.int64(1), BLOCK=512)",
        "options |= {'warps': 1, 'saturate': True}",
    ],
    "06_reading_the_ir": [
        'copy, lane_bytes, ring_bytes = "cp_async", 64 / 8, 12288',
        {"cp.async": "CP.ASYNC"},
    ],
    "07_bank_conflicts": [
        {"te.float": "np.float"},
        "pads = {each: max(1, 4 // each.itemsize) for each in (te.float16, te.float64)}",
    ],
    "08_register_pressure": [
        {
            "te.load(A,": "te.load(B ,",
            "te.load(B,": "te.load(A,",
            "(OutA, (": "(OutB , (",
            "(OutB, (": "(OutA, (",
        },
        {"        b = te.load": "    for i in te.grid(te.cdiv(A.shape[0], 4)):\n        b = te.load"},
    ],
    "09_barriers": [
        {"(2, 32, 32)": "(3, 32, 32)", "% 2": "% 3"},
        {
            "            te.wait()\n            te.barrier()\n": "",
            "        for k": "        te.wait()\n        te.barrier()\n        for k",
            "lower - upper)\n": "lower - upper)\n            te.wait()\n            te.barrier()\n",
        },
    ],
    "10_buffers": [{"-np.inf": "np.finfo(np.float32).min"}, {"-np.inf": "float('-inf')"}],
    "11_coordinates": [
        "step = (-2, 3)",
        "step = np.subtract([1, 4], [3, 1])",
        "step = L.MultiIndex.of([-2, 3])",
    ],
    "12_descriptors_and_transforms": [
        "transposed = L.transform_tensor_descriptor(pitched(6), keep[::-1], [[1], [0]], [[0], [1]])",
        "transposed = L.make_naive_tensor_descriptor([6, 4], [1, 6])",
        "transposed = L.from_cute('(6,4):(1,6)')",
    ],
    "13_views": [
        "diagonal = L.make_tensor_view(pixels, L.from_cute('4:5'))",
        "flat = L.make_naive_tensor_view_packed(pixels, [16])\n"
        "diagonal = L.transform_tensor_view(flat, [L.EmbedTransform([4], [5])], [[0]], [[0]])",
    ],
    "14_encodings": [
        f"mine = L.from_ck({CK!r})",
        "mine = L.from_cute('((8,2),4):((1,32),8)', (8, 8))",
        "mine = L.TileDistributionEncoding([], [[8], [2, 2, 2]], [[2], [1]], [[0], [0]], [2, 2], [1, 2])",
    ],
    "15_distributions": [
        "(warp, lane), _ = accumulator.calculate_owners([41, 22])[0]",
        "warp, lane = np.array([41 // 16, 41 % 8 * 4 + 22 % 8 // 2])",
    ],
    "16_tiles_in_registers": [
        {"row == column": "np.eye(8)[row, column]", "np.int32": "np.float32"},
        {"share.set_element(y, row == column)": "if row == column:\n            share.set_element(y, 1)"},
    ],
    "17_windows": [
        "origins = ((row, column) for row in (0, 8) for column in (0, 8))",
        "origins = np.array([[0, 0], [4, 0], [0, 6], [4, 6]])",
    ],
    "18_sweeps": ["unpacks = (1, 4)", "unpacks = np.array([1, 4])"],
    "19_rmsnorm": [
        "row_factors, column_factors = [64, 4, 1, 1], [1, 1, 64, 4]",
        "row_factors, column_factors = (4, 4, 4, 4), (2, 1, 16, 8)",
    ],
    "20_gemm": [
        {', "stages": 4': ""},
        {'"stages": 4': '"stages": 3'},
        {'"BK": 64, "stages": 4': '"BK": 32, "stages": 6'},
    ],
    "21_benchmarking_and_tuning": [
        {
            "te.zeros((ROWS, WIDTH), te.float32)": "te.zeros(ROWS, te.float32)",
            "te.abs(": "te.max(abs(",
            "(ROWS, WIDTH))))": "(ROWS, WIDTH))), axis=1))",
            "te.max(peak, axis=1)": "peak",
        },
        {
            "range(0, X.shape[1], WIDTH)": "range(te.cdiv(X.shape[1], WIDTH))",
            "(i * ROWS, j)": "(i * ROWS, j * WIDTH)",
        },
    ],
    "22_attention": [
        {"(key <= query) & (key < K.shape[0]), scores, -math.inf": "key > query, -1e30, scores"},
        {"min(K.shape[0], (i + 1) * BM)": "i * BM + 1", "BM=64, BN=64": "BM=32, BN=64"},
    ],
    "23_distributed": [
        {"dist.rank() + 1": "dist.rank() - 1"},
        {"    te.store(Y, 0, total)": "    dist.barrier()\n    te.store(Y, 0, total)", '">=", 1': '"==", 1'},
    ],
    "24_attention_backward": [
        {"range(j * BN, len(Q), BM)": "range(0, len(Q), BM)"},
        {"(key <= query) & (key < len(K)), scores, -math.inf": "query < key, -1e30, scores"},
    ],
    "25_gathers": [
        {"keys % PAGE": "keys - keys // PAGE * PAGE"},
        {
            "BN=64": "BN=16",
            "te.gather(Cache, (pages, slots, ": "te.load(Cache[Table[n // PAGE]], (0, 0), ",
            "te.arange(D)[None, :]))": "(BN, D))",
        },
    ],
    "26_your_triton_kernel": [
        {"rows[:, None]": "rows[None, :]", "WIDTH)[None, :]": "WIDTH)[:, None]", "tile, 1": "tile, 0"},
        {"tl.max(tile, 1)": "-tl.min(-tile, 1)"},
    ],
    "27_your_cuda_kernel": [
        {"  if (t == 0)": "  __syncthreads();\n  if (t == 0)", "half /= 2": "half >>= 1"},
        {
            "half > 0": "half >= 32",
            "  if (t == 0) sums[blockIdx.x] = partial[0];": """  if (t >= 32) return;
  float sum = partial[t];
  for (int far = 16; far > 0; far /= 2) sum += __shfl_down_sync(~0u, sum, far);
  if (t == 0) sums[blockIdx.x] = sum;""",
        },
    ],
    "29_targets": [
        {"target.shared_bytes_per_block > 200 * 1024": 'target.has("wgmma")'},
        {'"BN": 128, "BK": 64': '"BN": 128, "BK": 32'},
    ],
    "28_values": [
        {
            "-3e38": "-math.inf",
            "weights, rescale =": "safe = te.where(new_top < -3e38, 0, new_top); weights, rescale =",
            "- new_top)": "- safe)",
        },
        {"-3e38": "-math.inf", "scores, -math.inf)": "scores, -1e30)"},
    ],
    "30_verdicts_and_traces": ["tile = dict(BM=192, BN=192, stages=4)", {"}": ', "persistent": False}'}],
}
