"""Print seeded random calls of ref's array functions, with NumPy's answers, as lines of JSON.

Usage: array_cases.py SEED CASES_PER_FUNCTION
"""

import json
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Function = Callable[..., Any]
Case = tuple[list[Any], Callable[[], Any]]  # ref's arguments, and NumPy's answer
Maker = Callable[[], Case]

warnings.simplefilter("ignore")
rng = np.random.default_rng(int(sys.argv[1]))
FLOATS = ["f2", "f4", "f8"]
TYPES = [*FLOATS, *FLOATS, "?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
KEEP_DIMS = -(1 << 30)


def pick(options: Sequence[Any]) -> Any:
    return options[int(rng.integers(len(options)))]


def between(low: int, high: int) -> int:
    return int(rng.integers(low, high + 1))


def shape(least: int = 0, most: int = 4) -> list[int]:
    return [
        0 if rng.random() < 0.03 else between(1, 4) for _ in range(between(least, most))
    ]


def array(
    dims: Sequence[int] | None = None, dtype: Any = None, tame: bool = False
) -> Any:
    dims, dtype = shape() if dims is None else dims, np.dtype(dtype or pick(TYPES))
    if dtype.kind in "iu" and rng.random() < 0.4:
        return np.asarray(
            rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, dims, dtype, True)
        )
    if dtype.kind != "f" or rng.random() < 0.2:
        return np.asarray(
            rng.integers(0 if dtype.kind in "ub" else -4, 5, dims)
        ).astype(dtype)
    x = np.asarray(3 * rng.standard_normal(dims))
    if not tame and rng.random() < 0.2:
        x = np.where(
            rng.random(dims) < 0.3,
            rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], dims),
            x,
        )
    return x.astype(dtype)


def fitting(dims: Sequence[int]) -> list[int]:
    """A shape that broadcasts to dims, but now and then one that may not."""
    if rng.random() < 0.05:
        return shape()
    return [pick([d, d, 1]) for d in dims[between(0, len(dims)) :]]


def operands(n: int) -> list[Any]:
    dims = shape()
    xs = [array(dims)]
    while len(xs) < n:
        xs.append(
            pick([2, 0, -3, 300, 0.1, -2.5, True])
            if rng.random() < 0.3
            else array(fitting(dims))
        )
    return [xs[i] for i in rng.permutation(n)]


def axis(rank: int) -> int:
    return (
        between(-rank - 1, rank)
        if rng.random() < 0.1 or rank == 0
        else between(-rank, rank - 1)
    )


def index(dims: Sequence[int]) -> tuple[list[Any], tuple[Any, ...]]:
    """The items of a subscript, as Go takes them and as Python does."""
    items = []
    for a, size in enumerate(
        [*dims, 1][: between(0, len(dims) + (rng.random() < 0.05))]
    ):
        bounds = [pick([None, between(-5, 5)]) for _ in range(3)]
        n = between(-size - (rng.random() < 0.05), max(size - 1, 0))
        indices = rng.integers(-size, max(size, 1), pick([[2], [2], [3, 1], [1]]))
        mask = rng.random(dims[a : a + between(1, 2)] or [2]) < 0.6
        sliced = (":".join("" if b is None else str(b) for b in bounds), slice(*bounds))
        items.append(
            pick(
                [
                    sliced,
                    sliced,
                    sliced,
                    (n, n),
                    (str(n), n),
                    (indices, indices),
                    (mask, mask),
                ]
            )
        )
    for extra in [("None", None), ("...", ...)]:
        if rng.random() < 0.25:
            items.insert(between(0, len(items)), extra)
    ours = [go for go, _ in items]
    if ours and all(isinstance(item, str) for item in ours):
        ours = [", ".join(ours)]
    return ours, tuple(python for _, python in items)


def elementwise(f: Function, n: int) -> Maker:
    def case() -> Case:
        xs = operands(n)
        return xs, lambda: f(*xs)

    return case


def reduction(f: Function, most_axes: int) -> Maker:
    def case() -> Case:
        x = array(shape(1))
        axes, keep = (
            [axis(x.ndim) for _ in range(between(0, most_axes))],
            rng.random() < 0.3,
        )
        given = None if not axes else axes[0] if most_axes == 1 else tuple(axes)
        return [x, *axes] + [KEEP_DIMS] * keep, lambda: f(x, axis=given, keepdims=keep)

    return case


def along(f: Function) -> Maker:
    def case() -> Case:
        x = array(shape(1))
        a = axis(x.ndim)
        return [x, a], lambda: f(x, axis=a)

    return case


def joining(f: Function, free: bool) -> Maker:
    def case() -> Case:
        dims = shape(1, 3)
        a = axis(len(dims))
        xs = [
            array(
                [
                    between(0, 3) if free and i == a % len(dims) else d
                    for i, d in enumerate(dims)
                ]
            )
            for _ in "xy"
        ]
        xs[1] = array() if rng.random() < 0.1 else xs[1]
        return [a, *xs], lambda: f(xs, axis=a)

    return case


def index_case() -> Case:
    x = array()
    ours, theirs = index(x.shape)
    return [x, *ours], lambda: x[theirs]


def replace_case() -> Case:
    x = array()
    ours, theirs = index(x.shape)
    try:
        value = pick([7, -1, array(fitting(x[theirs].shape), x.dtype)])
    except (IndexError, ValueError):
        value = 1

    def answer() -> Any:
        y = x.copy()
        y[theirs] = np.broadcast_to(np.asarray(value, x.dtype), y[theirs].shape)
        return y

    return [x, value, *ours], answer


def reshape_case() -> Case:
    x = array()
    dims = [
        -1 if rng.random() < 0.2 else int(d) + (rng.random() < 0.05)
        for d in rng.permutation(x.shape)
    ]
    return [x, *dims], lambda: x.reshape(dims)


def transpose_case() -> Case:
    x = array()
    axes = pick(
        [
            [],
            [int(a) - pick([0, x.ndim]) for a in rng.permutation(x.ndim)],
            [axis(x.ndim), 0],
        ]
    )
    return [x, *axes], lambda: x.transpose(axes or None)


def squeeze_case() -> Case:
    x = array([pick([1, 2]) for _ in range(between(1, 4))])
    axes = [axis(x.ndim) for _ in range(between(0, 2))]
    return [x, *axes], lambda: x.squeeze(tuple(axes) or None)


def broadcast_case() -> Case:
    dims = shape()
    x = array(fitting(dims))
    return [x, *dims], lambda: np.broadcast_to(x, dims)


def matmul_case() -> Case:
    stack, (m, k, n) = shape(0, 2), shape(3, 3)
    a = array(pick([[k], [m, k], [*stack, m, k]]), tame=True)
    b = array(pick([[k], [k, n], [*fitting(stack), k, n], shape()]), tame=True)
    return [a, b], lambda: a @ b


def einsum_case() -> Case:
    equation = pick(
        [
            "ij,jk->ik",
            "ii",
            "ii->i",
            "ij->ji",
            "bij,bkj->bik",
            "i,j",
            "...i,...i->...",
            "ij,jk,kl->li",
            "ijk->j",
            "i,i",
            "kj,ik",
        ]
    )
    sizes = {label: shape(1, 1) for label in "bijkl"} | {".": shape(0, 2)}
    dtype = pick(TYPES)
    terms = equation.replace("...", ".").split("->")[0].split(",")
    xs = [
        array([d for label in term for d in sizes[label]], dtype, tame=True)
        for term in terms
    ]
    return [equation, *xs], lambda: np.einsum(equation, *xs)


def astype_case() -> Case:
    x, dtype = array(tame=True), np.dtype(pick(TYPES))
    x = np.abs(x) if x.dtype.kind == "f" and dtype.kind == "u" else x
    return [np.asarray(x), dtype], lambda: x.astype(dtype)


def arange_case() -> Case:
    bounds = [
        pick([between(-9, 9), between(-9, 9), between(-30, 30) / 10])
        for _ in range(between(1, 3))
    ]
    return bounds, lambda: np.arange(*bounds).astype(
        "i8" if all(isinstance(b, int) for b in bounds) else "f4"
    )


def linspace_case() -> Case:
    start, stop, n = rng.normal(), rng.normal(), between(-1, 9)
    return [start, stop, n], lambda: np.linspace(start, stop, n, dtype="f4")


def creation(f: Function, *first: float) -> Maker:
    def case() -> Case:
        dims = [-1] if rng.random() < 0.05 else shape()
        return [*first, *dims], lambda: f(dims, *first, dtype="f4")

    return case


def eye_case() -> Case:
    n = between(-1, 5)
    return [n], lambda: np.eye(n, dtype="f4")


def clip_case() -> Case:
    x, low, high = array(), pick([0, 1, -0.5]), pick([3, 2.5])
    return [x, low, high], lambda: np.clip(x, low, high)


def close_case(f: Function) -> Maker:
    def case() -> Case:
        want = array(dtype=pick(["f4", "f8"]))
        got = np.asarray(
            want * (1 + pick([0, 1e-6, 1e-5, 1e-2]) * rng.standard_normal(want.shape))
        )
        tolerances = pick([[], [1e-2], [0.0, 1e-3]])
        return [got, want, *tolerances], lambda: f(got, want.astype("f8"), *tolerances)

    return case


def printing_case() -> Case:
    x = array(
        pick([shape(), shape(0, 0), [40], [3, 30], [1500], [40, 30], [9, 2, 8, 8]])
    )
    if x.dtype.kind == "f":
        scale = pick(
            [
                1,
                1,
                10.0 ** between(-8, 9),
                10.0 ** between(-120, 120),
                2.0 ** between(-24, 24),
            ]
        )
        x = np.asarray(pick([x, x.round(2), np.sign(x)]).astype("f8") * scale).astype(
            x.dtype
        )
    return [x], lambda: x


UNARY = "Neg=negative Abs Sign Floor Ceil Sqrt Exp Log Log2 Log10 Sin Cos Tanh IsNaN IsFinite Not=logical_not"
BINARY = """Add Sub=subtract Mul=multiply Div=divide FloorDiv=floor_divide Mod Pow Maximum Minimum Equal
NotEqual=not_equal Less LessEqual=less_equal Greater GreaterEqual=greater_equal And=logical_and Or=logical_or"""


def named(names: str) -> dict[str, Function]:
    return {
        name.split("=")[0]: getattr(np, name.split("=")[-1].lower())
        for name in names.split()
    }


def where(condition: Any, x: Any, y: Any) -> Any:
    """Unlike its arithmetic, NumPy's where lets a Python int wrap; ref refuses that everywhere."""
    dtype = np.result_type(x, y)
    return np.where(condition, np.asarray(x, dtype), np.asarray(y, dtype))


CASES: dict[str, Maker] = {
    **{name: elementwise(f, 1) for name, f in named(UNARY).items()},
    **{name: elementwise(f, 2) for name, f in named(BINARY).items()},
    **{
        name: reduction(f, 2)
        for name, f in named("Sum Prod Mean Var Std Max Min All Any").items()
    },
    **{name: reduction(f, 1) for name, f in named("ArgMax ArgMin").items()},
    **{
        name: along(f)
        for name, f in named("CumSum Sort ExpandDims=expand_dims").items()
    },
    "ArgSort": along(lambda x, axis: np.argsort(x, axis, stable=True)),
    "Round": elementwise(np.round, 1),
    "Where": elementwise(where, 3),
    "Concatenate": joining(np.concatenate, True),
    "Stack": joining(np.stack, False),
    "Zeros": creation(np.zeros),
    "Ones": creation(np.ones),
    "Full": creation(np.full, 0.1),
    "IsClose": close_case(np.isclose),
    "AllClose": close_case(np.allclose),
    "Index": index_case,
    "Replace": replace_case,
    "Reshape": reshape_case,
    "Transpose": transpose_case,
    "Squeeze": squeeze_case,
    "BroadcastTo": broadcast_case,
    "MatMul": matmul_case,
    "Einsum": einsum_case,
    "AsType": astype_case,
    "Arange": arange_case,
    "Linspace": linspace_case,
    "Eye": eye_case,
    "Clip": clip_case,
    "Array": printing_case,
}


def type_name(dtype: Any) -> str:
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


def encode(x: Any) -> dict[str, Any]:
    if isinstance(x, np.ndarray):
        return {"DType": type_name(x.dtype), "Shape": x.shape, "Hex": x.tobytes().hex()}
    if isinstance(x, np.dtype):
        return {"DType": type_name(x)}
    return {type(x).__name__: x}


for name, case in CASES.items():
    for _ in range(int(sys.argv[2]) * (5 if name in ("Array", "Index") else 1)):
        args, answer = case()
        line: dict[str, Any] = {"Func": name, "Args": [encode(x) for x in args]}
        try:
            want = np.asarray(answer())
            line |= {"Want": encode(want), "Text": str(want)}
        except (
            ValueError,
            TypeError,
            IndexError,
            OverflowError,
            ZeroDivisionError,
        ) as error:
            line["Raises"] = repr(error)
        print(json.dumps(line))
