"""cases.py FOLDER [FILE.tflite ...] writes models, with inputs and the outputs that a peer gives.

With no files, the models are built here: each case below, in each kind of arithmetic that it lists.
Models in int8 and int16 run on TFLite Micro, and the others on LiteRT's reference kernels.
The variable SEED draws other scales and weights.
"""

import os
import sys
import zlib
from functools import partial
from pathlib import Path

import numpy as np
from flatbuffers import flexbuffers
from model import TAIL_START, Model, ports, run_litert, run_micro, with_logits
from model import schema as s

SAME, VALID = 0, 1
NONE, RELU, RELU1, RELU6, TANH = range(5)
FLOAT, SIGNED = ["float32"], ["float32", "int8", "int16"]
BYTES, ALL = ["float32", "int8", "uint8"], [*SIGNED, "uint8"]
CASES = []


def case(kinds, **variants):
    """Each variant is a name and the function's arguments after the model."""

    def register(build):
        for name, arguments in (variants or {"": ()}).items():
            label = f"{build.__name__}_{name}".strip("_")
            CASES.extend((label, kind, build, arguments) for kind in kinds)
        return build

    return register


def slid(image, kernel, padding, stride, dilation=(1, 1)):
    room = np.array(image) - (padding == VALID) * (np.array(kernel) - 1) * dilation
    return tuple(-(-room // stride))


@case(
    [*ALL, "hybrid"],
    same=(SAME, (2, 1), (1, 1), RELU6, 0),
    valid=(VALID, (1, 2), (1, 1), NONE, 0),
    dilated=(SAME, (1, 1), (2, 3), RELU1, 0),
    one_scale=(SAME, (2, 2), (1, 1), RELU, None),
)
def conv(m, padding, stride, dilation, fused, axis):
    x, w = m.input(2, 9, 8, 5), m.weights(6, 3, 2, 5, axis=axis)
    options = s.Conv2DOptionsT(padding, *stride[::-1], fused, *dilation[::-1])
    shape = (2, *slid((9, 8), (3, 2), padding, stride, dilation), 6)
    m.op("CONV_2D", [x, w, m.bias(6, x, w)], shape, options=options)


@case([*SIGNED, "hybrid"])
def grouped_conv(m):
    x, w = m.input(1, 6, 6, 6), m.weights(4, 3, 3, 3, axis=0)
    options = s.Conv2DOptionsT(SAME, 1, 1)
    m.op("CONV_2D", [x, w, m.bias(4, x, w)], (1, 6, 6, 4), options=options)


@case(
    [*ALL, "hybrid"],
    same=(SAME, (2, 2), (1, 1), 1),
    dilated=(VALID, (1, 1), (2, 1), 1),
    multiplied=(SAME, (1, 2), (1, 1), 3),
)
def depthwise(m, padding, stride, dilation, times):
    x, w = m.input(2, 9, 8, 4), m.weights(1, 3, 3, 4 * times, axis=3)
    options = s.DepthwiseConv2DOptionsT(
        padding, *stride[::-1], times, RELU, *dilation[::-1]
    )
    shape = (2, *slid((9, 8), (3, 3), padding, stride, dilation), 4 * times)
    m.op("DEPTHWISE_CONV_2D", [x, w, m.bias(4 * times, x, w)], shape, options=options)


@case(ALL, same=(SAME, (10, 12)), valid=(VALID, (11, 13)))
def transpose_conv(m, padding, image):
    x, w, shape = m.input(1, 5, 4, 3), m.weights(6, 3, 4, 3, axis=0), (1, *image, 6)
    options = s.TransposeConvOptionsT(padding, 3, 2, RELU)
    inputs = [m.const(shape), w, x, m.bias(6, x, w)]
    m.op("TRANSPOSE_CONV", inputs, shape, options=options)


@case(
    [*ALL, "hybrid"],
    flat=(None, True, False),
    by_channel=(0, True, True),
    no_bias=(None, False, True),
)
def dense(m, axis, biased, kept):
    x, w = m.input(4, 5, 24), m.weights(17, 24, axis=axis)
    options = s.FullyConnectedOptionsT(RELU, 0, kept, kept)
    inputs = [x, w, m.bias(17, x, w) if biased else None]
    m.op("FULLY_CONNECTED", inputs, (4, 5, 17) if kept else (20, 17), options=options)


@case(
    ["int16"],
    dense=("FULLY_CONNECTED", (9, 4), 0, s.FullyConnectedOptionsT()),
    conv=("CONV_2D", (9, 1, 1, 4), 0, s.Conv2DOptionsT(SAME, 1, 1)),
)
def short_bias(m, name, shape, axis, options):
    x, w = m.input(1, 7, 7, 4), m.weights(*shape, axis=axis)
    options.keepNumDims = True
    bias = m.bias(shape[axis], x, w, "int32")
    m.op(name, [x, w, bias], (1, 7, 7, shape[axis]), options=options)


@case(
    ["int8", "uint8"],
    conv=("CONV_2D", 0, s.Conv2DOptionsT(SAME, 1, 1)),
    depthwise=("DEPTHWISE_CONV_2D", 3, s.DepthwiseConv2DOptionsT(SAME, 1, 1, 100)),
    transposed=("TRANSPOSE_CONV", 0, s.TransposeConvOptionsT(SAME, 1, 1)),
    dense=("FULLY_CONNECTED", 0, s.FullyConnectedOptionsT(NONE, 0, True)),
)
def near_ties(m, name, axis, options):
    """Each sum is huge and close to a tie, so the last bits of the factor show."""
    x, shape = m.input(1, 6, 6, 1), (1, 6, 6, 100)
    ones = np.ones((100, 1) if "FULLY" in name else np.roll((100, 1, 1, 1), axis))
    w = m.const(ones, m.dtype, scale=m.rng.uniform(0.01, 0.02))
    form, scale = m.format(4e5), np.float64(x.scale) * w.scale
    ties = (np.arange(-50, 50) + 0.5) * np.float32(form["scale"]) / scale
    inputs = [x, w, m.const(ties, scale=scale)]
    if name == "TRANSPOSE_CONV":
        inputs = [m.const(shape), w, x, inputs[2]]
    m.op(name, inputs, shape, form, options)


@case(["int8"])
def four_bit_weights(m):
    x, nibbles = m.input(3, 10), m.rng.bytes(35)
    w = m.tensor((7, 10), "int4", 0.03, data=nibbles)
    options = s.FullyConnectedOptionsT()
    m.op("FULLY_CONNECTED", [x, w, m.bias(7, x, w)], (3, 7), options=options)


@case(FLOAT)
def weights_at_the_end(m):
    """Models of more than 2 GiB keep them there."""
    x, w = m.input(3, 10), m.weights(7, 10)
    m.tail = m.buffers[-1].data.tobytes()
    m.buffers[-1] = s.BufferT(offset=TAIL_START, size=len(m.tail))
    m.op("FULLY_CONNECTED", [x, w, None], (3, 7), options=s.FullyConnectedOptionsT())


@case(FLOAT)
def half_weights(m):
    x, w = m.input(3, 10), m.const(m.rng.normal(size=(7, 10)), "float16")
    w = m.op("DEQUANTIZE", [w], w.shape)
    m.op("FULLY_CONNECTED", [x, w, None], (3, 7), options=s.FullyConnectedOptionsT())


@case(["float32", "int8"], plain=(False,), transposed=(True,))
def batch_matmul(m, transposed):
    a, b = (
        (m.input(2, 3, 6, 5), m.input(3, 7, 6))
        if transposed
        else (m.input(2, 3, 5, 6), m.input(3, 6, 7))
    )
    options = s.BatchMatMulOptionsT(transposed, transposed)
    m.op("BATCH_MATMUL", [a, b], (2, 3, 5, 7), m.format(30), options)


@case(
    ALL,
    average_same=("AVERAGE_POOL_2D", SAME, NONE),
    average_valid=("AVERAGE_POOL_2D", VALID, RELU),
    max_same=("MAX_POOL_2D", SAME, RELU1),
)
def pool(m, name, padding, fused):
    form, options = m.format(4), s.Pool2DOptionsT(padding, 1, 2, 4, 3, fused)
    shape = (2, *slid((9, 8), (3, 4), padding, (2, 1)), 5)
    m.op(name, [m.input(2, 9, 8, 5, form=form)], shape, form, options)


@case(
    ALL,
    add=("ADD", s.AddOptionsT(RELU6, False), (2, 40, 70, 8)),
    add_broadcast=("ADD", s.AddOptionsT(NONE, False), (8,)),
    sub=("SUB", s.SubOptionsT(NONE, False), (2, 1, 70, 8)),
    mul=("MUL", s.MulOptionsT(RELU), (2, 1, 1, 8)),
)
def binary(m, name, options, other):
    m.op(
        name, [m.input(2, 40, 70, 8), m.input(*other)], (2, 40, 70, 8), options=options
    )


@case(SIGNED)
def squared_difference(m):
    m.op("SQUARED_DIFFERENCE", [m.input(40, 9), m.input(9)], (40, 9), m.format(40))


@case(ALL, maximum=("MAXIMUM",), minimum=("MINIMUM",))
def choice(m, name):
    form = m.format(4)
    m.op(name, [m.input(9, 8, form=form), m.input(8, form=form)], (9, 8), form)


@case(
    FLOAT,
    **{name.lower(): (name,) for name in ["DIV", "POW", "FLOOR_DIV", "FLOOR_MOD"]},
)
def on_positives(m, name):
    x = m.op("EXP", [m.input(30)], (30,))
    options = s.DivOptionsT() if name == "DIV" else None
    m.op(name, [x, m.op("SQRT", [x], (30,))], (30,), options=options)


UNARY = [
    "ABS",
    "NEG",
    "LOG",
    "RSQRT",
    "SIN",
    "COS",
    "FLOOR",
    "CEIL",
    "ROUND",
    "SQUARE",
    "L2_NORMALIZATION",
]


@case(FLOAT, **{name.lower(): (name,) for name in UNARY})
def unary(m, name):
    x = m.input(5, 9)
    if name in ("LOG", "RSQRT"):
        x = m.op("EXP", [x], x.shape)
    m.op(name, [x], x.shape, options=s.L2NormOptionsT() if "L2" in name else None)


@case(
    ALL,
    relu=("RELU", None),
    leaky=("LEAKY_RELU", s.LeakyReluOptionsT(0.15)),
    negative=("LEAKY_RELU", s.LeakyReluOptionsT(-0.6)),
)
def rectifier(m, name, options):
    m.op(name, [m.input(30000)], (30000,), options=options)


@case(ALL)
def relu6(m):
    form = m.format(9)
    m.op("RELU6", [m.input(2000, form=form)], (2000,), form)


@case(["float32", "uint8"], one=("RELU_N1_TO_1",), unit=("RELU_0_TO_1",))
def clip(m, name):
    m.op(name, [m.input(2000)], (2000,), m.format(2))


@case(BYTES)
def prelu(m):
    slopes = m.const(m.rng.uniform(0, 100, (1, 8)), **m.format(1))
    m.op("PRELU", [m.input(1, 9, 9, 8), slopes], (1, 9, 9, 8))


@case(BYTES, narrow=(1,), middling=(5,), wide=(40,), huge=(900,))
def hard_swish(m, bound):
    m.op("HARD_SWISH", [m.input(2000, form=m.format(bound))], (2000,), m.format(bound))


@case(["float32", "uint8"], exact=(False,), approximate=(True,))
def gelu(m, approximate):
    m.op("GELU", [m.input(2000)], (2000,), options=s.GeluOptionsT(approximate))


def unit(m, signed=False):
    """Returns the format that TFLite requires of results between 0, or -1, and 1."""
    scale, zero = {
        "int8": (1 / 128, 0) if signed else (1 / 256, -128),
        "uint8": (1 / 128, 128) if signed else (1 / 256, 0),
        "int16": (1 / 32768, 0),
    }.get(m.kind, (None, 0))
    return {"dtype": m.dtype, "scale": scale, "zero": zero}


@case(
    ALL,
    **{
        f"{name.lower()}_{bound}": (name, bound)
        for name in ["LOGISTIC", "TANH"]
        for bound in [1, 8, 30]
    },
)
def curve(m, name, bound):
    form = m.format(bound)
    if m.kind == "int16" and bound == 8:
        form["scale"] = 2**-12
    m.op(name, [m.input(20000, form=form)], (20000,), unit(m, name == "TANH"))


@case(ALL, short=(10, 8, 1), long=(1001, 3, 1), sharp=(12, 60, 0.7))
def softmax(m, width, bound, beta):
    x = m.input(30, width, form=m.format(bound))
    m.op("SOFTMAX", [x], x.shape, unit(m), s.SoftmaxOptionsT(beta))


@case(["int8"])
def softmax_to_int16(m):
    form = {"dtype": "int16", "scale": 2**-16, "zero": -32768}
    m.op("SOFTMAX", [m.input(30, 12)], (30, 12), form, s.SoftmaxOptionsT(1))


@case(
    ALL,
    mean=("MEAN", [1, 2], True, (4, 1, 1, 30), 1),
    mean_last=("MEAN", [-1], False, (4, 7, 5), 1),
    sum=("SUM", [2], False, (4, 7, 30), 12),
    max_on_litert=("REDUCE_MAX", [0, 2], False, (7, 30), None),
    min_on_litert=("REDUCE_MIN", [1], True, (4, 1, 5, 30), None),
)
def reduce(m, name, axes, kept, shape, bound):
    form = m.format(4)
    inputs = [m.input(4, 7, 5, 30, form=form), m.const(axes)]
    m.op(
        name, inputs, shape, m.format(bound) if bound else form, s.ReducerOptionsT(kept)
    )


@case(BYTES, max=("ARG_MAX", s.ArgMaxOptionsT), min=("ARG_MIN", s.ArgMinOptionsT))
def arg(m, name, options):
    inputs = [m.input(1, 9, 9, 21), m.const([3])]
    m.op(name, inputs, (1, 9, 9), {"dtype": "int32"}, options(s.TensorType.INT32))


@case(
    BYTES,
    **{
        f"{name.lower()}_{mode}_{size[0]}": (name, mode, size)
        for name in ["BILINEAR", "NEAREST_NEIGHBOR"]
        for mode in ["plain", "corners", "centres"]
        for size in [(33, 14), (4, 23)]
    },
)
def resize(m, name, mode, size):
    options = (
        s.ResizeBilinearOptionsT
        if name == "BILINEAR"
        else s.ResizeNearestNeighborOptionsT
    )
    form, options = m.format(4), options(mode == "corners", mode == "centres")
    inputs = [m.input(2, 9, 7, 3, form=form), m.const(size)]
    m.op(f"RESIZE_{name}", inputs, (2, *size, 3), form, options)


@case(["int16"])
def resize_on_litert(m):
    form, options = m.format(4), s.ResizeBilinearOptionsT(False, True)
    inputs = [m.input(1, 9, 7, 3, form=form), m.const([20, 11])]
    m.op("RESIZE_BILINEAR", inputs, (1, 20, 11, 3), form, options)


@case(["int8", "int16", "uint8"], float32=("float32",), int8=("int8",))
@case(["int8", "int16"], int16=("int16",))
def quantize_from(m, dtype):
    m.op("QUANTIZE", [m.input(30000, form=m.format(4, dtype))], (30000,))


@case(["int8"])
def quantize_ties(m):
    form = {"dtype": "int8", "scale": 2, "zero": 3}
    real = {"dtype": "float32"}
    whole = m.op("FLOOR", [m.input(300, form=real)], (300,), real)
    m.op("QUANTIZE", [whole], (300,), form)


@case(["int8", "int16", "uint8"])
def dequantize(m):
    m.op("DEQUANTIZE", [m.input(300)], (300,), {"dtype": "float32"})


@case(["uint8"])
def cast(m):
    m.op("CAST", [m.input(300, form={"dtype": "uint8"})], (300,), {"dtype": "float32"})


def strided(**masks):
    return s.StridedSliceOptionsT(
        **{name + "Mask": bits for name, bits in masks.items()}
    )


# Each takes an input of shape (2, 4, 6, 8), and then the listed constants.
MOVES = {
    "reshape": ("RESHAPE", [[-1, 12]], (32, 12), None),
    "reshape_by_option": ("RESHAPE", [], (8, 48), s.ReshapeOptionsT([8, -1])),
    "expand": ("EXPAND_DIMS", [-2], (2, 4, 6, 1, 8), None),
    "transpose": ("TRANSPOSE", [[2, 0, 3, 1]], (6, 2, 8, 4), None),
    "slice": ("SLICE", [[1, 0, 2, 3], [1, -1, 3, -1]], (1, 4, 3, 5), None),
    "stride": (
        "STRIDED_SLICE",
        [[0, -1, 1, 9], [2, 0, 99, 2], [1, 1, 2, -3]],
        (2, 3, 2),
        strided(shrinkAxis=2),
    ),
    "stride_open": (
        "STRIDED_SLICE",
        [[1, 1, 1, 1], [1, 1, -2, 1], [1, -1, 1, 3]],
        (2, 2, 4, 3),
        strided(begin=5, end=11),
    ),
    "pad": ("PAD", [[[0, 0], [1, 2], [0, 3], [1, 0]]], (2, 7, 9, 9), None),
    "reverse": ("REVERSE_V2", [[1]], (2, 4, 6, 8), None),
    "unpack": ("UNPACK", [], [(2, 6, 8)] * 4, s.UnpackOptionsT(4, 1)),
    "split_by_sizes": (
        "SPLIT_V",
        [[1, -1, 2], 2],
        [(2, 4, 1, 8), (2, 4, 3, 8), (2, 4, 2, 8)],
        s.SplitVOptionsT(3),
    ),
}
BYTE_MOVES = {
    "gather_nd": ("GATHER_ND", [[[1, 3], [0, 2], [1, 0]]], (3, 6, 8), None),
    "gather": (
        "GATHER",
        [[[5, 0, 2], [2, 1, 1]]],
        (2, 4, 2, 3, 8),
        s.GatherOptionsT(2),
    ),
    "to_batch_on_litert": (
        "SPACE_TO_BATCH_ND",
        [[2, 3], [[1, 1], [2, 1]]],
        (12, 3, 3, 8),
        None,
    ),
    "from_batch": ("BATCH_TO_SPACE_ND", [[2, 1], [[1, 2], [0, 1]]], (1, 5, 5, 8), None),
    "to_depth": ("SPACE_TO_DEPTH", [], (2, 2, 3, 32), s.SpaceToDepthOptionsT(2)),
    "from_depth": ("DEPTH_TO_SPACE", [], (2, 8, 12, 2), s.DepthToSpaceOptionsT(2)),
    "reflect": (
        "MIRROR_PAD",
        [[[0, 0], [3, 1], [0, 2], [0, 0]]],
        (2, 8, 8, 8),
        s.MirrorPadOptionsT(0),
    ),
    "mirror": (
        "MIRROR_PAD",
        [[[0, 0], [4, 1], [0, 2], [0, 0]]],
        (2, 9, 8, 8),
        s.MirrorPadOptionsT(1),
    ),
}
LITERT_MOVES = {
    "tile": ("TILE", [[1, 2, 1, 3]], (2, 8, 6, 24), None),
    "ellipsis": (
        "STRIDED_SLICE",
        [[0, 0, 2], [0, 0, 5], [1, 1, 1]],
        (2, 4, 6, 1, 3),
        strided(ellipsis=1, newAxis=2),
    ),
}


def move(m, name, constants, shape, options):
    form = m.format(4)
    m.op(
        name,
        [m.input(2, 4, 6, 8, form=form), *map(m.const, constants)],
        shape,
        form,
        options,
    )


case(ALL, **MOVES)(move)
case(BYTES, **BYTE_MOVES)(move)
case(["float32", "uint8"], **LITERT_MOVES)(move)


@case(FLOAT, div=("FLOOR_DIV",), mod=("FLOOR_MOD",))
def floored_integers(m, name):
    whole = {"dtype": "int32"}
    m.op(name, [m.input(20, 2, form=whole), m.const([7, -3])], (20, 2), whole)


@case(BYTES)
def pad_with_value(m):
    form = m.format(4)
    inputs = [m.input(3, 4, form=form), m.const([[1, 0], [2, 2]]), m.const(7, **form)]
    m.op("PADV2", inputs, (4, 8), form)


@case(ALL)
def split_and_squeeze(m):
    form = m.format(4)
    inputs = [m.const(-1), m.input(1, 5, 3, form=form)]
    part = m.op("SPLIT", inputs, [(1, 5, 1)] * 3, form, s.SplitOptionsT(3))
    m.op("SQUEEZE", [part], (1, 5), form, s.SqueezeOptionsT([-1]))


@case(ALL)
def join(m):
    form = m.format(4)
    other = m.format(3) if m.kind == "uint8" else form  # Only it may differ.
    a, b = m.input(9, 30, form=form), m.input(9, 30, form=other)
    y = m.op("CONCATENATION", [a, b], (9, 60), form, s.ConcatenationOptionsT(-1))
    m.op("PACK", [y, y], (9, 2, 60), form, s.PackOptionsT(2, 1))


@case(FLOAT)
def computed_shapes(m):
    x, whole = m.input(3, 4, 5), {"dtype": "int32"}
    shape = m.op("SHAPE", [x], (3,), whole, s.ShapeOptionsT(s.TensorType.INT32))
    first = [shape, m.const([0]), m.const([1]), m.const([1])]
    batch = m.op("STRIDED_SLICE", first, (), whole, strided(shrinkAxis=1))
    shape = m.op("PACK", [batch, m.const(20)], (2,), whole, s.PackOptionsT(2, 0))
    halves = m.op("FILL", [shape, m.const(0.5, "float32")], (3, 20))
    flat = m.op("RESHAPE", [x, shape], (3, 20))
    m.op("ADD", [flat, halves], (3, 20), options=s.AddOptionsT())


def lstm(m, time_major, limit, cell_scale=2**-12, extras=""):
    batch, inputs, width = 2, 7, 12
    out = 5 if "projection" in extras else width
    lead = () if "step" in extras else (6, batch) if time_major else (batch, 6)
    x, form = m.input(*lead or [batch], inputs), m.format(1)
    gates = ["coupled" not in extras, True, True, True]

    def each(make, wanted=True, gates=gates):
        return [make() if present and wanted else None for present in gates]

    w = each(partial(m.weights, width, inputs, bound=0.6))
    cell = {"dtype": "int16", "scale": cell_scale} if m.quantized else form
    operands = [
        x,
        *w,
        *each(partial(m.weights, width, out, bound=0.9)),
        *each(partial(m.weights, width), "peepholes" in extras, gates[:3]),
        *[weights and m.bias(width, x, weights) for weights in w],
        *([m.weights(out, width), m.bias(out, x, x)] if out != width else [None] * 2),
        m.tensor((batch, out), **form, isVariable=True),
        m.tensor((batch, width), **cell, isVariable=True),
        *each(partial(m.bias, width, x, x), "norm" in extras),
    ]
    if not lead:
        m.op("LSTM", operands, (batch, out), form, s.LSTMOptionsT(TANH, limit, 0.2))
        return
    options = s.UnidirectionalSequenceLSTMOptionsT(
        TANH, limit, 0, time_major, time_major
    )
    m.op("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, (*lead, out), form, options)


case([*SIGNED, "hybrid"], by_time=(True, 10), clipped=(False, 0.7))(lstm)
case(
    ["int8"],
    coarse_cell=(True, 0, 2**-11),
    coarser_cell=(True, 0, 2**-9),
    fine_cell=(False, 0, 2**-15),
)(lstm)
case(
    ["float32", "hybrid"],
    peepholes=(True, 0, None, "peepholes projection"),
    coupled=(False, 3, None, "coupled peepholes norm"),
    step=(False, 3, None, "step projection norm"),
)(lstm)


@case(
    ["float32", "uint8"],
    fast=(False, 1, 0.5),
    few=(False, 1, 3.9),
    two_classes=(False, 2, 0.5),
    regular=(True, 1, 0.5),
    regular_few=(True, 1, 3.9),
)
def detect(m, regular, classes, threshold):
    anchors = np.hstack(
        [m.rng.uniform(0, 1, (60, 2)), m.rng.uniform(0.3, 0.7, (60, 2))]
    )
    if m.quantized:
        anchors = m.const(anchors * 255, "uint8", scale=1 / 255)
    else:
        anchors = m.const(anchors, "float32")
    options = {
        "max_detections": 20,
        "max_classes_per_detection": classes,
        "detections_per_class": 6,
        "use_regular_nms": regular,
        "nms_score_threshold": threshold,
        "nms_iou_threshold": 0.45,
        "num_classes": 4,
    } | {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 6.0}
    inputs = [m.input(1, 60, 4), m.input(1, 60, 5), anchors]
    custom = flexbuffers.Dumps(options)
    m.op(
        "TFLite_Detection_PostProcess",
        inputs,
        [()] * 4,
        {"dtype": "float32"},
        custom=custom,
    )


@case([*ALL, "hybrid"])
def network(m):
    """The tests that need no peers keep a copy of this one."""
    x, w, form = m.input(1, 6, 6, 2), m.weights(4, 3, 3, 2, axis=0), m.format(4)
    options = s.Conv2DOptionsT(SAME, 1, 1, RELU6)
    x = m.op("CONV_2D", [x, w, m.bias(4, x, w)], (1, 6, 6, 4), options=options)
    w = m.weights(1, 3, 3, 4, axis=3)
    options = s.DepthwiseConv2DOptionsT(SAME, 1, 1, 1)
    y = m.op("DEPTHWISE_CONV_2D", [x, w, m.bias(4, x, w)], x.shape, options=options)
    x = m.op("ADD", [x, y], x.shape, form, s.AddOptionsT(NONE, False))
    options = s.Pool2DOptionsT(SAME, 2, 2, 3, 3)
    x = m.op("AVERAGE_POOL_2D", [x], (1, 3, 3, 4), form, options)
    x = m.op("RESHAPE", [x, m.const([-1, 12])], (3, 12), form)
    w, options = m.weights(5, 12), s.FullyConnectedOptionsT()
    x = m.op("FULLY_CONNECTED", [x, w, m.bias(5, x, w)], (3, 5), options=options)
    m.op("SOFTMAX", [x], x.shape, unit(m), s.SoftmaxOptionsT(1))


def write(folder, name, file, run):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    inputs, outputs = ports(file)
    feed = {
        port: rng.uniform(-4, 4, shape).astype(dtype)
        if dtype.kind == "f"
        else rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
        for port, shape, dtype in inputs
    }
    want = run(file, list(feed.values()))
    if b"TFLite_Detection_PostProcess" in file:
        # LiteRT leaves the places after the last detection as it found them.
        used = int(want[3][0]) * (2 if "two_classes" in name else 1)
        for listed in want[:3]:
            listed[:, used:] = 0
    (folder / f"{name}.tflite").write_bytes(file)
    np.savez(folder / f"{name}.in.npz", **feed)
    np.savez(folder / f"{name}.out.npz", **dict(zip(outputs, want, strict=True)))


def kind_of(file):
    graph = s.ModelT.InitFromPackedBuf(file).subgraphs[0]
    types = {t.type for t in graph.tensors}
    computed = {graph.tensors[op.outputs[0]].type for op in graph.operators}
    computed |= {graph.tensors[i].type for i in graph.inputs}
    for name in ["uint8", "int8", "int16"]:
        if getattr(s.TensorType, name.upper()) in computed:
            return name
    return "hybrid" if s.TensorType.INT8 in types else "float32"


def main(folder, *paths):
    models = []
    for path in map(Path, paths):
        file = with_logits(path.read_bytes())
        models.append((path.stem, kind_of(file), file))
    for label, kind, build, arguments in [] if paths else CASES:
        m = Model(kind, zlib.crc32(label.encode()) + int(os.getenv("SEED", "0")))
        build(m, *arguments)
        models.append((label, kind, m.file()))
    for label, kind, file in models:
        on_micro = kind in ("int8", "int16") and "on_litert" not in label
        write(
            Path(folder), f"{label}-{kind}", file, run_micro if on_micro else run_litert
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
