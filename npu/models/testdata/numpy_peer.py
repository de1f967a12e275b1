"""Checks the arrays that peer_test.go wrote to a folder, and saves them there again in each of NumPy's ways."""

import io
import os
import sys
from pathlib import Path

import numpy as np

os.chdir(sys.argv[1])
TYPES = {"bf16": "float32", "i4": "int8", "bool": "bool"}
KINDS = {"f": "float", "i": "int", "u": "uint"}


def sample(dtype, shape):
    return (
        (np.arange(np.prod(shape, dtype=int)) * 5 % 13 - 6).astype(dtype).reshape(shape)
    )


def expected(name):
    if name.startswith("/"):
        return sample("float32", [2])
    dtype, sizes = name.split()
    shape = [int(n) for n in sizes.strip("[]").split("x") if n]
    return sample(TYPES.get(dtype) or KINDS[dtype[0]] + dtype[1:], shape)


ours = dict(np.load("ours.npz"))
arrays = {name: expected(name) for name in ours}
for name, array in ours.items():
    np.testing.assert_array_equal(array, arrays[name], name, strict=True)

cube, theirs = sample("float32", [2, 3, 4]), io.BytesIO()
np.save(theirs, cube)
assert Path("ours.NPY").read_bytes() == theirs.getvalue()

np.savez("plain.npz", **arrays)
np.savez_compressed("compressed.npz", **arrays)
np.savez("fortran.npz", **{k: a.copy("F") for k, a in arrays.items()})
np.savez(
    "big-endian.npz",
    **{k: a.astype(a.dtype.newbyteorder(">")) for k, a in arrays.items()},
)
for version in (1, 2, 3):
    with open(f"v{version}.npy", "wb") as f:
        np.lib.format.write_array(f, cube, (version, 0))
np.savez("pickled.npz", x=np.array([{}, None]))
np.save("structured.npy", np.zeros(2, [("a", "f4"), ("b", "i4")]))
np.save("complex.npy", cube.astype("complex64"))
