"""Kernels that each lean on one part of the reader."""

import triton
import triton.language as tl


@triton.jit
def attend(acc, total, most, queries, keys, values, rows, first, last, D: tl.constexpr, BN: tl.constexpr, MASK: tl.constexpr):  # fmt: skip
    keys += first * D
    values += first * D
    for start in range(first, last, BN):
        scores = tl.dot(queries, tl.load(keys))
        if MASK:
            scores += tl.where(rows[:, None] >= start + tl.arange(0, BN)[None, :], 0, -1.0e6)
        higher = tl.maximum(most, tl.max(scores, 1))
        weights = tl.math.exp2(scores - higher[:, None])
        fade = tl.math.exp2(most - higher)
        total = total * fade + tl.sum(weights, 1)
        acc = tl.dot(weights.to(tl.float16), tl.load(values), acc * fade[:, None])
        most = higher
        keys += BN * D
        values += BN * D
    return acc, total, most


@triton.jit
def two_stage_attention(q, k, v, logs, out, heads, tokens, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    block, pair = tl.program_id(0), tl.program_id(1)
    base = (pair // heads).to(tl.int64) * heads * tokens * D + (pair % heads).to(tl.int64) * tokens * D
    rows, cols, width = block * BM + tl.arange(0, BM), tl.arange(0, BN), tl.arange(0, D)
    own = base + rows[:, None] * D + width[None, :]
    keys, values = k + base + cols[None, :] * D + width[:, None], v + base + cols[:, None] * D + width[None, :]
    queries = tl.load(q + own)
    acc, total, most = tl.zeros([BM, D], tl.float32), tl.zeros([BM], tl.float32) + 1, tl.zeros([BM], tl.float32) - float("inf")  # fmt: skip
    acc, total, most = attend(acc, total, most, queries, keys, values, rows, 0, block * BM, D, BN, False)
    acc, total, most = attend(acc, total, most, queries, keys, values, rows, block * BM, (block + 1) * BM, D, BN, True)
    tl.store(logs + pair * tokens + rows, most + tl.math.log2(total))
    tl.store(out + own, (acc / total[:, None]).to(tl.float16))


@triton.jit
def window_sums(x, out, n, window, B: tl.constexpr):
    block = tl.program_id(0).to(tl.int64)
    total = tl.zeros([B], tl.float32)
    for first in range(tl.maximum(0, block * B - window), tl.minimum(n, block * B + B), B):
        at = first + tl.arange(0, B)
        total += tl.load(x + at, mask=at < n, other=0.5)
    tl.store(out + block * B + tl.arange(0, B), total)


@triton.jit
def counted_blocks(x, out, A: tl.constexpr, B: tl.constexpr):
    total = tl.zeros([B], tl.float32)
    for j in range(tl.cdiv((tl.program_id(0) + 1) * A, B)):
        total += tl.load(x + j * B + tl.arange(0, B))
    tl.store(out + tl.program_id(0), tl.sum(total))


@triton.jit
def rope_in_place(x, cos, sin, tokens, heads, HALF: tl.constexpr, H: tl.constexpr):
    token, batch = tl.program_id(0), tl.program_id(1)
    h, d = tl.arange(0, H)[:, None], tl.arange(0, HALF)[None, :]
    low = x + ((batch * (tokens + 1) + token) * heads + h) * 2 * HALF + d
    c, s = tl.load(cos + token * HALF + d), tl.load(sin + token * HALF + d)
    a, b = tl.load(low, mask=h < heads), tl.load(low + HALF, mask=h < heads)
    tl.store(low, a * c - b * s, mask=h < heads)
    tl.store(low + HALF, b * c + a * s, mask=h < heads)


@triton.jit
def softmax_in_place(x, cols, B: tl.constexpr):
    at = x + tl.program_id(0) * cols + tl.arange(0, B)
    row = tl.load(at, mask=tl.arange(0, B) < cols, other=-float("inf"))
    tl.store(at, tl.softmax(row, 0), mask=tl.arange(0, B) < cols)


@triton.jit
def early_return(x, out, rows, B: tl.constexpr):
    row = tl.program_id(0)
    if row >= rows:
        return
    values = tl.load(x + row * B + tl.arange(0, B))
    if tl.sum(values) > 0:
        values = -values
    elif row % 2 == 0:
        values *= 3
    tl.store(out + row * B + tl.arange(0, B), values)


@triton.jit
def column_sums(x, out, total, rows, cols, R: tl.constexpr, C: tl.constexpr):
    r, c = tl.program_id(0) * R + tl.arange(0, R), tl.program_id(1) * C + tl.arange(0, C)
    block = tl.load(x + r[:, None] * cols + c[None, :], mask=(r[:, None] < rows) & (c[None, :] < cols), other=0.0)
    tl.atomic_add(out + c, tl.sum(block * block, axis=0), mask=c < cols)
    tl.atomic_add(total, tl.sum(block))


@triton.jit
def split_k(a, b, c, K, B: tl.constexpr):
    i, p = tl.arange(0, B), tl.program_id(0) * B + tl.arange(0, B)
    left = tl.load(a + i[:, None] * K + p[None, :], mask=p[None, :] < K, other=0)
    right = tl.load(b + p[:, None] * B + i[None, :], mask=p[:, None] < K, other=0)
    tl.atomic_add(c + i[:, None] * B + i[None, :], tl.trans(tl.dot(left, right)))


@triton.jit
def extremes(x, places, values, cols, R: tl.constexpr, C: tl.constexpr):
    r, c = tl.program_id(0) * R + tl.arange(0, R), tl.arange(0, C)
    block = tl.load(x + r[:, None] * cols + c[None, :], mask=c[None, :] < cols, other=-9.0)
    most, at = tl.max(block, 1, return_indices=True)
    tl.store(places + r, at * 100 + tl.argmin(tl.abs(block), 1))
    tl.store(values + r, most)


@triton.jit
def past_nan(x, out, B: tl.constexpr):
    row = tl.load(x + tl.arange(0, B))
    tl.store(out + tl.arange(0, B), tl.where(row != row, tl.max(row), tl.min(row) + tl.argmax(row, 0)))  # noqa: PLR0124


@triton.jit
def chain(a1, b1, a2, b2):
    return a1 * a2, b1 * a2 + b2


@triton.jit
def merge(mean1, m1, n1, mean2, m2, n2):
    step, n = mean2 - mean1, n1 + n2
    return mean1 + step * n2 / n, m1 + m2 + step * step * n1 * n2 / n, n


@triton.jit
def scans(a, b, states, sums, spreads, n, R: tl.constexpr, B: tl.constexpr):
    at, inside = tl.arange(0, R)[:, None] * n + tl.arange(0, B)[None, :], tl.arange(0, B)[None, :] < n
    fades, inputs = tl.load(a + at, mask=inside, other=1.0), tl.load(b + at, mask=inside, other=0.0)
    _, h = tl.associative_scan((fades, inputs), 1, chain)
    tl.store(states + at, h, mask=inside)
    tl.store(sums + at, tl.cumsum(inputs, 0), mask=inside)
    _, spread, _ = tl.reduce((inputs, tl.zeros_like(inputs), tl.full(inputs.shape, 1, tl.float32)), 1, merge)
    tl.store(spreads + tl.arange(0, R), spread)


@triton.jit
def flat_transpose(x, out, rows, cols, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    inside = at < rows * cols
    tl.store(out + at % cols * rows + at // cols, tl.load(x + at, mask=inside), mask=inside)


@triton.jit
def stencil(x, out, rows, cols, R: tl.constexpr, C: tl.constexpr):
    r, c = (tl.program_id(0) * R + tl.arange(0, R))[:, None], (tl.program_id(1) * C + tl.arange(0, C))[None, :]
    total = tl.zeros([R, C], tl.float32)
    for dr in range(-1, 2):
        for dc in tl.static_range(-1, 2):
            inside = (r + dr >= 0) & (r + dr < rows) & (c + dc >= 0) & (c + dc < cols)
            total += tl.load(x + (r + dr) * cols + c + dc, mask=inside, other=0.25) * (dr * 3 + dc)
    tl.store(out + r * cols + c, total, mask=(r < rows) & (c < cols))


@triton.jit
def paged_sums(cache, table, lengths, out, pages, PAGE: tl.constexpr, D: tl.constexpr):
    sequence, slot, d = tl.program_id(0), tl.arange(0, PAGE), tl.arange(0, D)
    length, total = tl.load(lengths + sequence), tl.zeros([D], tl.float32)
    for j in range(pages):
        page = tl.load(table + sequence * pages + j)
        at = page * PAGE * D + slot[:, None] * D + d[None, :]
        total += tl.sum(tl.load(cache + at, mask=(j * PAGE + slot < length)[:, None], other=0.0), 0)
    tl.store(out + sequence * D + d, total)


@triton.jit
def ragged_rows(x, starts, out, B: tl.constexpr):
    start, end = tl.load(starts + tl.program_id(0)), tl.load(starts + tl.program_id(0) + 1)
    at = start + tl.arange(0, B)
    row = tl.load(x + at, mask=at < end, other=0.0)
    tl.store(out + at, row / tl.sum(row * row), mask=at < end)


@triton.jit
def cross_entropy(logits, labels, losses, classes, B: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    logits += row * classes
    label = tl.load(labels + row)
    values = tl.load(logits + tl.arange(0, B), mask=tl.arange(0, B) < classes, other=-float("inf"))
    top = tl.max(values)
    loss = 0.0
    if label != -100:
        loss = top + tl.log(tl.sum(tl.exp(values - top))) - tl.load(logits + label)
    tl.store(losses + row, loss)


@triton.jit
def unpack(packed, keep, scales, out, B: tl.constexpr):
    at = tl.arange(0, B)
    byte = tl.load(packed + at // 2).to(tl.int32)
    nibble = ((byte >> (at % 2 * 4)) & 15) << 28 >> 28
    value = nibble * tl.load(scales + at // 16) + (-byte >> 31) + (-byte >> 2)
    tl.store(out + B - 1 - at, tl.clamp(value, -40.0, 30.0), mask=tl.load(keep + at))


@triton.jit
def batched(a, b, c, n, H: tl.constexpr, B: tl.constexpr):
    h, i = tl.arange(0, H)[:, None, None], tl.arange(0, B)
    at = h * B * B + i[None, :, None] * B + i[None, None, :]
    products = tl.dot(
        tl.load(a + at, mask=h < n, other=0.0), tl.permute(tl.load(b + at, mask=h < n, other=0.0), (0, 2, 1))
    )
    tl.store(c + at, products + h, mask=h < n)


@triton.jit
def described(x, out, rows, cols, R: tl.constexpr, C: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [rows, cols], [cols, 1], [R, C])
    target = tl.make_tensor_descriptor(out, [rows, cols], [cols, 1], [R, C])
    corner = [tl.program_id(0) * R, tl.program_id(1) * C]
    target.store(corner, tl.sigmoid(source.load(corner)) * tl.rsqrt(2.0))


@triton.jit
def persistent(x, out, tiles, across, B: tl.constexpr):
    for tile in range(tl.program_id(0), tiles, tl.num_programs(0)):
        r, c = tile // across * B + tl.arange(0, B), tile % across * B + tl.arange(0, B)
        at = r[:, None] * across * B + c[None, :]
        tl.store(out + at, tl.load(x + at) + tile)


@triton.jit
def assigned_in_loops(x, out, B: tl.constexpr):
    at = tl.arange(0, B)
    total, twin, last = tl.load(x + at), tl.load(x + B + at), tl.load(x + 2 * B + at)
    before, fixed, row = total * 2, total * 3, twin * 4
    for i in range(tl.program_id(0)):
        last = tl.load(x + i * B + at)
        total, before = total + before + last, total
        twin, fixed = total, row
    out += tl.program_id(0) * 5 * B + at
    tl.store(out, total)
    tl.store(out + B, twin)
    tl.store(out + 2 * B, last)
    tl.store(out + 3 * B, before)
    tl.store(out + 4 * B, fixed)


@triton.jit
def cache_write(new, slots, cache, PAGE: tl.constexpr, D: tl.constexpr):
    token = tl.program_id(0).to(tl.int64)
    slot = tl.load(slots + token)
    at = (token * D + tl.arange(0, D)) % D
    row = tl.load(new + tl.where(slot < 0, slot + 8, slot) * D + at)
    if slot >= 0:
        tl.store(cache + slot // PAGE * (PAGE + 1) * D + slot % PAGE * D + at, row)


@triton.jit
def search(sorted_values, needles, places, n, B: tl.constexpr):
    values = tl.load(sorted_values + tl.arange(0, B), mask=tl.arange(0, B) < n, other=2**62)
    tl.store(places + tl.program_id(0), tl.sum((values < tl.load(needles + tl.program_id(0))).to(tl.int32)))


@triton.jit
def rounded_bounds(x, out, window, A: tl.constexpr, B: tl.constexpr):
    block, total = tl.program_id(0), tl.zeros([B], tl.float32)
    for first in range(tl.maximum(0, block * 2 * B - window) // B * B, (block + 1) * 2 * B, B):
        total += tl.load(x + first + tl.arange(0, B))
    for first in range(B, tl.cdiv((block + 1) * A, B) * B, B):
        total -= 3 * tl.load(x + first + tl.arange(0, B))
    tl.store(out + block * B + tl.arange(0, B), total)


@triton.jit
def dead_store(x, out, unused, n):
    tl.store(out, tl.load(x))
    tl.store(unused + tl.arange(0, 2), 1.0, mask=tl.arange(0, 2) < n)


@triton.jit
def halves(keys, table, out, B: tl.constexpr):
    key = tl.load(keys + tl.arange(0, B))
    high = (key - key.to(tl.int32).to(tl.int64)) >> 32
    tl.store(out + tl.arange(0, B), high.to(tl.float32) + tl.load(table + key.to(tl.int32)))


@triton.jit
def wrapping_counter(out):
    h = tl.program_id(0)
    for i in range(2):
        tl.store(out + 3 * tl.program_id(0) + i, h)
        h += 1 << 30
    tl.store(out + 3 * tl.program_id(0) + 2, h)


@triton.jit
def short_last_block(x, starts, out, n, B: tl.constexpr):
    block, at = tl.program_id(0), tl.arange(0, B)
    inside = block * B + at < n
    tl.store(out + block * 2 * B + at, tl.load(x + tl.load(starts + block) + at, mask=inside), mask=inside)
