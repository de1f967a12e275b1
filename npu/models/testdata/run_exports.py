"""Check each FOLDER/NAME.onnx, and run it in onnxruntime from NAME.in.npz, if there is one, to NAME.out.npz.

usage: run_exports.py FOLDER [optimized]
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort


def run(path: Path, optimize: bool) -> None:
    onnx.checker.check_model(path, full_check=True)
    options = ort.SessionOptions()
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(path, options)
    inputs = dict(np.load(path.with_suffix(".in.npz"))) if session.get_inputs() else {}
    names = [output.name for output in session.get_outputs()]
    np.savez(
        path.with_suffix(".out.npz"),
        **dict(zip(names, session.run(names, inputs), strict=True)),
    )


if __name__ == "__main__":
    for model in sorted(Path(sys.argv[1]).glob("*.onnx")):
        print(model.name, flush=True)  # to show which one fails
        run(model, optimize=sys.argv[2:] == ["optimized"])
