"""Times NumPy and ml_dtypes on FOLDER/in.npz. It prints the seconds, and writes out.npz.

usage: minifloats.py FOLDER
"""

import json
import os
import sys
import time
import timeit
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import ml_dtypes
import numpy as np


def microscale(x, dtype):
    blocks, top = x.reshape(len(x), -1, 32), float(ml_dtypes.finfo(dtype).max)
    exponents = np.frexp(np.abs(blocks).max(-1, keepdims=True))[1] - np.frexp(top)[1]
    scales = np.ldexp(np.float32(1), exponents)
    return np.clip(blocks / scales, -top, top).astype(dtype), scales


def values(elements, scales):
    return (elements.astype(np.float32) * scales).reshape(len(elements), -1)


def jobs(x, w, dtype):
    narrow, weights = x.astype(dtype), values(*microscale(w, dtype)).T.copy()
    return {
        "narrow": lambda: x.astype(dtype),
        "widen": lambda: narrow.astype(np.float32),
        "microscale": lambda: microscale(x, dtype)[0].reshape(x.shape),
        "product": lambda: values(*microscale(x, dtype)) @ weights,
    }


folder = Path(sys.argv[1])
given, seconds, out = np.load(folder / "in.npz"), {}, {}
for name, dtype in ("e4m3", ml_dtypes.float8_e4m3fn), ("e2m1", ml_dtypes.float4_e2m1fn):
    for job, run in jobs(given["x"], given["w"], dtype).items():
        out[f"{job}-{name}"] = run().astype(np.float32)
        times = timeit.repeat(run, timer=time.process_time, repeat=10, number=1)
        seconds[f"{job}-{name}"] = min(times)
np.savez(folder / "out.npz", **out)
json.dump(seconds, sys.stdout)
