"""Launches of @triton.jit functions. Triton's own front end writes their IR, and needs no GPU for that."""

import importlib
import itertools
import re
import sys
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
    given, _ = next(choices(kernel, named(kernel, args, keywords)))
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
        if isinstance(value, tuple):
            return tuple(map(Typed.of, value))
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
    for_gpus = {"num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion", "debug", "launch_pdl"}
    for_gpus -= set(function.arg_names)
    bound = function.signature.bind_partial(*args, **{k: v for k, v in keywords.items() if k not in for_gpus})
    bound.apply_defaults()
    return dict(bound.arguments)


def choices(kernel: Any, given: dict[str, Any]) -> Iterator[tuple[dict[str, Any], Any]]:
    """Give the arguments for each combination of the lists among them and of the kernel's configs, and its hook."""
    *wrappers, function = layers(kernel)
    for values in itertools.product(*(v if isinstance(v, list) else [v] for v in given.values())):
        found = [(dict(zip(given, values, strict=True)), None)]
        for wrapper in wrappers:
            if hasattr(wrapper, "configs"):
                prune = wrapper.early_config_prune or (lambda configs, _, **__: configs)
                pairs = ((one, config) for one, _ in found for config in prune(wrapper.configs, one, **one))
                found = [(one | own(function, config.all_kwargs()), config.pre_hook) for one, config in pairs]
            for name, rule in getattr(wrapper, "values", {}).items():
                found = [(one | {name: rule(one)}, hook) for one, hook in found]
        for one, hook in found:
            function.signature.bind(**one)
            yield one, hook


def own(function: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if name in function.arg_names}


def leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Name the members of a tuple as TTIR does."""
    if isinstance(value, tuple):
        for member, item in zip(getattr(value, "_fields", range(len(value))), value, strict=True):
            yield from leaves(f"{name}.{member}", item)
    elif value is not None:
        yield name, value


def address(array: Any) -> int:
    return int(array.data_ptr() if hasattr(array, "data_ptr") else array.ctypes.data)


def reach(array: Any) -> int:
    """Count the elements from an array's first to its last, since a kernel has its own strides."""
    steps = array.stride() if hasattr(array, "stride") else [step // array.itemsize for step in array.strides]
    if min(steps, default=0) < 0:
        raise ValueError("an array's strides cannot be negative; pass a copy")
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
        if 0 in array.shape:  # a pointer that is not used
            runs[name] = array.new_zeros(1) if hasattr(array, "new_zeros") else np.zeros(1, array.dtype)
            places[name] = name, 0
            continue
        if not first or address(array) >= address(runs[first]) + runs[first].nbytes:
            first, runs[name] = name, flat(array, 1)
        if array.dtype != runs[first].dtype:
            raise TypeError(f"{name} lies within {first}, but has another type; pass a copy")
        offset = (address(array) - address(runs[first])) // array.itemsize
        runs[first], places[name] = flat(runs[first], max(len(runs[first]), offset + reach(array))), (first, offset)
    return runs, places


def write_back(run: Any, stored: Any) -> None:
    """Write only what changed. The gaps in a view may hold other data, whose bits a NaN's conversion would lose."""
    before = as_array("run", run)
    same = (before == stored) & (np.signbit(before) == np.signbit(stored)) | np.isnan(before) & np.isnan(stored)
    at = np.flatnonzero(~same)
    if hasattr(run, "new_tensor"):  # torch cannot index all of its narrow floats, but can their bits
        bits = getattr(sys.modules["torch"], f"int{8 * run.itemsize}")
        run.view(bits)[at] = run.new_tensor(stored[at]).view(bits)
    else:
        run[at] = stored[at]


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
        if not tried:
            raise ValueError("there is nothing to try: a list is empty, or all configs were pruned")
        first, _ = tried[0]
        varied = [name for name, value in first.items() if any(one[name] is not value for one, _ in tried)]
        passed = dict(pair for p in function.params if not p.is_constexpr for pair in leaves(p.name, first[p.name]))
        if set(varied) & set(passed):
            raise TypeError("only a tl.constexpr can have several values to try")
        candidates = {" ".join([function.__name__, *(f"{k}={c[0][k]}" for k in varied)]): c for c in tried}
        sizes = (grid(one) if callable(grid) else grid for one, _ in candidates.values())
        lists = {"names": list(candidates), "grids": [",".join(str(int(n)) for n in size) for size in sizes]}

        arrays = {name: v for name, v in passed.items() if isinstance(v, np.ndarray) or hasattr(v, "data_ptr")}
        scalars = {name: v for name, v in passed.items() if name not in arrays}
        runs, places = overlay(arrays)
        lists["aliases"] = [f"{name}={run}+{offset}" for name, (run, offset) in places.items() if name != run]
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, f"{i}.ttir") for i in range(len(candidates))]
            for file, (one, _) in zip(files, candidates.values(), strict=True):
                file.write_text(triton_ir(function, **one), encoding="utf-8")
            program = Program(*call("triton", files=files, input=runs | scalars, **lists, **self.options))
        best, hook = candidates[program.tuning["candidates"][0]["name"]] if len(files) > 1 else tried[0]
        for tuner in (w for w in layers(self.kernel) if len(getattr(w, "configs", ())) > 1):
            tuner.pre_hook(best, reset_only=True)  # as after Triton's own trials
        if hook:
            hook(best)
        result = program.run(runs)
        for name, stored in result.outputs.items():
            write_back(runs[name], stored)
        outputs = {name: as_array(name, a).copy() for name, a in arrays.items() if places[name][0] in result.outputs}
        return Result(outputs, result.overflows, program)
