"""The 59 kernels of cpm-kernels, launched as its Python wrappers launch them, each beside a NumPy reference."""

import numpy as np

from tests.emulate.sass.bench import (
    close,
    f16,
    f64,
    i8,
    i32,
    i64,
    same,
    u8,
)

BATCH, HIDDEN, LENGTH, WIDE, VOCABULARY = 2, 256, 40, 1280, 100  # WIDE rows need more than one block or pass
BUCKETS, DISTANCE, HEADS = 32, 128, 4
CUBE, ROWS = (BATCH, HIDDEN, LENGTH), (BATCH, WIDE)
TILES = {"grid": (BATCH, -(-LENGTH // 32)), "block": (32, 32)}
ALONG_ROWS = {"grid": (BATCH, -(-WIDE // 1024)), "block": 1024}
EACH_ROW = {"grid": BATCH, "block": 1024}
EACH_LINE = {"grid": (BATCH, HIDDEN), "block": LENGTH}
EPSILON = 1e-5

CASES = {}


def case(*names):
    def register(check):
        CASES.update(dict.fromkeys(names or [f"cu_{check.__name__}"], check))
        return check

    return register


def halves(run, *shapes):
    return [run.reals(shape, f16) for shape in shapes]


def positive(run, shape):
    return abs(run.reals(shape, f16)) + f16(0.5)


def empty(shape, kind=f16):
    return np.zeros(shape, kind)


def wide(*arrays):
    return [each.astype(f64) for each in arrays]


def longs(*numbers):
    return map(i64, numbers)


def near(actual, expected, floor=1e-4):
    """Within two steps of a half."""
    close(actual, expected, 2e-3, floor)


@case()
def arith_global_scale(run):
    (x,) = halves(run, WIDE)
    near(run(i64(WIDE), x, 0.37, empty(WIDE), grid=2, block=1024)[1], x.astype(f64) * 0.37)


@case("cu_arith_element_add", "cu_arith_element_mul", "cu_arith_batch_add_forward", "cu_arith_batch_mul")
def arith_rows(run):
    x, y = halves(run, ROWS, ROWS if "element" in run.kernel else WIDE)
    out = run(*longs(BATCH, WIDE // 2), x, y, empty(ROWS), grid=BATCH, block=WIDE // 2)[2]
    same(out, x + y if "add" in run.kernel else x * y)


@case()
def arith_batch_mul_add(run):
    x, alpha, beta = halves(run, ROWS, WIDE, WIDE)
    out = run(*longs(BATCH, WIDE // 2), x, alpha, beta, empty(ROWS), grid=BATCH, block=WIDE // 2)[3]
    same(out, x.astype(f64) * alpha + beta)


@case()
def arith_batch_add_backward(run):
    (x,) = halves(run, (LENGTH, HIDDEN))
    near(run(*longs(LENGTH, HIDDEN), x, empty(HIDDEN), grid=HIDDEN // 32, block=(32, 32))[1], x.sum(0, f64))


LINEWISE = {
    "mul_add": lambda x, alpha, beta: x * alpha + beta,
    "add": lambda x, beta: x + beta,
    "mul": lambda x, alpha: x * alpha,
    "div": lambda x, alpha: x / alpha,
    "sub_div": lambda x, alpha, beta: (x - beta) / alpha,
}


@case(*(f"cu_arith_ln_{name}" for name in LINEWISE))
def arith_ln(run):
    name = run.kernel.removeprefix("cu_arith_ln_")
    inputs = [*halves(run, CUBE), *(positive(run, (HIDDEN, 1)) for _ in name.split("_"))]
    out = run(*longs(BATCH, HIDDEN, LENGTH // 2), *inputs, empty(CUBE), grid=(BATCH, HIDDEN), block=32)[-1]
    near(out, LINEWISE[name](*wide(*inputs)), 4e-3 if name == "sub_div" else 1e-4)  # it rounds before it subtracts


@case("cu_arith_ln_mul_backward", "cu_arith_ln_add_backward")
def arith_ln_backward(run):
    shape = (BATCH, 12, 72)  # each line takes a block of 1,024 threads
    inputs = halves(run, *[shape] * (1 + ("mul" in run.kernel)))
    sizes = shape if "mul" in run.kernel else longs(*shape)
    out = run(*sizes, *inputs, empty(12), grid=12, block=(32, 32))[-1]
    near(out, np.prod(wide(*inputs), 0).sum((0, 2)), 0.01)


@case()
def embedding_forward(run):
    ids, weights = run.integers((BATCH, LENGTH), 0, VOCABULARY), run.reals((VOCABULARY, HIDDEN), f16)
    out = run(*CUBE, ids, weights, empty(CUBE), grid=(*TILES["grid"], HIDDEN // 32), block=(32, 32))[2]
    same(out, weights[ids].swapaxes(1, 2))


@case()
def embedding_step(run):
    ids, weights = run.integers(BATCH, 0, VOCABULARY), run.reals((VOCABULARY, WIDE), f16)
    same(run(*ROWS, ids, weights, empty(ROWS), **EACH_ROW)[2], weights[ids])


@case("cu_embedding_backward_stage1", "cu_embedding_backward_stage2")
def embedding_backward(run):
    batch, length = 3, 21
    ids, gradients = run.integers(batch * length, 0, 16), run.reals((batch * length, HIDDEN), f16)
    order = ids.argsort(kind="stable").astype(i32)
    outputs = empty((16, HIDDEN)), empty((batch, HIDDEN)), empty(batch, i32)
    first, second = (f"cu_embedding_backward_stage{number}" for number in (1, 2))
    *_, table, rest, places = run(
        batch, length, HIDDEN, gradients, order, ids[order], *outputs, kernel=first, grid=batch, block=1024
    )
    table = run(batch, HIDDEN, rest, places, table, kernel=second, block=1024)[2]
    near(table, [gradients[ids == word].sum(0, f64) for word in range(16)], 5e-3)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * x * (1 + 0.044715 * x * x)))


@case()
def gelu_forward(run):
    (x,) = halves(run, ROWS)
    near(run(*ROWS, x, empty(ROWS), **ALONG_ROWS)[1], gelu(x.astype(f64)))


@case()
def gelu_backward(run):
    gradient, x = halves(run, ROWS, ROWS)
    slope = (gelu(x.astype(f64) + 1e-6) - gelu(x.astype(f64) - 1e-6)) / 2e-6
    near(run(*ROWS, gradient, x, empty(ROWS), **ALONG_ROWS)[2], gradient * slope)


def scale_of(x, axis):
    return (abs(x).max(axis, keepdims=True).astype(f64) / 127).astype(f16)


def quantised(actual, exact):
    """Each is a nearest whole number, give or take the rounding of a half on the way."""
    assert abs(actual - exact).max() < 0.6


@case("cu_gemm_round", "cu_gemm_round_transpose")
def gemm_round(run):
    (x,) = halves(run, CUBE)
    scale = scale_of(x, 1 if "transpose" in run.kernel else 2)
    quantised(run(*CUBE, x, scale, empty(CUBE, i8), **EACH_LINE)[2], x.astype(f64) / scale)


@case()
def gemm_calc_scale(run):
    (x,) = halves(run, CUBE)
    near(run(*CUBE, x, empty((BATCH, HIDDEN, 1)), grid=(BATCH, HIDDEN), block=64)[1], scale_of(x, 2), 0)


@case()
def gemm_calc_scale_transpose(run):
    (x,) = halves(run, CUBE)
    near(run(*CUBE, x, empty((BATCH, 1, LENGTH)), **TILES)[1], scale_of(x, 1), 0)


@case()
def gemm_scale(run):
    x, by_row, by_column = run.integers(CUBE, -999, 999), *halves(run, (BATCH, HIDDEN, 1), (1, 1, LENGTH))
    near(run(*CUBE, x, by_row, by_column, empty(CUBE), False, True, **EACH_LINE)[3], x * by_row * by_column)


@case("cu_gemm_scale_x", "cu_gemm_scale_y")
def gemm_scale_one(run):
    x = run.integers(CUBE, -999, 999)
    (scale,) = halves(run, (BATCH, HIDDEN, 1) if run.kernel.endswith("x") else (BATCH, 1, LENGTH))
    near(run(*CUBE, x, scale, empty(CUBE), **EACH_LINE)[2], x * scale)


@case("cu_gemm_backward_round_scale", "cu_gemm_backward_scale_round")
def gemm_backward(run):
    by_row, by_column = (BATCH, HIDDEN, 1), (BATCH, 1, LENGTH)
    given, made, axis, geometry = by_row, by_column, 1, TILES
    if run.kernel.endswith("round_scale"):
        given, made, axis, geometry = by_column, by_row, 2, {"grid": (BATCH, HIDDEN), "block": 64}
    x, scale = run.reals(CUBE, f16), positive(run, given)
    _, _, out, found = run(*CUBE, x, scale, empty(CUBE, i8), empty(made), False, **geometry)
    product = x.astype(f64) * scale
    near(found, scale_of(product, axis), 0)
    quantised(out, product * 127 / abs(product).max(axis, keepdims=True))


@case()
def gemv_calc_scale(run):
    (x,) = halves(run, ROWS)
    near(run(*ROWS, x, empty((BATCH, 1)), **EACH_ROW)[1], scale_of(x, 1), 0)


@case()
def gemv_round(run):
    (x,) = halves(run, ROWS)
    quantised(run(*ROWS, x, scale_of(x, 1), empty(ROWS, i8), **ALONG_ROWS)[2], x.astype(f64) / scale_of(x, 1))


@case()
def gemv_broadcast_mat_int8(run):
    matrix, vectors = (run.integers((rows, HIDDEN), -127, 128, i8) for rows in (LENGTH, BATCH))
    by_row, by_vector = (run.reals(shape, f16, 0.02) for shape in (LENGTH, (BATCH, 1)))
    arguments = by_row, matrix, by_vector, vectors, empty((BATCH, LENGTH))
    out = run(BATCH, LENGTH, HIDDEN, *arguments, grid=(BATCH, LENGTH), block=HIDDEN // 4)[4]
    near(out, vectors.astype(f64) @ matrix.T * by_row * by_vector)


@case("cu_gemv_fp16", "cu_gemv_broadcast_mat_fp16")
def gemv_fp16(run):
    matrix, vectors = halves(run, (1 if "broadcast" in run.kernel else BATCH, LENGTH, HIDDEN), (BATCH, HIDDEN, 1))
    out = run(
        BATCH, LENGTH, HIDDEN, matrix, vectors, empty((BATCH, LENGTH, 1)), grid=(BATCH, LENGTH), block=HIDDEN // 2
    )[2]
    near(out, matrix.astype(f64) @ vectors, 0.03)  # the products are rounded to halves


@case()
def gemv_fp16_transpose(run):
    matrix, vectors = halves(run, CUBE, (BATCH, 1, HIDDEN))
    out = run(BATCH, LENGTH, HIDDEN, matrix, vectors, empty((BATCH, 1, LENGTH)), **TILES)[2]
    near(out, vectors.astype(f64) @ matrix, 0.03)


def normalised(x, centred):
    """The result, the mean, and the reciprocal of the deviation."""
    x = x.astype(f64)
    mean = x.mean(1, keepdims=True) * centred
    factor = (((x - mean) ** 2).mean(1, keepdims=True) + EPSILON) ** -0.5
    return (x - mean) * factor, mean, factor


@case(*(f"cu_layernorm_{name}" for name in ("forward", "inplace_forward", "step", "step_inplace")))
def layernorm(run):
    shape, geometry = (ROWS, EACH_ROW) if "step" in run.kernel else (CUBE, TILES)
    x = run.reals(shape, f16) + f16(0.5)
    buffers = [x] if "inplace" in run.kernel else [x, empty(shape)]
    for centred in (False, True):
        near(run(*shape, *buffers, EPSILON, centred, **geometry)[-1], normalised(x, centred)[0])


@case("cu_layernorm_forward_v", "cu_layernorm_forward_mv")
def layernorm_with_statistics(run):
    x, centred = run.reals(CUBE, f16) + f16(0.5), run.kernel.endswith("mv")
    _, out, *statistics = run(*CUBE, x, empty(CUBE), *[empty((BATCH, 1, LENGTH))] * (1 + centred), EPSILON, **TILES)
    result, mean, factor = normalised(x, centred)
    near(out, result)
    near(np.array(statistics), [mean, factor] if centred else [factor])


@case("cu_layernorm_backward_v", "cu_layernorm_backward_mv")
def layernorm_backward(run):
    (x, gradient), centred = halves(run, CUBE, CUBE), run.kernel.endswith("mv")
    y, mean, factor = normalised(x, centred)
    statistics = [each.astype(f16) for each in ([mean, factor] if centred else [factor])]
    g = gradient.astype(f64)
    expected = factor * (g - g.mean(1, keepdims=True) * centred - y * (g * y).mean(1, keepdims=True))
    near(run(*CUBE, x, gradient, *statistics, empty(CUBE), **TILES)[-1], expected, 2e-3)


def softmax(x):
    powers = np.exp(x.astype(f64))
    return powers / powers.sum(1, keepdims=True)


@case("cu_softmax_forward", "cu_softmax_inplace_forward", "cu_softmax_step_inplace")
def softmax_forward(run):
    shape, geometry = (ROWS, EACH_ROW) if "step" in run.kernel else (CUBE, TILES)
    (x,) = halves(run, shape)
    near(run(*shape, *([x] if "inplace" in run.kernel else [x, empty(shape)]), **geometry)[-1], softmax(x), 1e-7)


@case()
def softmax_backward(run):
    x, gradient = halves(run, CUBE, CUBE)
    y = softmax(x).astype(f16)
    expected = y * (gradient - (y.astype(f64) * gradient).sum(1, keepdims=True))
    near(run(*CUBE, y, gradient, empty(CUBE), **TILES)[2], expected, 1e-6)


@case()
def mask(run):
    x, kept = run.reals(CUBE, f16), run.integers((BATCH, 1, LENGTH), 0, 2, i8)
    same(run(*CUBE, x, kept, -np.inf, empty(CUBE), grid=BATCH, block=LENGTH)[2], np.where(kept, x, -np.inf))


@case()
def transpose(run):
    (x,) = halves(run, CUBE)
    out = run(*CUBE, x, empty((BATCH, LENGTH, HIDDEN)), grid=(BATCH, HIDDEN // 32, 2), block=(32, 32))[1]
    same(out, x.swapaxes(1, 2))


def bucket_of_distance(count):
    """T5's buckets: exact for near positions, logarithmic for far ones. Also whether a distance is on an edge."""
    distance, exact = np.arange(DISTANCE), count // 2
    far = exact + np.log(np.maximum(distance, 1) / exact) / np.log(DISTANCE / exact) * (count - exact)
    return np.where(distance < exact, distance, far.astype(i32)).astype(i32), np.isclose(far, far.round())


def buckets(keys, queries, both_ways):
    mapping = bucket_of_distance(BUCKETS // (1 + both_ways))[0]
    ahead = np.subtract.outer(keys, queries)
    distance = abs(ahead) if both_ways else np.maximum(-ahead, 0)
    return mapping, mapping[np.minimum(distance, DISTANCE - 1)] + (ahead > 0) * both_ways * BUCKETS // 2


@case()
def init_position_mapping(run):
    for both_ways in (False, True):
        (out,) = run(BUCKETS, DISTANCE, empty(DISTANCE, i32), both_ways, block=DISTANCE)
        expected, on_edge = bucket_of_distance(BUCKETS // (1 + both_ways))
        assert ((out == expected) | (on_edge & (out == expected - 1))).all()


@case()
def position_embedding_forward(run):
    (weights,) = halves(run, (HEADS, BUCKETS))
    for both_ways in (False, True):
        mapping, chosen = buckets(np.arange(LENGTH), np.arange(160), both_ways)
        arguments = mapping, weights, empty((HEADS, LENGTH, 160)), both_ways
        same(run(160, LENGTH, BUCKETS, DISTANCE, HEADS, *arguments, grid=LENGTH, block=160)[2], weights[:, chosen])


@case()
def position_embedding_step(run):
    (weights,) = halves(run, (HEADS, BUCKETS))
    for both_ways in (False, True):
        mapping, chosen = buckets(np.arange(HIDDEN), 150, both_ways)
        arguments = mapping, weights, empty((HEADS, HIDDEN)), both_ways
        same(run(150, HIDDEN, BUCKETS, DISTANCE, HEADS, *arguments, block=HIDDEN)[2], weights[:, chosen])


@case()
def position_embedding_backward(run):
    (gradients,) = halves(run, (HEADS, LENGTH, 36))
    mapping, chosen = buckets(np.arange(LENGTH), np.arange(36), True)
    arguments = mapping, gradients, empty((HEADS, BUCKETS)), True
    out = run(36, LENGTH, BUCKETS, DISTANCE, HEADS, *arguments, grid=BUCKETS, block=1024)[2]
    near(out.T, [gradients[:, chosen == bucket].sum(1, f64) for bucket in range(BUCKETS)])


@case("copy_data_to_kv")
def copy_data_to_kv(run):
    x, cache = halves(run, (BATCH, HIDDEN), (BATCH, LENGTH, HIDDEN))
    out = run(BATCH, LENGTH, HIDDEN, x, cache, 7, grid=BATCH, block=HIDDEN // 2)[1]
    cache[:, 7] = x
    same(out, cache)


@case()
def array_add(run):
    same(run(np.arange(8, dtype=i32), 3, 40, block=1)[0], [0, 1, 2, 43, 4, 5, 6, 7])


@case()
def adjustify_logits(run):
    (logits,), seen = halves(run, ROWS), run.integers(ROWS, 0, 3)
    near(
        run(*ROWS, logits, 0.7, 0.3, 0.2, seen, **ALONG_ROWS)[0],
        logits.astype(f64) / 0.7 - 0.3 * seen - 0.2 * (seen > 0),
    )


@case()
def copy_extend_buffer(run):
    old, new = halves(run, ROWS, (BATCH, 2 * WIDE))
    same(run(*ROWS, 2 * WIDE, old, new, **ALONG_ROWS)[1], np.hstack([old, new[:, WIDE:]]))


@case()
def has_nan_inf(run):
    (x,) = halves(run, WIDE)
    for value in (1, np.nan, np.inf, -np.inf):
        x[1100] = value
        same(run(WIDE, x, empty(1, u8), block=1024)[1], value != 1)


@case()
def copy_pos_hidden(run):
    (x,) = halves(run, CUBE)
    same(run(*CUBE, 9, x, empty((BATCH, HIDDEN)), grid=BATCH, block=HIDDEN)[1], x[:, :, 9])
