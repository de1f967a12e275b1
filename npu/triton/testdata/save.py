"""Write each case's TTIR, or under TRITON_INTERPRET its arguments and what the interpreter makes of them."""

import inspect
import json
import os

import numpy as np
import torch
from npulab import triton_ir


def save(cases, folder):
    for name, (kernel, grid, *args) in cases.items():
        if not os.environ.get("TRITON_INTERPRET"):
            (folder / f"{name}.ttir").write_text(triton_ir(kernel, *args))
            continue
        given = dict(zip(inspect.signature(kernel.fn).parameters, args, strict=True))
        np.savez(folder / f"{name}.args.npz", **given)
        kernel[tuple(grid)](*(torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in args))
        np.savez(folder / f"{name}.want.npz", **{key: a for key, a in given.items() if isinstance(a, np.ndarray)})
    (folder / "grids.json").write_text(json.dumps({name: case[1] for name, case in cases.items()}))
