"""What calls give. Each stays in the child process, and is shown as in the Go kernel."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Unpack

from ._child import Frame, Handle, call
from ._options import RunOptions
from ._types import Arrays, Outputs, Path, takes


class Held:
    def __init__(self, handle: Handle, reply: Frame) -> None:
        self._handle = handle

    def __repr__(self) -> str:
        return str(call("text", of=self)[1].body)

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return dict(call("show", of=self)[1].body)

    def plot(self) -> "Plot":
        """Draw a model's graph, a program's memory map, or a report's own plot."""
        return Plot(*call("plot", of=self))

    def save(self, path: Path) -> None:
        """Write a model as .onnx or .xml, a program as an artifact, a plot as .png,
        .svg, .pdf or .html, a sweep as .csv, or any report as .json."""
        call("save", of=self, out=os.fspath(path))


class Plot(Held):
    """A picture, which a notebook shows."""


class Report(Held, Mapping[str, Any]):
    """Tables when shown, and a mapping with the keys of the command's --json."""

    @cached_property
    def _json(self) -> dict[str, Any]:
        return dict(call("json", of=self)[1].body)

    def __getitem__(self, key: str) -> Any:
        return self._json[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._json)

    def __len__(self) -> int:
        return len(self._json)


class Profile(Report):
    """A program's simulated cycles, traffic and energy."""

    def timeline(self) -> Plot:
        """Draw what each unit does, and when."""
        return Plot(*call("timeline", of=self))

    def roofline(self) -> Plot:
        """Draw each operator under the device's limits."""
        return Plot(*call("roofline", of=self))


class LlmReport(Report):
    """A language model's times. With why=True, the plot of a step's profile is of its stalls."""

    @cached_property
    def prefill_profile(self) -> Profile:
        """The profile of the prompt's last step."""
        return Profile(*call("prefill", of=self))

    @cached_property
    def decode_profile(self) -> Profile:
        """The profile of the last decode step."""
        return Profile(*call("decode", of=self))


@dataclass(frozen=True)
class Port:
    """An input or an output. Its dtype is npulab's name, such as f32."""

    dtype: str
    shape: tuple[int, ...]


class Runnable(Held):
    def __init__(self, handle: Handle, reply: Frame) -> None:
        super().__init__(handle, reply)
        self.inputs, self.outputs = (
            {p["name"]: Port(p["dtype"], tuple(p["shape"])) for p in reply.body[side]} for side in ("inputs", "outputs")
        )


class Model(Runnable):
    """A graph with its weights."""

    @takes(RunOptions)
    def run(self, inputs: Arrays, **options: Unpack[RunOptions]) -> Outputs:
        """Evaluate one sample, or a stack of them, on the reference back end cpu_ref."""
        return call("run", artifact=self, input=inputs, **options)[1].arrays

    @cached_property
    def report(self) -> Report:
        """What quantize found: each layer's bits and bytes, and any sensitivity."""
        return Report(*call("report", of=self))


@dataclass(frozen=True, eq=False)
class Result:
    """A run's outputs, and the profile of one sample. Overflows need allow_overflow."""

    outputs: Outputs
    overflows: list[dict[str, Any]]
    program: "Program" = field(repr=False)

    @property
    def profile(self) -> Profile:
        return self.program.profile


class Program(Runnable):
    """A model, compiled for a board."""

    @takes(RunOptions)
    def run(self, inputs: Arrays, **options: Unpack[RunOptions]) -> Result:
        """Simulate one sample, or a stack of them on all cores."""
        reply = call("run", artifact=self, input=inputs, **options)[1]
        return Result(reply.arrays, reply.body or [], self)

    @cached_property
    def profile(self) -> Profile:
        """The cost of one run. It needs no inputs."""
        return Profile(*call("time", of=self))

    @cached_property
    def tuning(self) -> Report:
        """The cycles of each candidate, if a Triton kernel had several."""
        return Report(*call("tuning", of=self))
