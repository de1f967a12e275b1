"""A launch of each kernel, as its function, its grid and its arguments."""

import sys
from pathlib import Path

import numpy as np
from triton import cdiv

import features as f
import kernels as k
from save import save

rng = np.random.default_rng(20)


def normal(*shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def half(*shape):
    return normal(*shape, dtype=np.float16)


def ints(least, end, *shape, dtype=np.int32):
    return rng.integers(least, end, shape).astype(dtype)


def matmul(m, n, terms, bm, bn, bk):
    arrays = half(m, terms), half(terms, n), half(m, n)
    return k.matmul, [cdiv(m, bm) * cdiv(n, bn)], *arrays, m, n, terms, terms, 1, n, 1, n, 1, bm, bn, bk, 4


def attention(heads, group, tokens, bm, bn):
    own, shared = [half(heads, tokens, 64) for _ in "qo"], [half(heads // group, tokens, 64) for _ in "kv"]
    return k.attention, [cdiv(tokens, bm), heads], own[0], *shared, own[1], 0.125, tokens, group, 64, bm, bn


# fmt: off
CASES = {
    "vector_add": (k.vector_add, [10], normal(10_000), normal(10_000), normal(10_003), 10_000, 1024),
    "vector_add_spare_programs": (k.vector_add, [7], normal(300), normal(300), normal(300), 300, 64),
    "softmax": (k.softmax, [8], normal(37, 781), normal(37, 800), 37, 781, 781, 800, 1024),
    "layer_norm": (k.layer_norm, [19], half(19, 700), half(19, 700), half(700), half(700), normal(19), normal(19), 700, 700, 1e-5, 256),
    "matmul": matmul(333, 200, 130, 64, 64, 32),
    "matmul_small": matmul(20, 70, 9, 32, 32, 16),
    "attention": attention(4, 2, 200, 32, 64),
    "attention_even": attention(2, 1, 128, 64, 32),
    "embedding": (k.embedding, [7], ints(0, 500, 100, dtype=np.int64), half(500, 96), half(100, 96), 100, 96, 16, 128),
    "two_stage_attention": (f.two_stage_attention, [4, 6], *(half(6, 128, 32) / 2 for _ in "qkv"), normal(6, 128), half(6, 128, 32), 3, 128, 32, 32, 16),
    "window_sums": (f.window_sums, [7], normal(100), normal(112), 100, 32, 16),
    "counted_blocks": (f.counted_blocks, [5], normal(128), normal(5), 24, 32),
    "rope_in_place": (f.rope_in_place, [5, 2], normal(2, 6, 3, 32), normal(5, 16), normal(5, 16), 5, 3, 16, 4),
    "softmax_in_place": (f.softmax_in_place, [9], normal(9, 50), 50, 64),
    "early_return": (f.early_return, [12], normal(9, 16), normal(9, 16), 9, 16),
    "column_sums": (f.column_sums, [3, 2], normal(40, 50), normal(50), normal(1), 40, 50, 16, 32),
    "split_k": (f.split_k, [4], half(32, 100), half(100, 32), normal(32, 32), 100, 32),
    "extremes": (f.extremes, [2], normal(16, 20).round(), ints(0, 1, 16), normal(16), 20, 8, 32),
    "past_nan": (f.past_nan, [1], np.where(normal(16) > 0.5, np.float32("nan"), normal(16)), normal(16), 16),
    "scans": (f.scans, [1], *(normal(4, 25) / 2 for _ in range(4)), normal(4), 25, 4, 32),
    "flat_transpose": (f.flat_transpose, [3], normal(9, 13), normal(13, 9), 9, 13, 64),
    "stencil": (f.stencil, [3, 2], normal(21, 19), normal(21, 19), 21, 19, 8, 16),
    "paged_sums": (f.paged_sums, [3], normal(10, 8, 16), ints(0, 10, 3, 4), np.int32([32, 1, 13]), normal(3, 16), 4, 8, 16),
    "ragged_rows": (f.ragged_rows, [4], normal(40), np.int32([0, 16, 19, 19, 33]), normal(40), 16),
    "cross_entropy": (f.cross_entropy, [4], normal(4, 50), np.int64([3, -100, 49, 0]), normal(4), 50, 64),
    "unpack": (f.unpack, [1], ints(-128, 128, 32, dtype=np.int8), normal(64) > 0, normal(4), normal(64), 64),
    "batched": (f.batched, [1], half(3, 16, 16), half(3, 16, 16), normal(3, 16, 16), 3, 4, 16),
    "described": (f.described, [3, 2], normal(21, 24), normal(21, 24), 21, 24, 8, 16),
    "cache_write": (f.cache_write, [3], normal(8, 16), np.int64([5, -1, 2]), normal(2, 5, 16), 4, 16),
    "rounded_bounds": (f.rounded_bounds, [5], normal(200), normal(5, 16), 21, 12, 16),
    "dead_store": (f.dead_store, [1], normal(1), normal(1), normal(1), 0),
    "search": (f.search, [3], np.arange(0, 40, 2), np.int64([1, 8, 13]), ints(0, 1, 3), 20, 32),
    "halves_in_64_bits": (f.halves, [1], np.int64([5 << 32 | 1, 3, -1 << 32, 7 << 33 | 2]), normal(4), normal(4), 4),
    "wrapping_counter": (f.wrapping_counter, [2], ints(0, 1, 6)),
    "short_last_block": (f.short_last_block, [3], normal(9), np.int32([4, 0, 8]), normal(17), 9, 4),
    "persistent": (f.persistent, [4], normal(24, 24), normal(24, 24), 9, 3, 8),
    "assigned_in_loops": (f.assigned_in_loops, [5], normal(4, 16), normal(5, 5, 16), 16),
}
# fmt: on

save(CASES, Path(sys.argv[1]))
