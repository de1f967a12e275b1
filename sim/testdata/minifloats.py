"""Casts the arrays of FOLDER/in.npz with ml_dtypes, and puts them in MX blocks with gfloat.

usage: minifloats.py FOLDER
"""

import sys
import warnings
from pathlib import Path

import gfloat
import ml_dtypes
import numpy as np
from gfloat import formats

TYPES = {
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e8m0": ml_dtypes.float8_e8m0fnu,
}
BLOCKS = {
    "e4m3": formats.format_info_mxfp8_e4m3,
    "e5m2": formats.format_info_mxfp8_e5m2,
    "e2m1": formats.format_info_mxfp4_e2m1,
}

warnings.simplefilter("ignore")
folder = Path(sys.argv[1])
given, out = np.load(folder / "in.npz"), {}
every_bf16 = np.arange(1 << 16, dtype=np.uint16).view(ml_dtypes.bfloat16)
for name, dtype in TYPES.items():
    out[f"bf16 {name}"] = every_bf16.astype(dtype).view(np.uint8)
    out[f"f32 {name}"] = given["f32"].astype(dtype).view(np.uint8)
    codes = np.arange(1 << ml_dtypes.finfo(dtype).bits, dtype=np.uint8)
    out[f"values {name}"] = codes.view(dtype).astype(np.float32)
for name, block in BLOCKS.items():
    rows = given["blocks"].astype(np.float64)
    scale = gfloat.compute_scale_amax
    out[f"scales {name}"] = np.array([scale(block.etype.emax, row) for row in rows])
    out[f"blocks {name}"] = np.array(
        [gfloat.quantize_block(block, row, scale) for row in rows]
    )
np.savez(folder / "out.npz", **out)
