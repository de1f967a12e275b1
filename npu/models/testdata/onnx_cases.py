"""Writes ONNX models with their inputs and onnxruntime's outputs, a folder each.

usage: onnx_cases.py DIR
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

OUT = Path(sys.argv[1])
rng = np.random.default_rng(1)


def save(name, model, inputs, expected):
    folder = OUT / name
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "input.npz", **inputs)
    np.savez(folder / "expected.npz", **expected)


def randn(*shape):
    return np.asarray(rng.standard_normal(shape), np.float32)


def positive(*shape):
    return np.abs(randn(*shape)) + np.float32(0.1)


def ints(*values):
    return np.array(values, np.int64)


def describe(name, array):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
    )


def graph_case(name, opset, nodes, x, weights, y=None):
    """The answer y is onnxruntime's, unless it is given."""
    graph = helper.make_graph(
        nodes, name, [describe("x", x)], [onnx.ValueInfoProto(name="y")], weights
    )
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10
    )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = (
        onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    )
    options.log_severity_level = 3
    if y is None:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        (y,) = session.run(None, {"x": x})
    save(f"{name}-opset{opset}-{len(list(OUT.iterdir()))}", model, {"x": x}, {"y": y})


def case(op, opset, x, *weights, **attrs):
    """One node. A weight that is None is left out."""
    names = ["" if w is None else f"w{i}" for i, w in enumerate(weights)]
    tensors = [
        numpy_helper.from_array(np.asarray(w), n) for n, w in zip(names, weights) if n
    ]
    graph_case(
        op, opset, [helper.make_node(op, ["x", *names], ["y"], **attrs)], x, tensors
    )


def elementwise_cases():
    x = randn(2, 3, 4, 5) * 3
    for op in [
        "Abs",
        "Neg",
        "Relu",
        "Exp",
        "Sin",
        "Cos",
        "Tanh",
        "Erf",
        "Sigmoid",
        "Identity",
        "Softplus",
        "HardSwish",
        "Elu",
        "LeakyRelu",
        "HardSigmoid",
    ]:
        case(op, 14, x)
    for op in ["Log", "Sqrt", "Reciprocal"]:
        case(op, 13, positive(7))
    for op in ["Add", "Sub", "Mul", "Div", "Pow", "PRelu"]:
        case(op, 7, positive(2, 3, 4) if op == "Pow" else randn(2, 3, 4), randn(3, 1))
    for op in ["Max", "Min", "Sum", "Mean"]:
        case(op, 13, x, randn(5), randn(3, 1, 1))
    case("Div", 14, ints(7, -7, 9), ints(2, 2, -4))
    case("Pow", 15, x, ints(3))
    case("Elu", 9, x, alpha=0.3)
    case("LeakyRelu", 9, x, alpha=1.5)
    case("HardSigmoid", 9, x, alpha=0.4, beta=0.1)
    case("Gelu", 20, x)
    case("Gelu", 20, x, approximate="tanh")
    case("Clip", 9, x, min=0.0, max=6.0)
    case("Clip", 9, x, max=1.0)
    case("Clip", 13, x, None, np.float32(1))
    case("Clip", 13, x, np.float32(2), np.float32(1))
    for to in (
        TensorProto.FLOAT16,
        TensorProto.INT32,
        TensorProto.BOOL,
        TensorProto.DOUBLE,
    ):
        case("Cast", 13, x, to=to)
    case("CastLike", 15, x, ints(1))
    case("Dropout", 7, x, ratio=0.3)
    case("Dropout", 13, x, np.float32(0.3), np.False_)
    q = rng.integers(-128, 128, (2, 3, 4)).astype(np.int8)
    case("DequantizeLinear", 10, q.view(np.uint8), np.float32(0.1), np.uint8(128))
    case("DequantizeLinear", 13, q, positive(3))
    case("DequantizeLinear", 13, q, positive(2), q[:, 0, 0], axis=-3)


def shape_cases():
    x = randn(2, 1, 4, 1, 3)
    case("Reshape", 13, x, ints(0, -1, 0))
    case("Reshape", 13, randn(1, 1), ints())
    for axis in (0, 1, -2, 5):
        case("Flatten", 13, x, axis=axis)
    case("Squeeze", 11, x, axes=[-2])
    case("Squeeze", 13, x, ints(3, 1))
    case("Squeeze", 13, x)
    case("Unsqueeze", 11, x, axes=[3, 0])
    case("Unsqueeze", 13, x, ints(-1, 1))
    case("Transpose", 13, x)
    case("Transpose", 13, x, perm=[2, 0, 4, 1, 3])
    case("Shape", 15, x, start=1, end=-1)
    case("Pad", 9, randn(2, 3), pads=[1, 0, 2, 3], value=1.5)
    case("Pad", 13, randn(2, 3), ints(1, 0, 2, 3))
    case("Pad", 18, x, ints(1, 0, 2, 3), np.float32(-1), ints(-1, 2))
    case("SpaceToDepth", 13, randn(2, 3, 4, 6), blocksize=2)
    for mode in ("DCR", "CRD"):
        case("DepthToSpace", 13, randn(2, 12, 3, 5), blocksize=2, mode=mode)
    node = helper.make_node
    backwards = [
        node("Reshape", ["sum", "shape"], ["y"]),
        node("Cast", ["sizes"], ["shape"], to=TensorProto.INT64),
        node("Constant", [], ["sizes"], value_floats=[-1.0, 6.0]),
        node("Sum", ["x", "filled", "half"], ["sum"]),
        node("Constant", [], ["half"], value_float=0.5),
        node(
            "ConstantOfShape",
            ["own"],
            ["filled"],
            value=numpy_helper.from_array(randn(1)),
        ),
        node("Shape", ["x"], ["own"]),
    ]
    graph_case("backwards", 13, backwards, x, [])
    # make_tensor fills the typed lists, where from_array fills raw_data.
    for name in [
        "FLOAT",
        "DOUBLE",
        "FLOAT16",
        "BFLOAT16",
        "INT4",
        "INT8",
        "INT16",
        "INT32",
        "INT64",
        "UINT8",
        "UINT16",
        "UINT32",
        "UINT64",
        "BOOL",
    ]:
        values = (
            [True, False, True]
            if name == "BOOL"
            else [200, 0, 3]
            if name[0] == "U"
            else [-7, 0, 3]
        )
        w = helper.make_tensor("w", getattr(TensorProto, name), [3], values)
        nodes = [
            node("Cast", ["w"], ["f"], to=TensorProto.FLOAT),
            node("Add", ["x", "f"], ["y"]),
        ]
        graph_case(f"listed-{name}", 21, nodes, x, [w])


def reduction_cases():
    x = randn(2, 3, 4, 5)
    for op in [
        "ReduceSum",
        "ReduceMax",
        "ReduceMin",
        "ReduceMean",
        "ReduceL1",
        "ReduceL2",
        "ReduceSumSquare",
    ]:
        case(op, 11, x, axes=[-1, 1], keepdims=0)
        case(op, 18, x, ints(2))
        case(op, 18, x, keepdims=0)
    case("ReduceSum", 13, x, ints(), noop_with_empty_axes=1)
    case("ReduceMean", 13, x, axes=[0])
    for op in ("Softmax", "LogSoftmax"):
        for opset in (11, 13):
            case(op, opset, x * 30)
            case(op, opset, x, axis=-2)
    case("GlobalAveragePool", 13, x)
    case("GlobalMaxPool", 13, x[0])
    case(
        "BatchNormalization",
        7,
        x,
        randn(3),
        randn(3),
        randn(3),
        positive(3),
        spatial=1,
        momentum=0.9,
    )
    case(
        "BatchNormalization",
        15,
        randn(4, 3),
        randn(3),
        randn(3),
        randn(3),
        positive(3),
        epsilon=0.1,
    )
    case("InstanceNormalization", 13, x, randn(3), randn(3), epsilon=0.1)
    case("LayerNormalization", 17, x, randn(5))
    case("LayerNormalization", 17, x, randn(4, 5), randn(4, 5), axis=2, epsilon=0.1)


def layer_cases():
    case("MatMul", 13, randn(2, 1, 3, 4), randn(5, 4, 6))
    case("MatMul", 13, randn(4), randn(5, 4, 6))
    case("Gemm", 13, randn(3, 4), randn(4, 5))
    case(
        "Gemm",
        9,
        randn(4, 3),
        randn(5, 4),
        randn(3, 1),
        transA=1,
        transB=1,
        alpha=0.5,
        beta=2.0,
    )
    case(
        "Conv",
        11,
        randn(2, 4, 9),
        randn(6, 2, 3),
        randn(6),
        group=2,
        dilations=[2],
        pads=[0, 3],
    )
    case("Conv", 11, randn(1, 2, 4, 5, 6), randn(3, 2, 2, 3, 1), strides=[1, 2, 3])
    x = randn(2, 3, 8, 7)
    for auto_pad in ("VALID", "SAME_UPPER", "SAME_LOWER"):
        for strides in ([1, 1], [2, 3]):
            window = {"auto_pad": auto_pad, "strides": strides, "kernel_shape": [3, 4]}
            case("Conv", 11, x, randn(3, 1, 3, 4), group=3, **window)
            case("MaxPool", 12, x, **window)
            case("AveragePool", 11, x, **window)
    case(
        "AveragePool",
        19,
        x,
        kernel_shape=[3, 2],
        strides=[2, 2],
        ceil_mode=1,
        count_include_pad=1,
    )
    for _ in range(25):
        window = {
            "kernel_shape": rng.integers(2, 4, 2).tolist(),
            "strides": rng.integers(1, 4, 2).tolist(),
            "dilations": rng.integers(1, 3, 2).tolist(),
            "pads": rng.integers(0, 2, 4).tolist(),
            "ceil_mode": int(rng.integers(2)),
        }
        case("MaxPool", 19, x, **window)
        case("AveragePool", 19, x, **window)
        if window["ceil_mode"]:
            del window["dilations"]
        case("AveragePool", 19, x, count_include_pad=1, **window)


def pick(*choices):
    return choices[rng.integers(len(choices))]


def slicing_cases():
    x, most, least = randn(4, 5, 20), np.iinfo(np.int64).max, np.iinfo(np.int64).min
    case("Slice", 9, x, starts=[1, -3], ends=[most, -1], axes=[2, 0])
    for start, end, step in [
        (0, most, 1), (least, most, 3), (-1, least, -1), (most, -most, -7),
        (3, most, most), (-2, least, least), (-99, least, -1),
    ]:  # fmt: skip
        case("Slice", 13, x, ints(start), ints(end), ints(-1), ints(step))
    for _ in range(12):
        pads = rng.integers(-1, 3, 6)
        case("Pad", 19, x, pads, mode=pick("constant", "edge"))
        case("Pad", 19, x, np.abs(pads), mode=pick("reflect", "wrap"))
        case("Gather", 13, x, rng.integers(-20, 20, pick((), 3, (5, 6))), axis=2)
    case("Pad", 13, x, ints(0, 0, 15, 0, 0, 12), mode="reflect")
    case("Gather", 13, x, np.arange(3, 60) // 3, axis=-1)
    case("Tile", 13, x, ints(2, 1, 3))
    case("Expand", 13, randn(3, 1), ints(2, 1, 4))
    case("GatherElements", 13, x, rng.integers(-5, 5, (3, 7, 2), np.int32), axis=1)
    case("ReduceL2", 13, np.int32([30000, 40000]))
    mean = [helper.make_node("ReduceMean", ["x"], ["y"])]
    graph_case("ReduceMean", 13, mean, ints(2**57 + 1, 2**57 + 5), [], ints(2**57 + 3))
    case("CumSum", 14, x, np.int32(-1), reverse=1, exclusive=1)
    case("ArgMax", 13, np.round(x), axis=2, select_last_index=1, keepdims=0)


def shape_arithmetic_cases():
    def chain(name, x, *steps, **constants):
        nodes = [helper.make_node(op, i.split(), [o], **a) for o, op, i, a in steps]
        weights = [numpy_helper.from_array(v, k) for k, v in constants.items()]
        graph_case(name, 18, nodes, x, weights)

    x, most = randn(2, 3, 4), np.iinfo(np.int64).max
    chain(
        "largest-integers", x,
        ("less", "Sub", "most one", {}), ("same", "Equal", "less most", {}),
        ("end", "Where", "same most less", {}), ("gap", "Mod", "most end", {}),
        ("y", "Slice", "x gap end", {}), most=ints(most), one=ints(1),
    )  # fmt: skip
    chain(
        "empty-shapes", x,
        ("shape", "Shape", "x", {}), ("none", "Slice", "shape zero zero", {}),
        ("twice", "Add", "none none", {}), ("count", "ReduceProd", "twice", {}),
        ("new", "Concat", "none count rest", {"axis": 0}), ("flat", "Reshape", "x new", {}),
        ("past", "Slice", "flat zero zero", {}), ("y", "Concat", "past flat", {"axis": 0}),
        zero=ints(0), rest=ints(-1),
    )  # fmt: skip
    chain(
        "nonzero", x,
        ("found", "NonZero", "mask", {}), ("y", "Gather", "x found", {"axis": 2}),
        mask=ints(0, 1, 1, 0, 0, 1).reshape(2, 3),
    )  # fmt: skip


def resize_cases():
    x = randn(1, 2, 13, 10)
    for mode in ["nearest", "linear"]:
        case("Upsample", 7, x, mode=mode, scales=[1.0, 1.0, 2.0, 1.5])
        case("Resize", 10, x, np.float32([1, 1, 0.6, 2.5]), mode=mode)
    for _ in range(60):
        attrs = {
            "mode": pick("nearest", "linear", "cubic"),
            "nearest_mode": pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
            "coordinate_transformation_mode": pick("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"),
        }  # fmt: skip
        scales = np.float32([1, 1, pick(0.5, 0.7, 2, 3), pick(0.3, 0.7, 1, 1.5, 2, 4)])
        sizes = ints(1, 2, *rng.integers(2, 30, 2))
        case("Resize", 19, x, None, *pick([scales], [None, sizes]), **attrs)


def sequence_cases():
    for _ in range(30):
        rank, groups = pick(1, 2, 2, 3), pick(1, 2)
        strides, kernel = rng.integers(1, 4, rank), rng.integers(1, 5, rank)
        attrs = pick(
            {"pads": rng.integers(0, 2, 2 * rank).tolist(), "output_padding": rng.integers(strides).tolist()},
            {"auto_pad": pick("SAME_UPPER", "SAME_LOWER")} if all(kernel >= strides) else {},
        )  # fmt: skip
        case(
            "ConvTranspose", 11, randn(2, 2 * groups, *rng.integers(3, 6, rank)),
            randn(2 * groups, 3, *kernel), pick(None, randn(3 * groups)), group=groups,
            strides=strides.tolist(), dilations=rng.integers(1, 3, rank).tolist(), **attrs,
        )  # fmt: skip
    for direction, n in [("forward", 1), ("reverse", 1), ("bidirectional", 2)]:
        x, attrs = randn(5, 2, 4), {"direction": direction, "hidden_size": 3}
        for linear in [0, 1]:
            weights = randn(n, 9, 4), randn(n, 9, 3), randn(n, 18), None, randn(n, 2, 3)
            case("GRU", 14, x, *weights, linear_before_reset=linear, **attrs)
        weights = randn(n, 12, 4), randn(n, 12, 3), randn(n, 24), np.int32([5, 5])
        states = randn(n, 2, 3), randn(n, 2, 3)
        case("LSTM", 14, x, *weights, *states, randn(n, 9), **attrs)


def einsum_cases():
    sizes = {"a": 2, "b": 3, "c": 4, "d": 1, "E": 5}
    for _ in range(60):
        terms = [
            "".join(rng.choice(list(sizes), rng.integers(4)))
            for _ in range(pick(1, 2, 2, 3))
        ]
        prefix, used = pick("", "..."), sorted(set("".join(terms)))
        kept = "".join(rng.permutation(used)[: rng.integers(len(used) + 1)])
        equation = ",".join(prefix + t for t in terms) + pick("", "->" + prefix + kept)
        x, *others = [
            randn(*(pick([], [1], [2], [3, 2]) if prefix else []), *map(sizes.get, t))
            for t in terms
        ]
        names = [f"w{i}" for i in range(len(others))]
        graph_case(
            "Einsum", 12, [helper.make_node("Einsum", ["x", *names], ["y"], equation=equation)],
            x, list(map(numpy_helper.from_array, others, names)), np.einsum(equation, x, *others),
        )  # fmt: skip


def half_case(op, opset, x, *weights, **attrs):
    """One node in f16. The answer is onnxruntime's in f32, on the same numbers."""
    halves = [np.asarray(a, np.float16) for a in (x, *weights)]
    names = ["x"] + [f"w{i}" for i in range(len(weights))]
    nodes = [helper.make_node(op, names, ["y"], **attrs)]
    feed = {n: a.astype(np.float32) for n, a in zip(names, halves)}
    inputs = [describe(n, a) for n, a in feed.items()]
    wide = helper.make_model(
        helper.make_graph(nodes, op, inputs, [onnx.ValueInfoProto(name="y")]),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=10,
    )
    (y,) = onnxruntime.InferenceSession(wide.SerializeToString()).run(None, feed)
    tensors = list(map(numpy_helper.from_array, halves[1:], names[1:]))
    graph_case(op + "-f16", opset, nodes, halves[0], tensors, y.astype(np.float16))


def half_cases():
    """In each, a step on the way overflows f16, or cancels its digits."""
    offset, large = randn(1, 4, 16, 16) / 20 + 4, np.tanh(randn(1, 4, 16, 16)) * 6e4
    ones = np.ones(4)
    half_case("BatchNormalization", 15, offset, ones, 0 * ones, 4 * ones, ones / 400)
    for x in [offset, large]:
        half_case("InstanceNormalization", 15, x, ones, ones)
        half_case("GroupNormalization", 21, x, ones, ones, num_groups=2)
        half_case("LayerNormalization", 17, x, randn(16), randn(16))
        half_case("RMSNormalization", 23, x, randn(16))
        half_case("LpNormalization", 13, x)
        half_case("Mean", 13, x, x, x)
        half_case("Sum", 13, x, x, -x)
        half_case("LRN", 13, x, size=3)
        half_case("AveragePool", 19, x, kernel_shape=[3, 3], pads=[1, 1, 1, 1])
        half_case("GridSample", 20, x, np.tanh(randn(1, 5, 5, 2)))
        for op in ["GlobalAveragePool", "LogSoftmax", "Softmax", "ReduceLogSumExp"]:
            half_case(op, 13, x)
        for op in ["Softsign", "Softplus", "HardSwish", "Mish", "Gelu"]:
            half_case(op, 20, x)
    q = np.full((1, 2, 3, 64), 40) + randn(1, 2, 3, 64) / 100
    half_case("Attention", 23, q, q, randn(1, 2, 3, 64))
    half_case("Attention", 23, q, q, randn(1, 2, 3, 64), is_causal=1)
    half_case("Gemm", 13, q[0, 0], q[0, 1], alpha=0.01, transB=1)


def wide_integer_cases():
    x = ints(2**53 + 1, 2**62 + 3, -1700000000123456789)
    for op in ["Add", "Sub", "Mul", "Div", "Mod", "BitwiseXor", "Max", "Min"]:
        case(op, 18, x, ints(1000, 2**62 + 2, 7))
    for op in ["Equal", "Less", "GreaterOrEqual"]:
        case(op, 18, x, x - 1)
    for op in ["Abs", "Neg", "BitwiseNot", "ReduceMax"]:
        case(op, 18, x)
    case("CumSum", 14, x, np.int64(0))
    case("ArgMax", 13, ints(2**62, 2**62 + 1))
    case("Cast", 19, x, to=TensorProto.INT32)
    case("Mul", 14, np.int32([123456789]), np.int32([1518500249]))


half_cases()
wide_integer_cases()
elementwise_cases()
shape_cases()
reduction_cases()
layer_cases()
slicing_cases()
shape_arithmetic_cases()
resize_cases()
sequence_cases()
einsum_cases()
