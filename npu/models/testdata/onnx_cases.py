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
    return rng.standard_normal(shape).astype(np.float32)


def positive(*shape):
    return np.abs(randn(*shape)) + np.float32(0.1)


def ints(*values):
    return np.array(values, np.int64)


def describe(name, array):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
    )


def graph_case(name, opset, nodes, x, weights):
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
    (y,) = onnxruntime.InferenceSession(model.SerializeToString(), options).run(
        None, {"x": x}
    )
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


elementwise_cases()
shape_cases()
reduction_cases()
layer_cases()
