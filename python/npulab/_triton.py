"""Launches of @triton.jit functions. Triton's own front end writes their IR, and needs no GPU for that."""

import importlib
import itertools
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ._child import as_array, call
from ._results import Program, Result


def triton_ir(kernel: Any, *args: Any, **keywords: Any) -> str:
    """Give a kernel's TTIR for a launch with such arguments, for npusim triton or a Go cell."""
    names = "compiler", "compiler.compiler", "backends.compiler", "runtime.jit", "_C.libtriton"
    compiler, driver, backends, jit, native = (importlib.import_module("triton." + name) for name in names)
    *_, function = layers(kernel)
    given = next(choices(kernel, named(kernel, args, keywords)))
    fixed = {p.name: given[p.name] for p in function.params if p.is_constexpr or given[p.name] is None}
    types = dict.fromkeys(function.arg_names, "constexpr")
    for p in (p for p in function.params if p.name not in fixed):
        types[p.name] = p.annotation_type or jit.mangle_type(Typed.of(given[p.name]))
    # These are the first steps of triton.compile, which would go on to a GPU's code. This target has FP8.
    backend = driver.make_backend(target := backends.GPUTarget("cuda", 89, 32))
    options, context = backend.parse_options({"enable_fp_fusion": False}), native.ir.context()
    native.ir.load_dialects(context)
    backend.load_dialects(context)
    source, helpers = compiler.ASTSource(function, types, fixed), backend.get_codegen_implementation(options)
    module = source.make_ir(target, options, helpers, backend.get_module_map(), context)
    text = str(backend.make_ttir(module, {}, options, target.arch))
    return re.sub(r'"[^"]*ipykernel_\d+[^"]*"', '"cell"', text)  # Jupyter keeps each cell in a file with a random name


@dataclass
class Typed:
    """A NumPy array, as Triton takes a tensor."""

    dtype: Any

    def data_ptr(self) -> int:
        return 0

    @staticmethod
    def of(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return Typed(value.dtype.name)
        return value.item() if isinstance(value, np.generic) else value


def layers(kernel: Any) -> Iterator[Any]:
    """Give the wrappers of triton.autotune and triton.heuristics, and then the function."""
    while not hasattr(kernel, "params"):
        if not hasattr(kernel, "arg_names") or not hasattr(kernel.fn, "arg_names"):
            raise TypeError(f"{kernel!r} is not a @triton.jit function, or TRITON_INTERPRET is set")
        yield kernel
        kernel = kernel.fn
    yield kernel


def named(kernel: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    *_, function = layers(kernel)
    for_gpus = "num_warps", "num_stages", "num_ctas", "maxnreg"
    bound = function.signature.bind_partial(*args, **{k: v for k, v in keywords.items() if k not in for_gpus})
    bound.apply_defaults()
    return dict(bound.arguments)


def choices(kernel: Any, given: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Give the arguments for each combination of the lists among them, and of the kernel's configs."""
    *wrappers, function = layers(kernel)
    for values in itertools.product(*(v if isinstance(v, list) else [v] for v in given.values())):
        found = [dict(zip(given, values, strict=True))]
        for wrapper in wrappers:
            if hasattr(wrapper, "configs"):
                found = [one | config.kwargs for one in found for config in wrapper.configs]
            for name, rule in getattr(wrapper, "values", {}).items():
                found = [one | {name: rule(one)} for one in found]
        for one in found:
            function.signature.bind(**one)
            yield one


def address(array: Any) -> int:
    return int(array.data_ptr() if hasattr(array, "data_ptr") else array.ctypes.data)


def reach(array: Any) -> int:
    """Count the elements from an array's first to its last, since a kernel has its own strides."""
    steps = array.stride() if hasattr(array, "stride") else [step // array.itemsize for step in array.strides]
    if min(steps, default=0) < 0 or 0 in array.shape:
        raise ValueError("an array needs at least one element, and strides that are not negative")
    return int(1 + sum((size - 1) * step for size, step in zip(array.shape, steps, strict=True)))


def flat(array: Any, length: int) -> Any:
    if hasattr(array, "as_strided"):
        return array.detach().as_strided([length], [1])
    return np.lib.stride_tricks.as_strided(array, [length], [array.itemsize])


def overlay(arrays: dict[str, Any]) -> tuple[dict[str, Any], dict[str, tuple[str, int]]]:
    """Give the runs of memory that the arrays cover, and each one's run and offset. A run is named by its first."""
    runs: dict[str, Any] = {}
    places, first = {}, ""
    for name, array in sorted(arrays.items(), key=lambda item: address(item[1])):
        if not first or address(array) >= address(runs[first]) + runs[first].nbytes:
            first, runs[name] = name, flat(array, 1)
        offset = (address(array) - address(runs[first])) // array.itemsize
        runs[first], places[name] = flat(runs[first], max(len(runs[first]), offset + reach(array))), (first, offset)
    return runs, places


@dataclass(frozen=True)
class Launcher:
    """A kernel on a board. Launch it as in Triton, by launcher[grid](arguments)."""

    kernel: Any
    options: dict[str, Any]

    def __getitem__(self, grid: Any) -> Callable[..., Result]:
        return lambda *args, **keywords: self.launch(grid, named(self.kernel, args, keywords))

    def launch(self, grid: Any, given: dict[str, Any]) -> Result:
        *_, function = layers(self.kernel)
        tried = list(choices(self.kernel, given))
        passed = {p.name: tried[0][p.name] for p in function.params if not p.is_constexpr}
        varied = [name for name, value in tried[0].items() if any(one[name] is not value for one in tried)]
        if set(varied) & set(passed):
            raise TypeError("only a tl.constexpr can have several values to try")
        candidates = {" ".join([function.__name__, *(f"{k}={one[k]}" for k in varied)]): one for one in tried}
        sizes = (grid(one) if callable(grid) else grid for one in candidates.values())
        lists = {"names": list(candidates), "grids": [",".join(str(int(n)) for n in size) for size in sizes]}

        arrays = {name: v for name, v in passed.items() if isinstance(v, np.ndarray) or hasattr(v, "data_ptr")}
        scalars = {name: v for name, v in passed.items() if name not in arrays and v is not None}
        runs, places = overlay(arrays)
        lists["aliases"] = [f"{name}={run}+{offset}" for name, (run, offset) in places.items() if name != run]
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, f"{i}.ttir") for i in range(len(candidates))]
            for file, one in zip(files, candidates.values(), strict=True):
                file.write_text(triton_ir(function, **one), encoding="utf-8")
            program = Program(*call("triton", files=files, input=runs | scalars, **lists, **self.options))
        result = program.run(runs)
        for name, stored in result.outputs.items():
            runs[name][:] = runs[name].new_tensor(stored) if hasattr(runs[name], "new_tensor") else stored
        outputs = {name: as_array(name, a).copy() for name, a in arrays.items() if places[name][0] in result.outputs}
        return Result(outputs, result.overflows, program)
