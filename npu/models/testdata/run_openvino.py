"""Runs each NAME.xml of a folder in OpenVINO, on NAME.in.npz, into NAME.out.npz or NAME.error."""

import sys
from pathlib import Path

# With no telemetry package, OpenVINO uses a stub that sends nothing.
sys.modules["openvino_telemetry"] = None

import numpy as np
import openvino as ov

# NumPy lacks these types, so arrays hold them widened.
WIDENED = [(ov.Type.bf16, ov.Type.f32), (ov.Type.i4, ov.Type.i8)]


def run(path):
    steps = ov.preprocess.PrePostProcessor(model := core.read_model(path))
    for narrow, wide in WIDENED:
        for ports, step in [(model.inputs, steps.input), (model.outputs, steps.output)]:
            for i, port in enumerate(ports):
                if port.get_element_type() == narrow:
                    step(i).tensor().set_element_type(wide)
    # A CPU that has BF16 would otherwise compute in it.
    compiled = core.compile_model(
        steps.build(), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    results = compiled(dict(np.load(path.with_suffix(".in.npz"))))
    return {name: y for port, y in results.items() for name in port.get_names()}


core = ov.Core()
for path in sorted(Path(sys.argv[1]).glob("*.xml")):
    try:
        np.savez(path.with_suffix(".out.npz"), **run(path))
    except RuntimeError as error:
        path.with_suffix(".error").write_text(str(error))
