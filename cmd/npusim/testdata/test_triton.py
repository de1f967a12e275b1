"""Tests of launching @triton.jit functions from Python and from the command, which TestPython runs."""

import json
import subprocess
from pathlib import Path

import npulab
import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from _npulab import PROGRAM
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def scale(x, out, by, rows, cols, row_step, col_step, bias=None, B: tl.constexpr = 16):
    r = (tl.program_id(0) * B + tl.arange(0, B))[:, None]
    c = tl.arange(0, 32)[None, :]
    inside = (r < rows) & (c < cols)
    y = tl.load(x + r * row_step + c * col_step, mask=inside) * by
    if bias is not None:
        y += tl.load(bias + c, mask=c < cols)
    tl.store(out + r * cols + c, y, mask=inside)


@triton.jit
def twice(x, out, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(out + at, tl.load(x + at) + 1)
    tl.store(out + at, tl.load(x + at) * 2)


def grid(meta):
    return (triton.cdiv(meta["rows"], meta["B"]),)


def on_a2(kernel):
    return npulab.triton(kernel, "ascend-a2")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_tensor_keeps_its_own_strides(dtype):
    x = torch.randn(30, 100).to(dtype)[3:23, 5::2].T
    out, bias = torch.zeros(48, 20, dtype=dtype), torch.ones(20, dtype=dtype)
    result = on_a2(scale)[grid](x, out, 2.0, 48, 20, *x.stride(), bias, num_warps=8)
    assert torch.equal(out, (x.float() * 2 + 1).to(dtype))
    assert list(result.outputs) == ["out"]
    assert np.array_equal(result.outputs["out"], out.float().numpy())
    lines = {line["line"].split(":")[0] for line in result.profile["why"]["lines"]}
    assert lines == {"test_triton.py"}


def test_arrays_that_overlap_are_one():
    x = np.arange(64, dtype=np.float32)
    on_a2(twice)[(4,)](x, x, 16)
    assert np.array_equal(x, (np.arange(64) + 1) * 2)
    with pytest.raises(npulab.Error, match=r"test_triton.py:\d+.*race|race.*\.py:\d+"):
        on_a2(twice)[(3,)](x[:48], x[8:56], 16)
    assert np.array_equal(x, (np.arange(64) + 1) * 2)


def test_the_fastest_config_runs():
    x, out = np.ones((4000, 32), np.float32), np.zeros((4000, 32), np.float32)
    configs = [triton.Config({"B": b}, num_warps=w) for b in (1, 64) for w in (2, 4)]
    tuned = triton.autotune(configs, key=["rows"])(scale)
    auto = on_a2(tuned)[grid](x, out, 3.0, 4000, 32, 32, 1)
    assert (out == 3).all()
    listed = on_a2(scale)[grid](x, out, 3.0, 4000, 32, 32, 1, B=[1, 64, 16384])
    ranked = listed.program.tuning["candidates"]
    assert [c["name"] for c in ranked] == ["scale B=64", "scale B=1", "scale B=16384"]
    assert auto.program.tuning["candidates"] == ranked[:2]
    assert ranked[0]["cycles"] == auto.profile["total_cycles"]
    assert "cycles" in ranked[1]


def test_what_is_no_kernel_is_named():
    with pytest.raises(TypeError, match="not a @triton.jit function"):
        on_a2(print)[(1,)]()
    with pytest.raises(TypeError, match="missing a required argument: 'B'"):
        on_a2(twice)[(1,)](np.zeros(4), np.zeros(4))


def test_the_command_reads_what_triton_compile_writes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    types = {"x": "*fp32", "out": "*fp32", "B": "constexpr"}
    divisible = {(0,): [["tt.divisibility", 16]]}
    source = ASTSource(twice, types, {"B": 8}, divisible)
    text = triton.compile(source, target=GPUTarget("cuda", 80, 32)).asm["ttir"]
    Path("k.ttir").write_text(text)
    x = np.arange(20, dtype=np.float32).reshape(4, 5)
    np.savez("args.npz", x=x, out=-x)
    line = "triton k.ttir --grid 2 --args args.npz --board systolic --out y.npz --profile p.json"
    subprocess.run(["npusim", *line.split()], executable=PROGRAM, check=True)
    got = dict(np.load("y.npz"))
    assert list(got) == ["out"]
    assert np.array_equal(got["out"], np.where(x < 16, 2 * x, -x))
    assert json.loads(Path("p.json").read_text())["why"]["lines"]


@triton.jit
def total(x, out, unused, sizes, B: tl.constexpr):
    at = tl.arange(0, B)
    tl.atomic_add(out, tl.sum(tl.load(x + at * sizes[1], mask=at < sizes[0], other=0)))


def test_an_autotuner_prunes_and_has_its_hook():
    configs = [
        triton.Config({"B": b}, pre_hook=lambda args: args["out"].zero_())
        for b in (2, 64, 256)
    ]

    def fitting(configs, args, **_):
        return [c for c in configs if c.kwargs["B"] >= args["sizes"][0]]

    tuned = triton.autotune(configs, [], {"early_config_prune": fitting})(total)
    out = torch.ones(1)
    on_a2(tuned)[(1,)](torch.ones(100), out, torch.empty(0), (50, 2))
    assert out.item() == 50


@triton.jit
def mark(scales, step, num_stages: tl.constexpr, debug: tl.constexpr = False):
    tl.store(scales + tl.program_id(0) * step, num_stages + 10.0 * debug)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float8_e5m2])
def test_the_gaps_of_a_view_keep_their_bits(dtype):
    blocks = torch.arange(256 * 36).remainder(251).to(torch.uint8).view(256, 36)
    blocks[:, 5::2] = 0xFF  # NaN in each type
    before, scales = blocks.clone(), blocks.view(dtype)[:, 0]
    on_a2(mark)[(256,)](scales, scales.stride(0), num_stages=2, debug=True)
    assert (scales.float() == 12).all()
    assert torch.equal(blocks[:, 2:], before[:, 2:])


def test_a_config_sets_a_parameter_named_as_an_option_and_resets():
    configs = [triton.Config({}, num_stages=3), triton.Config({}, num_stages=3)]
    scales = torch.ones(4)
    on_a2(triton.autotune(configs, [], reset_to_zero=["scales"])(mark))[(2,)](scales, 2)
    assert scales.tolist() == [3, 0, 3, 0]


def test_overlapping_arrays_need_one_type():
    x = np.zeros(16, np.uint8)
    with pytest.raises(TypeError, match="has another type"):
        on_a2(twice)[(1,)](x, x.view(bool), 16)
