"""Runs each NAME.xml of a folder in OpenVINO, on NAME.in.npz, into NAME.out.npz."""

import sys
from pathlib import Path

# With no telemetry package, OpenVINO uses a stub that sends nothing.
sys.modules["openvino_telemetry"] = None

import numpy as np
import openvino as ov

core = ov.Core()
for path in sorted(Path(sys.argv[1]).glob("*.xml")):
    # A CPU that has BF16 would otherwise compute in it.
    model = core.compile_model(
        core.read_model(path), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    results = model(dict(np.load(path.with_suffix(".in.npz"))))
    np.savez(
        path.with_suffix(".out.npz"),
        **{name: y for port, y in results.items() for name in port.get_names()},
    )
