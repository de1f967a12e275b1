"""Time whole launches from Python, and then, in a process of its own, Triton's interpreter on the same."""

import os
import subprocess
import sys
import time

import npulab
import torch
from triton import cdiv

sys.path.insert(0, "../../npu/triton/testdata")
import kernels as k


def launches(n):
    rows, wide = torch.randn(n, 1000), torch.randn(n * 1024)
    a, q = torch.randn(n, n).half(), torch.randn(8, n, 64).half()
    sizes = n, n, n, n, 1, n, 1, n, 1, 128, 128, 64, 8
    # fmt: off
    yield k.vector_add, (cdiv(len(wide), 4096),), wide, wide.clone(), wide.clone(), len(wide), 4096
    yield k.softmax, (48,), rows, rows.clone(), n, 1000, 1000, 1000, 1024
    yield k.matmul, (cdiv(n, 128) ** 2,), a, a.clone(), a.clone(), *sizes
    yield k.attention, (cdiv(n, 64), 8), q, q.clone(), q.clone(), q.clone(), 0.125, n, 1, 64, 64, 128
    ids = torch.randint(n, (8 * n,))
    yield k.embedding, (cdiv(8 * n, 16),), ids, rows, torch.zeros(8 * n, 1000), 8 * n, 1000, 16, 1024
    # fmt: on


interprets = "TRITON_INTERPRET" in os.environ
npulab.devices()
for n in 100, 2000:
    for kernel, grid, *args in launches(n):
        start = time.perf_counter()
        (kernel if interprets else npulab.triton(kernel, "ascend-a2"))[grid](*args)
        who = "interpreter" if interprets else "npulab"
        print(
            f"{who:12}{kernel.fn.__name__:11}n={n:<5}{time.perf_counter() - start:7.3f} s"
        )
if not interprets:
    sys.stdout.flush()
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    subprocess.run([sys.executable, __file__], env=environment, check=True)
