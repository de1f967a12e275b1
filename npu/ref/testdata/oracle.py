"""Answers the cases of peer_test.go (JSON on stdin) with NumPy, and onnxruntime for windows."""

import json
import math
import sys

import numpy as np
import onnxruntime
from onnx import ValueInfoProto, helper


def runtime(op, inputs, **attrs):
    feed = {
        f"x{i}": x if x.dtype == np.int64 else x.astype(np.float32)
        for i, x in enumerate(inputs)
    }
    graph = helper.make_graph(
        [helper.make_node(op, list(feed), ["y"], **attrs)],
        op,
        [
            helper.make_tensor_value_info(
                k, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
            )
            for k, x in feed.items()
        ],
        [ValueInfoProto(name="y")],
    )
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9
    )
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]


def window(a):
    names = {
        "groups": "group",
        "kernel": "kernel_shape",
        "count_pads": "count_include_pad",
    }
    return {names.get(k, k): v for k, v in a.items() if k != "group"}


def scaled(w, scales, group, axis):
    """Dequantizes weights that have a scale for each run of group along axis."""
    k = w.shape[axis]
    return w * np.take(scales, np.arange(k) // (group or k), axis)


def dot(a, x, w, scales=None):
    return x @ (w if scales is None else scaled(w, scales, a["group"], -2))


def qconv(a, x, x_scale, w, w_scale, *bias):
    w = scaled(w.reshape(len(w), -1), w_scale, a["group"], 1).reshape(w.shape)
    x = x * x_scale.reshape([-1] + [1] * (x.ndim - 1))
    return runtime("Conv", [x, np.moveaxis(w, -1, 1), *bias], **window(a))


def unfold(a, x):
    axis, span = a["axis"], (a["size"] - 1) * a["dilation"] + 1
    windows = np.lib.stride_tricks.sliding_window_view(x, span, axis)[
        ..., :: a["dilation"]
    ]
    windows = np.take(windows, range(0, windows.shape[axis], a["stride"]), axis)
    return np.moveaxis(windows, -1, axis + 1)


def top_k(a, x):
    order = np.argsort(-x if a["largest"] else x, a["axis"], kind="stable")
    return np.take(order, range(a["k"]), a["axis"])


def padded(found, rows):
    return np.pad(found, [(0, rows - len(found)), (0, 0)], constant_values=-1)


def suppression(a, boxes, scores, *limits):
    inputs = [boxes, scores, np.int64([a["most"]]), *(x.reshape(1) for x in limits)]
    found = runtime("NonMaxSuppression", inputs, center_point_box=a["centered"])
    return padded(found, scores[..., 0].size * a["most"])


def roi_align(a, x, regions, images, scale):
    return runtime(
        "RoiAlign",
        [x, regions, images.astype(np.int64)],
        output_height=a["height"],
        output_width=a["width"],
        sampling_ratio=a["samples"],
        spatial_scale=float(scale),
        mode=["avg", "max"][a["largest"]],
        coordinate_transformation_mode=["output_", ""][a["aligned"]] + "half_pixel",
    )


def gather_nd(a, x, i):
    return x[tuple(np.moveaxis(i.astype(int), -1, 0))]


def experts(a, w, ids):
    groups = w.reshape(len(ids), -1, *w.shape[1:])
    return np.stack([group[row] for group, row in zip(groups, ids.astype(int))])


def sort_choices(a, x):
    each, room = a["experts"] // a["groups"], a["blocks"] * a["rows"]
    slots, rows = np.zeros((a["groups"], room, 2)), np.zeros(x.size)
    for group, own in enumerate(slots):
        row = 0
        for expert in range(each):
            for choice in np.flatnonzero(x == group * each + expert):
                own[row:] = expert, choice // x.shape[1]
                rows[choice], row = group * room + row, row + 1
            row += -row % a["rows"]
    return np.r_[slots[:, :: a["rows"], 0].ravel(), slots[..., 1].ravel(), rows]


def scatter_nd(a, x, i, updates):
    at = tuple(np.moveaxis(i.astype(int), -1, 0))
    if a["combine"]:
        [np.add, np.multiply, np.maximum, np.minimum][a["combine"] - 1].at(
            x, at, updates
        )
    else:
        x[at] = updates
    return x


def bitwise(f):
    return lambda a, x, y: f(x.astype(int), y.astype(int))


def plain(f):
    return lambda a, *x: f(*x)


def reduction(f):
    return lambda a, x: f(x, axis=tuple(a["axes"]), keepdims=True)


erf = np.vectorize(math.erf)
NUMPY_NAMES = {
    "Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide", "Max": "maximum",
    "Min": "minimum", "Pow": "power", "Neg": "negative", "Abs": "abs", "Sqrt": "sqrt",
    "Reciprocal": "reciprocal", "Exp": "exp", "Log": "log", "Sin": "sin", "Cos": "cos",
    "Tanh": "tanh", "MatMul": "matmul", "Tan": "tan", "Asin": "arcsin", "Acos": "arccos",
    "Atan": "arctan", "Sinh": "sinh", "Cosh": "cosh", "Asinh": "arcsinh", "Acosh": "arccosh",
    "Atanh": "arctanh", "Floor": "floor", "Ceil": "ceil", "Round": "rint", "Sign": "sign",
    "Mod": "mod", "FMod": "fmod", "Less": "less", "LessOrEqual": "less_equal", "Equal": "equal",
    "Log1p": "log1p", "Expm1": "expm1", "Exp2": "exp2", "Log2": "log2", "FMax": "fmax",
    "FMin": "fmin",
}  # fmt: skip


def lookup(a, x):
    table = np.array(a["table"], np.int32)
    if "f" in a["to"]:
        return table.view(np.float32)[np.searchsorted(a["points"], x)]
    return np.floor(np.interp(x, a["points"], table) + 0.5)


def dequantize_groups(a, values, scales, *others):
    groups = np.arange(len(values)) // a["group"]
    y = values * scales[groups]
    for x in others:  # An order has more rows than there are groups.
        y = y + x[groups] if len(x) < len(y) else y[np.argsort(x[:, 0])]
    return y


def decode_q8(a, x):
    blocks = x.astype(np.uint8).reshape(-1, 34)
    scales = blocks[:, :2].copy().view(np.float16).astype(float)
    return (scales * blocks[:, 2:].view(np.int8)).reshape(len(x), -1)


def prune(a, x):
    x = np.moveaxis(x, a["axis"], -1).copy()
    for first in range(0, x.shape[-1], a["of"]):
        run = x[..., first : first + a["of"]]
        strongest = np.argsort(-np.abs(run), kind="stable")
        np.put_along_axis(run, strongest[..., a["keep"] :], 0, -1)
    return np.moveaxis(x, -1, a["axis"])


def half_up(x, bits):
    return (x + (1 << bits - 1)) >> bits


def round_twice(x, m, e):
    high = half_up(max(-(2**31), min(x << max(e, 0), 2**31 - 1)) * m, 31)
    return high if e >= 0 else half_up(abs(high), -e) * (1 if high > 0 else -1)


def requantize(rule):
    exact = np.vectorize(lambda *numbers: float(rule(*map(int, numbers))))
    return lambda a, *operands: np.clip(exact(*operands), -(2**31), 2**31 - 1)


OPS = {op: plain(getattr(np, name)) for op, name in NUMPY_NAMES.items()} | {
    "Relu": lambda a, x: np.maximum(x, 0),
    "FloorPow2": lambda a, x: np.exp2(np.floor(np.log2(np.abs(x)))),
    "Erf": plain(erf),
    "Sigmoid": lambda a, x: runtime("Sigmoid", [x]),
    "Gelu": lambda a, x: x * (1 + erf(x / np.sqrt(2))) / 2,
    "Cast": lambda a, x: x.astype(
        {"f16": np.float16, "i32": np.int32, "bool": bool}[a["to"]]
    ),
    "Saturate": lambda a, x: np.clip(x, -65504, 65504).astype(np.float16),
    "Quantize": lambda a, x, s: np.clip(
        np.rint(np.float32(x) / np.float32(s)), -127, 127
    ),
    "QuantizeLinear": lambda a, x, s, z: np.clip(
        np.rint(np.float32(x) / np.float32(s)) + z,
        *{"i8": (-128, 127), "u8": (0, 255), "i16": (-32768, 32767)}[a["to"]],
    ),
    "DequantizeLinear": lambda a, q, s, z: (np.float32(q) - z) * s,
    "Requantize": requantize(round_twice),
    "RequantizeSingle": requantize(lambda x, m, e: half_up(x * m, 31 - e)),
    "RequantizeShort": requantize(
        lambda x, m, e: half_up(x * min(half_up(m, 16), 32767), 15 - e)
    ),
    "ReduceSum": reduction(np.sum),
    "ReduceMax": reduction(np.max),
    "ReduceMin": reduction(np.min),
    "ReduceFMax": reduction(np.fmax.reduce),
    "ReduceFMin": reduction(np.fmin.reduce),
    "ReduceMean": reduction(np.mean),
    "ReduceAbsMax": lambda a, x: reduction(np.max)(a, np.abs(x)),
    "Reshape": lambda a, x: x.reshape(a["shape"]),
    "Transpose": lambda a, x: x.transpose(a["perm"]),
    "Pad": lambda a, x: np.pad(
        x, np.reshape(a["pads"], (2, -1)).T, constant_values=a["value"]
    ),
    "Unfold": unfold,
    "Slice": lambda a, x: np.take(
        x, a["start"] + a["step"] * np.arange(a["count"]), a["axis"]
    ),
    "Broadcast": lambda a, x: np.broadcast_to(x, a["shape"]),
    "Concat": lambda a, *x: np.concatenate(x, a["axis"]),
    "Prune": prune,
    "DecodeBlocks": decode_q8,
    "DequantizeGroups": dequantize_groups,
    "Gather": lambda a, x, i: np.take(x, i.astype(int), a["axis"]),
    "Where": plain(np.where),
    "Silu": lambda a, x: x * runtime("Sigmoid", [x]),
    "GeluTanh": lambda a, x: (
        x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2
    ),
    "Softplus": lambda a, x: np.logaddexp(x, 0),
    "BitwiseAnd": bitwise(np.bitwise_and),
    "BitwiseOr": bitwise(np.bitwise_or),
    "BitwiseXor": bitwise(np.bitwise_xor),
    "ReduceProd": reduction(np.prod),
    "RMSNorm": lambda a, x, gain=1: (
        gain * x / np.sqrt((x * x).mean(-1, keepdims=True) + a["epsilon"])
    ),
    "Lookup": lookup,
    "TopK": top_k,
    "If": lambda a, condition, x, y: x if condition else y,
    "NonZero": lambda a, x: padded(np.argwhere(x), x.size).T,
    "NonMaxSuppression": suppression,
    "RoiAlign": roi_align,
    "DFT": lambda a, x: np.fft.fft(x @ [1, 1j])[..., None].view(float),
    "CumSum": lambda a, x: np.cumsum(x, a["axis"]),
    "CumProd": lambda a, x: np.cumprod(x, a["axis"]),
    "Experts": experts,
    "SortChoices": sort_choices,
    "GatherND": gather_nd,
    "ScatterND": scatter_nd,
    "Dot": dot,
    "QMatMul": lambda a, x, x_scale, w, w_scale: dot(a, x, w, w_scale) * x_scale,
    "Conv": lambda a, *x: runtime("Conv", x, **window(a)),
    "QConv": qconv,
    "MaxPool": lambda a, x: runtime("MaxPool", [x], **window(a)),
    "AveragePool": lambda a, x: runtime("AveragePool", [x], **window(a)),
    "OnlineAttention": lambda a, x, v: runtime("Softmax", [x], axis=-1) @ v,
    "Softmax": lambda a, x: runtime("Softmax", [x], axis=a["axis"]),
    "LayerNorm": lambda a, *x: runtime(
        "LayerNormalization", x, epsilon=float(a["epsilon"])
    ),
}


def answer(case):
    inputs = [
        np.array(x["Values"], float).reshape(x["Shape"] or []) for x in case["Inputs"]
    ]
    y = np.asarray(OPS[case["Op"]](case["Attrs"], *inputs), float)
    return {"Shape": y.shape, "Values": y.ravel().tolist()}


json.dump([answer(case) for case in json.load(sys.stdin)], sys.stdout)
