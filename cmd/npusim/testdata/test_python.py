"""Tests of package npulab, which TestPython runs."""

import collections
import concurrent.futures
import gc
import inspect
import json
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import nbclient
import nbformat
import npulab
import numpy as np
import onnxruntime
import psutil
import pytest
from _npulab import PROGRAM
from npulab import _child

TUTORIALS = Path(os.environ["TUTORIALS"])
DIGITS = TUTORIALS / "data" / "digits.onnx"
DATA = dict(np.load(TUTORIALS / "data" / "digits.npz"))
IMAGES, LABELS = DATA["pixels"][:40] / np.float32(255), DATA["labels"][:40]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def npusim(line):
    args = ["npusim", *line.split()]
    return subprocess.run(args, executable=PROGRAM, capture_output=True, check=False)


def command_json(line):
    return json.loads(npusim(line + " --json").stdout)


def test_values_and_cycles_are_the_commands():
    np.savez("x.npz", image=IMAGES)
    npusim(f"compile --spec {DIGITS} --board xczu7ev --quant w8a8 --calib x.npz -o a")
    npusim("run --artifact a --input x.npz --out y.npz --profile p.json")
    quantized = npulab.quantize(npulab.load(DIGITS), "w8a8", calib={"image": IMAGES})
    program = npulab.compile(quantized, "xczu7ev")
    program.save("b")
    assert Path("a").read_bytes() == Path("b").read_bytes()
    for result in program.run({"image": IMAGES}), npulab.load_program("a").run("x.npz"):
        assert result.outputs["logits"].shape == (40, 10)
        assert (
            result.outputs["logits"].tobytes() == np.load("y.npz")["logits"].tobytes()
        )
        assert dict(result.profile) == json.loads(Path("p.json").read_text())


def test_reports_are_the_commands():
    model, spec = npulab.load(DIGITS), f"--spec {DIGITS}"
    got = npulab.profile(
        model, "systolic", quant="w4a8", set={"clock_mhz": 5}, why=True
    )
    flags = "--board systolic --quant w4a8 --set clock_mhz=5 --why"
    assert dict(got) == command_json(f"profile {spec} {flags}")
    got = npulab.sweep(
        model, "systolic", systolic=[8, 16], set={"clock_mhz": range(1, 3)}
    )
    assert os.listdir() == []
    flags = "--boards systolic --systolic 8,16 --set clock_mhz=1,2 --out out"
    assert dict(got) == command_json(f"sweep {spec} {flags}")
    got.save("ours.csv")
    assert Path("ours.csv").read_bytes() == Path("out/results.csv").read_bytes()
    got = npulab.quantize(
        model, "w4a8", method="clip,zero-points", layer_bits={"*": 8}
    ).report
    flags = "--quant w4a8 --method clip,zero-points --layer-bits *=8"
    assert dict(got) == command_json(f"quantize {spec} {flags}")
    rows = npulab.compare(model, quant="w8a8")["rows"]
    assert rows == command_json(f"profile {spec} --quant w8a8 --all-boards")
    assert len(rows) == len(npulab.devices())


def test_studies_of_a_language_model(tmp_path):
    tiny, small = (
        os.environ["LANGUAGE_MODEL"],
        {"quant": "w8a8", "prompt_tokens": 4, "new_tokens": 1},
    )
    got = npulab.llm(tiny, "systolic", why=True, **small)
    assert got.prefill_profile["latency_ms"] == got["prefill_ms"]
    assert got.decode_profile["why"] == got["decode"]["why"]
    batches = npulab.llm(tiny, "systolic", batch=[1, 2], **small)
    assert "image/png" in batches.plot()._repr_mimebundle_()
    swept = npulab.sweep_llm(tiny, ["systolic"], batch=[1, 2], out=tmp_path, **small)
    rates = [report["decode_tokens_per_s"] for report in batches["batches"]]
    assert np.allclose(
        [point["decode_tokens_per_s"] for point in swept["points"]], rates
    )


def test_language_models_are_the_commands():
    got = npulab.llm("zoo:llama2-7b", "pccx-v002", quant="w4a8", contexts=[16, 64])
    flags = "--board pccx-v002 --quant w4a8 --contexts 16,64"
    assert dict(got) == command_json(f"llm --spec zoo:llama2-7b {flags}")
    assert "image/png" in got.plot()._repr_mimebundle_()
    tiny = os.environ["LANGUAGE_MODEL"]
    got = npulab.llm(tiny, backend="cpu_ref", prompt="<b>", new_tokens=2)
    flags = "--backend cpu_ref --prompt <b> --new-tokens 2"
    assert dict(got) == command_json(f"llm --spec {tiny} {flags}")
    assert "&lt;b&gt;" in got._repr_mimebundle_()["text/html"]
    talk = npulab.llm(
        tiny, backend="cpu_ref", prompt=["<b>", "a, b"], chat=False, new_tokens=2
    )
    assert [turn["tokens"] for turn in talk["turns"]] == [got["tokens"], talk["tokens"]]


def test_arrays_in_any_form_match_onnxruntime():
    session = onnxruntime.InferenceSession(DIGITS)
    (want,) = session.run(None, {"image": IMAGES})
    model = npulab.load(DIGITS)
    assert model.inputs == {"image": npulab.Port("f32", (1, 1, 16, 16))}
    forms = [IMAGES, np.asfortranarray(IMAGES), IMAGES.astype(">f8"), IMAGES.tolist()]
    for form in [*forms, np.repeat(IMAGES, 2, 0)[::2], {"any": IMAGES}]:
        np.testing.assert_allclose(model.run(form)["logits"], want, atol=1e-4)
    assert model.run(IMAGES[:, None])["logits"].shape == (40, 1, 10)
    batched = npulab.load(DIGITS, shape={"image": IMAGES.shape}).run(IMAGES)["logits"]
    np.testing.assert_allclose(batched, want, atol=1e-4)
    batched += 1  # it is the caller's own


def test_a_torch_module_loads_as_in_eval_mode():
    torch = pytest.importorskip("torch")
    nn = torch.nn
    torch.manual_seed(1)
    module = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Dropout(0.5))
    module[2].eval()
    x = torch.randn(1, 1, 8, 8)
    model = npulab.load(module, x)
    assert [m.training for m in module] == [True, True, False]
    (got,) = model.run(x).values()
    np.testing.assert_allclose(got, module.eval()(x).detach(), atol=1e-5)
    with pytest.raises(TypeError, match="example_inputs"):
        npulab.load(module)


def test_a_torch_modules_ports_are_its_own():
    torch = pytest.importorskip("torch")

    class Difference(torch.nn.Module):
        def forward(self, Q, k):
            return {"sub": Q * 2 - k, "twice": Q * 2}

        def train(self, mode=True):
            self.merged = not mode

    module, x = Difference(), torch.zeros(1, 2)
    model = npulab.load(module, collections.UserDict(Q=x, k=x))
    assert not module.merged
    q = torch.full((1, 2), 5, dtype=torch.bfloat16, requires_grad=True)
    got = model.run({"Q": q, "k": [[1, 2]]})
    assert {k: a.tolist() for k, a in got.items()} == {
        "sub": [[9, 8]],
        "twice": [[10, 10]],
    }
    program = torch.export.export(module, (x, x.clone()))
    assert list(npulab.load(program).outputs) == ["sub", "twice"]


def test_a_metric_scores_and_ranks():
    model = npulab.load(DIGITS, shape={"image": (16, 1, 16, 16)})
    quantized = npulab.quantize(model, "w4a8")

    def margin(outputs):
        npulab.devices()  # a metric may make calls too
        return outputs["logits"][np.arange(40), LABELS].mean()

    score = npulab.accuracy(quantized, model, IMAGES, margin)
    want = margin(npulab.load(DIGITS).run(IMAGES))
    assert score["float_metric"] == pytest.approx(want, rel=1e-5)
    assert score["value"] == score["metric"] != score["float_metric"]
    swept = npulab.sweep(model, "systolic", margin, quant=["none", "w4a8"], data=IMAGES)
    scores = [point["accuracy"] for point in swept["points"]]
    assert scores == [score["float_metric"], score["metric"]]
    with pytest.raises(ZeroDivisionError):
        npulab.accuracy(quantized, model, IMAGES, lambda _: 1 / 0)
    with pytest.raises(npulab.Error, match="finite"):
        npulab.accuracy(quantized, model, IMAGES, lambda _: np.nan)


def test_errors_have_the_commands_message():
    with pytest.raises(npulab.Error) as caught:
        npulab.compile(DIGITS, "xc7z20")
    said = npusim(f"compile --spec {DIGITS} --board xc7z20 -o a").stderr.decode()
    assert said == f"npusim: {caught.value}\n"
    model = npulab.load(DIGITS)
    program = npulab.compile(model, "systolic")
    for words, work in {
        'did you mean "calib"': lambda: npulab.quantize(model, "w8a8", calibb=1),
        "must have shape": lambda: program.run(IMAGES[0]),
        'array "x"': lambda: program.run({"x": np.array(["text"])}),
        "give it to load": lambda: npulab.profile(model, "systolic", dtype="f16"),
        "takes one value": lambda: npulab.quantize(model, ["w8a8", "w4a8"]),
        "only as the model": lambda: npulab.compile(program, "systolic"),
        "name or file": lambda: npulab.llm(model, "systolic"),
        "user's turns": lambda: npulab.llm("x", prompt=[{"role": "user"}]),
        "not UTF-8": lambda: program.save(os.fsdecode(b"\xff.npu")),
        '"image" .* is missing': lambda: model.run({}),
        "has no board": lambda: model.run(IMAGES, backend="npu_sim"),
    }.items():
        with pytest.raises(npulab.Error, match=words):
            work()
    with pytest.raises(TypeError, match="save"):
        pickle.dumps(model)


def test_a_result_never_replaces_an_input():
    Path("net.onnx").write_bytes(DIGITS.read_bytes())
    quantized = npulab.quantize(npulab.load("net.onnx"), "w8a8")
    with pytest.raises(npulab.Error):
        quantized.save("net.onnx")
    assert Path("net.onnx").read_bytes() == DIGITS.read_bytes()
    for _ in range(2):  # as when a cell is run again
        quantized.save("q.onnx")
        npulab.sweep(npulab.load("q.onnx"), "systolic", out="out")


def test_the_child_follows_the_environment(monkeypatch, tmp_path):
    npulab.devices()
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(npulab.Error, match="HF_HUB_OFFLINE"):
        npulab.load("hf:some/model")


def test_help_lists_the_options():
    assert "min_sqnr" in inspect.signature(npulab.quantize).parameters
    assert "kv_cache: the TYPE of keys" in npulab.llm.__doc__


def test_an_interrupt_stops_the_work_and_keeps_results():
    program = npulab.compile(DIGITS, "systolic")
    want, child = program.run(IMAGES).outputs["logits"], _child.running()
    clocks = {"clock_mhz": range(100, 1000)}
    for delay in 0.001, 0.3:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(delay, os.kill, [os.getpid(), signal.SIGINT]).start()
            npulab.sweep("zoo:resnet50", "systolic", systolic=range(8, 64), set=clocks)
        # Calls take turns, so this would wait for the sweep's hours.
        assert np.array_equal(program.run(IMAGES).outputs["logits"], want)
    assert _child.running() is child


def test_a_result_is_released_with_its_object():
    model = npulab.load(DIGITS)
    stale = npulab.load(DIGITS)
    stale._handle.id = model._handle.id
    del model
    gc.collect()
    with pytest.raises(npulab.Error, match="no longer held"):
        stale.run(IMAGES)


def test_threads_get_their_own_answers():
    model = npulab.load(DIGITS)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        rows = list(pool.map(lambda x: model.run(x[None])["logits"][0], IMAGES))
    assert np.array_equal(rows, model.run(IMAGES)["logits"])


def top_class(i):
    return int(npulab.load(DIGITS).run(IMAGES[i][None])["logits"].argmax())


def test_forked_workers_have_children_of_their_own():
    model = npulab.load(DIGITS)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        got = pool.map(top_class, range(4))
    assert got == model.run(IMAGES[:4])["logits"].argmax(1).tolist()


def test_a_dead_child_is_replaced():
    model, process = npulab.load(DIGITS), _child.running().process
    with pytest.raises(npulab.Error, match="ended with status -9"):
        npulab.accuracy(model, model, IMAGES, lambda _: process.kill() or 0)
    with pytest.raises(npulab.Error, match="make it again"):
        model.run(IMAGES)
    assert npulab.load(DIGITS).run(IMAGES)["logits"].shape == (40, 10)


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
def test_no_child_is_left(ending):
    code = f"import os, npulab; print(npulab._child.running().process.pid, flush=True); {ending}"
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, check=False
    )
    assert done.stderr == b""
    with pytest.raises(psutil.NoSuchProcess):
        for _ in range(1000):
            if psutil.Process(int(done.stdout)).status() == psutil.STATUS_ZOMBIE:
                raise psutil.NoSuchProcess(0)
            time.sleep(0.02)


def shown(notebook):
    outputs = [o for cell in notebook.cells for o in cell.get("outputs", [])]
    return [o.get("text") or o.data["text/plain"] for o in outputs]


@pytest.mark.parametrize(
    "name, checks",
    [("12-from-python", "python_conclusions"), ("13-triton", "triton_conclusions")],
)
def test_the_tutorial_gives_its_stored_outputs(name, checks):
    path = TUTORIALS / f"{name}.ipynb"
    notebook = nbformat.read(path, 4)
    stored = shown(notebook)
    conclusions = (TUTORIALS / "testdata" / f"{checks}.py").read_text()
    notebook.cells.append(nbformat.v4.new_code_cell(conclusions))
    folder = {"metadata": {"path": TUTORIALS}}
    nbclient.NotebookClient(notebook, resources=folder, record_timing=False).execute()
    notebook.cells.pop()
    for cell in notebook.cells[1:]:  # without progress bars
        if "outputs" in cell:
            cell.outputs = [o for o in cell.outputs if o.get("name") != "stderr"]
    assert json.dumps(notebook).count('"image/png"') >= (
        3 if name == "12-from-python" else 2
    )
    if os.environ["UPDATE"] == "true":
        nbformat.write(notebook, path)
    else:
        assert shown(notebook) == stored, "run go test ./cmd/npusim -run Python -update"
