"""From a graph to values, cycles, a timeline and a roofline, under jupyter execute."""

import base64
import json
import os
import struct
from pathlib import Path

from conftest import run_notebook
from nbformat.v4 import new_code_cell

ON_A_MODEL = """g := must(models.Load(folder + "/model.onnx"))
feed := must(models.ReadArrays(folder + "/input.npz"))
want := must(ref.Run(g, feed))
q := must(quant.Quantize(g, quant.W4A8))
p := must(compiler.Compile(q, must(devices.Get("pccx-v002"))))
r := must(sim.Run(p, feed))
var name string
for name = range want {}
ref.Compare(r.Outputs[name], want[name])
viz.Timeline(r.Profile)
viz.Roofline(r.Profile)"""


def check(folder, code, output):
    cosine = f"ref.Compare(r.Outputs[{output}], want[{output}]).Cosine"
    command = ["jupyter", "execute", "in.ipynb", "--output=out"]
    job, closeness = run_notebook(
        folder, command, new_code_cell(code), new_code_cell(cosine)
    ).cells
    # A slow machine shows progress bars too, which are only text.
    table, timeline, roofline = [o.data for o in job.outputs if len(o.data) > 1]
    assert "<table" in table["text/html"]
    for plot, kind in (timeline, "timeline"), (roofline, "roofline"):
        assert kind in plot["text/plain"]
        magic, width, height = struct.unpack_from(
            ">8s8xII", base64.b64decode(plot["image/png"])
        )
        assert magic == b"\x89PNG\r\n\x1a\n" and width > 500 and height > 150
    assert float(closeness.outputs[0].data["text/plain"]) > 0.9


def test_built_in_a_cell(tmp_path):
    check(tmp_path, Path(__file__).with_name("main_job.txt").read_text(), '"y"')


def test_loaded_from_onnx(tmp_path):
    check(
        tmp_path,
        f"folder := {json.dumps(os.environ['NPULAB_MODEL'])}\n{ON_A_MODEL}",
        "name",
    )
