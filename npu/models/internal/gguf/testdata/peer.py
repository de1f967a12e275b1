"""Writes a GGUF file of every supported type, and the gguf package's values for it."""

import ctypes
import shutil
import sys
from pathlib import Path

import gguf
import numpy as np


def dequantize_q8_k(packed):
    """The gguf package lacks it, so ggml itself is asked."""
    library = Path(shutil.which("llama-quantize")).parents[1] / "lib/libggml-base.so"
    values = np.empty(packed.size // 292 * 256, "f")
    pointers = [ctypes.c_void_p(x.ctypes.data) for x in (packed, values)]
    ctypes.CDLL(library).dequantize_row_q8_K(*pointers, ctypes.c_int64(values.size))
    return values


random = np.random.default_rng(1)
w = gguf.GGUFWriter(f"{sys.argv[1]}/all.gguf", "llama")
w.add_custom_alignment(64)
for kind in [
    "uint8",
    "int8",
    "uint16",
    "int16",
    "uint32",
    "int32",
    "uint64",
    "int64",
    "float32",
    "float64",
]:
    getattr(w, f"add_{kind}")(kind, 100 if kind.startswith("u") else -100)
w.add_bool("bool", True)
w.add_array("strings", ["é", "b c"])
w.add_array("numbers", [1.5, -2.0])

expected = {}
for name in [
    "F32",
    "F16",
    "BF16",
    "Q4_0",
    "Q4_1",
    "Q5_0",
    "Q5_1",
    "Q8_0",
    "Q4_K",
    "Q5_K",
    "Q6_K",
    "Q2_K",
    "Q3_K",
    "Q8_K",
    "IQ4_NL",
    "IQ4_XS",
    "MXFP4",
]:
    kind = gguf.GGMLQuantizationType[name]
    # Random bytes reach every bit of a block, which quantized values would not.
    shape = gguf.quant_shape_to_byte_shape((2, 9, 512), kind)
    packed = random.integers(0, 256, shape, np.uint8)
    if name == "MXFP4":  # The scale 255 is NaN to the OCP, and a number to ggml.
        packed[packed == 255] = 0
    w.add_tensor(name, packed, raw_dtype=kind)
    with np.errstate(all="ignore"):
        if name == "Q8_K":
            expected[name] = dequantize_q8_k(packed)
        else:
            expected[name] = gguf.dequantize(packed, kind)
w.write_header_to_file()
w.write_kv_data_to_file()
w.write_tensors_to_file()
w.close()
for name, values in expected.items():
    values.astype("<f4").tofile(f"{sys.argv[1]}/{name}")
