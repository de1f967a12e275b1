"""Quantize a neural network, compile it for an NPU and simulate it.

Each function is a job of the npusim command, and its options are that command's flags.
"""

import os
import tempfile
from collections.abc import Sequence
from typing import Any, Unpack

from . import _options as o
from ._child import Error, call
from ._results import LlmReport, Model, Plot, Port, Profile, Program, Report, Result
from ._torch import export
from ._triton import Launcher, triton_ir
from ._types import Arrays, Metric, Path, takes

__all__ = ["Error", "LlmReport", "Model", "Plot", "Port", "Profile", "Program", "Report", "Result", "accuracy"]
__all__ += ["compare", "compile", "devices", "llm", "load", "load_program", "profile", "quantize", "sweep", "sweep_llm"]
__all__ += ["triton", "triton_ir"]


@takes(o.LoadOptions)
def load(model: Any, example_inputs: Any = None, **options: Unpack[o.LoadOptions]) -> Model:
    """Load a file, hf:OWNER/NAME or zoo:NAME; or a torch module, as in eval mode.

    A module needs example_inputs: a tensor, a tuple of them, or a dict by keyword.
    """
    if isinstance(model, str | os.PathLike) and example_inputs is None:
        return Model(*call("load", spec=model, **options))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        return load(export(model, example_inputs, folder), **options)


def load_program(path: Path) -> Program:
    """Load an artifact that Program.save or npusim compile wrote."""
    return Program(*call("open", artifact=path))


@takes(o.QuantizeOptions)
def quantize(model: Model | Path, scheme: str, **options: Unpack[o.QuantizeOptions]) -> Model:
    """Quantize with w8a8, w4a8, w4a16, w8a16, fp8, mxfp8 or mxfp4."""
    return Model(*call("quantize", spec=model, quant=scheme, **options))


@takes(o.AccuracyOptions)
def accuracy(
    quantized: Model, original: Model, data: Arrays, metric: Metric | None = None, **options: Unpack[o.AccuracyOptions]
) -> Report:
    """Compare two forms of a model on data, which may have an array named labels.

    A metric gets each form's outputs, with a row for each sample. More is better.
    """
    return Report(*call("accuracy", quantized=quantized, original=original, data=data, metric=metric, **options))


@takes(o.CompileOptions)
def compile(model: Model | Path, board: Path | None = None, **options: Unpack[o.CompileOptions]) -> Program:
    """Compile for a board: one of devices(), or a YAML file."""
    return Program(*call("compile", spec=model, board=board, **options))


@takes(o.ProfileOptions)
def profile(model: Model | Path, board: Path, **options: Unpack[o.ProfileOptions]) -> Profile:
    """Time a model on a board. It needs no inputs, and need not fit."""
    return Profile(*call("profile", spec=model, board=board, **options))


@takes(o.ProfileOptions)
def compare(model: Model | Path, **options: Unpack[o.ProfileOptions]) -> Report:
    """Time a model on every built-in board. The key rows has a profile for each."""
    return Report(*call("profile", spec=model, all_boards=True, **options))


@takes(o.SweepOptions)
def sweep(
    model: Model | Path, boards: Path | Sequence[Path], metric: Metric | None = None, **options: Unpack[o.SweepOptions]
) -> Report:
    """Time a model on each combination of the lists. A metric is as for accuracy."""
    return Report(*call("sweep", spec=model, boards=boards, metric=metric, **options))


@takes(o.LlmOptions)
def llm(model: Path, board: Path | None = None, **options: Unpack[o.LlmOptions]) -> LlmReport:
    """Time a language model, or let it write or score text."""
    return LlmReport(*call("llm", spec=model, board=board, **options))


@takes(o.SweepLlmOptions)
def sweep_llm(model: Path, boards: Path | Sequence[Path], **options: Unpack[o.SweepLlmOptions]) -> Report:
    """Time a language model on each combination of the lists, in tokens/s and energy a token."""
    return Report(*call("sweep_llm", spec=model, boards=boards, **options))


@takes(o.PassOptions)
def triton(kernel: Any, board: Path, **options: Unpack[o.PassOptions]) -> Launcher:
    """Put a @triton.jit function on a board, to be launched as in Triton: triton(f, board)[grid](arguments).

    It stores into the arrays that it is given. A list for a tl.constexpr has values to try, and the fastest runs.
    """
    return Launcher(kernel, {"board": board, **options})


def devices() -> list[str]:
    """Name the built-in boards."""
    return list(call("devices")[1].body)
