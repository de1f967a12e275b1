"""Checks each FOLDER/NAME.onnx, and runs it in ONNX's reference from in.npz to NAME.npz.

usage: run_reference.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

folder = Path(sys.argv[1])
for path in sorted(folder.glob("*.onnx")):
    print(path.name, flush=True)  # to show which one fails
    onnx.checker.check_model(path, full_check=True)
    evaluator = ReferenceEvaluator(str(path))
    outputs = evaluator.run(None, dict(np.load(folder / "in.npz")))
    np.savez(
        path.with_suffix(".npz"),
        **{
            name: y.astype(np.float32)
            for name, y in zip(evaluator.output_names, outputs, strict=True)
        },
    )
