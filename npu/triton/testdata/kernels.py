"""Triton kernels, written as their authors usually do."""

import triton
import triton.language as tl


@triton.jit
def vector_add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    tl.store(out + at, tl.load(x + at, mask=inside) + tl.load(y + at, mask=inside), mask=inside)


@triton.jit
def softmax(x, out, rows, cols, x_stride, out_stride, BLOCK: tl.constexpr):
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=2):
        col = tl.arange(0, BLOCK)
        values = tl.load(x + row * x_stride + col, mask=col < cols, other=-float("inf"))
        powers = tl.exp(values - tl.max(values, axis=0))
        tl.store(out + row * out_stride + col, powers / tl.sum(powers, axis=0), mask=col < cols)


@triton.jit
def layer_norm(x, out, gain, bias, means, scales, stride, cols, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    x += row * stride
    out += row * stride
    sums = tl.zeros([BLOCK], dtype=tl.float32)
    for first in range(0, cols, BLOCK):
        col = first + tl.arange(0, BLOCK)
        sums += tl.load(x + col, mask=col < cols, other=0.0).to(tl.float32)
    mean = tl.sum(sums, axis=0) / cols
    squares = tl.zeros([BLOCK], dtype=tl.float32)
    for first in range(0, cols, BLOCK):
        col = first + tl.arange(0, BLOCK)
        centred = tl.where(col < cols, tl.load(x + col, mask=col < cols, other=0.0).to(tl.float32) - mean, 0.0)
        squares += centred * centred
    scale = 1 / tl.sqrt(tl.sum(squares, axis=0) / cols + eps)
    tl.store(means + row, mean)
    tl.store(scales + row, scale)
    for first in range(0, cols, BLOCK):
        col = first + tl.arange(0, BLOCK)
        inside = col < cols
        normal = (tl.load(x + col, mask=inside, other=0.0).to(tl.float32) - mean) * scale
        tl.store(out + col, normal * tl.load(gain + col, mask=inside) + tl.load(bias + col, mask=inside), mask=inside)


@triton.jit
def matmul(a, b, c, M, N, K, a_row, a_col, b_row, b_col, c_row, c_col,
           BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr):  # fmt: skip
    """Programs go down a group of rows first, for a GPU's cache, and rows past the edge wrap round."""
    program = tl.program_id(0)
    in_group = GROUP * tl.cdiv(N, BN)
    top = program // in_group * GROUP
    height = min(tl.cdiv(M, BM) - top, GROUP)
    block_row = top + program % in_group % height
    block_col = program % in_group // height
    tl.assume(block_row >= 0)
    rows = block_row * BM + tl.arange(0, BM)
    cols = block_col * BN + tl.arange(0, BN)
    terms = tl.arange(0, BK)
    left = a + ((rows % M)[:, None] * a_row + terms[None, :] * a_col)
    right = b + (terms[:, None] * b_row + (cols % N)[None, :] * b_col)
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for p in range(tl.cdiv(K, BK)):
        a_tile = tl.load(left, mask=terms[None, :] < K - p * BK, other=0.0)
        b_tile = tl.load(right, mask=terms[:, None] < K - p * BK, other=0.0)
        acc = tl.dot(a_tile, b_tile, acc)
        left += BK * a_col
        right += BK * b_row
    inside = (rows[:, None] < M) & (cols[None, :] < N)
    tl.store(c + c_row * rows[:, None] + c_col * cols[None, :], acc.to(c.dtype.element_ty), mask=inside)


@triton.jit
def attention(q, k, v, out, scale, tokens, group, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """Causal flash attention on [heads, tokens, D], in which `group` heads share their keys."""
    block, head = tl.program_id(0), tl.program_id(1)
    rows = block * BM + tl.arange(0, BM)
    width = tl.arange(0, D)
    own = (head * tokens + rows[:, None]) * D + width[None, :]
    queries = tl.load(q + own, mask=rows[:, None] < tokens, other=0.0)
    most = tl.full([BM], -float("inf"), tl.float32)
    total = tl.zeros([BM], tl.float32)
    acc = tl.zeros([BM, D], tl.float32)
    for first in range(0, tl.minimum((block + 1) * BM, tokens), BN):
        cols = first + tl.arange(0, BN)
        shared = (head // group * tokens + cols[:, None]) * D + width[None, :]
        keys = tl.load(k + shared, mask=cols[:, None] < tokens, other=0.0)
        scores = tl.dot(queries, tl.trans(keys)) * scale
        scores = tl.where(cols[None, :] <= rows[:, None], scores, -float("inf"))
        higher = tl.maximum(most, tl.max(scores, 1))
        weights = tl.exp(scores - higher[:, None])
        fade = tl.exp(most - higher)
        total = total * fade + tl.sum(weights, 1)
        values = tl.load(v + shared, mask=cols[:, None] < tokens, other=0.0)
        acc = acc * fade[:, None] + tl.dot(weights.to(values.dtype), values)
        most = higher
    tl.store(out + own, (acc / total[:, None]).to(out.dtype.element_ty), mask=rows[:, None] < tokens)


@triton.jit
def embedding(ids, table, out, n, width, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    cols = tl.arange(0, BLOCK)
    picked = tl.load(ids + rows, mask=rows < n, other=0)
    inside = (rows[:, None] < n) & (cols[None, :] < width)
    vectors = tl.load(table + picked[:, None] * width + cols[None, :], mask=inside)
    tl.store(out + rows[:, None] * width + cols[None, :], vectors, mask=inside)
