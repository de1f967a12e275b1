package tflite

import (
	"npulab/npu"
	"npulab/npu/affine"
)

var importers = map[string]importer{
	"CONV_2D": conv, "DEPTHWISE_CONV_2D": depthwiseConv, "TRANSPOSE_CONV": transposeConv,
	"FULLY_CONNECTED": fullyConnected, "BATCH_MATMUL": batchMatMul,
	"LSTM": lstmStep, "UNIDIRECTIONAL_SEQUENCE_LSTM": sequenceLSTM,

	"AVERAGE_POOL_2D": averagePool, "MAX_POOL_2D": maxPool,
	"RESIZE_BILINEAR": resizeBilinear, "RESIZE_NEAREST_NEIGHBOR": resizeNearest,

	"MEAN": reduction(npu.ReduceMean, affine.Mean), "SUM": reduction(npu.ReduceSum, affine.Sum),
	"REDUCE_MAX": extreme(npu.ReduceMax), "REDUCE_MIN": extreme(npu.ReduceMin),
	"ARG_MAX": placeOfExtreme(1), "ARG_MIN": placeOfExtreme(0),

	"ADD": arithmetic(npu.Add, affine.Add), "SUB": arithmetic(npu.Sub, affine.Sub), "MUL": arithmetic(npu.Mul, affine.Mul),
	"DIV": arithmetic(npu.Div, nil), "POW": arithmetic(npu.Pow, nil), "FLOOR_DIV": arithmetic(floorDiv, nil), "FLOOR_MOD": arithmetic(floorMod, nil),
	"SQUARED_DIFFERENCE": arithmetic(func(a, b *npu.Value) *npu.Value { return square(npu.Sub(a, b)) }, squaredDifference),
	"MAXIMUM":            choice(npu.Max), "MINIMUM": choice(npu.Min),

	"QUANTIZE": quantize, "DEQUANTIZE": func(n *node) *npu.Value { return n.reals(n.input(0)) }, "CAST": cast,

	"RELU": clip(relu), "RELU6": clip(activation{0, 6}), "RELU_N1_TO_1": clip(activation{-1, 1}), "RELU_0_TO_1": clip(activation{0, 1}),
	"LEAKY_RELU": leakyReLU, "PRELU": parametricReLU, "HARD_SWISH": hardSwish, "GELU": gelu, "SOFTMAX": softmax,
	"LOGISTIC": curve("Sigmoid", affine.Logistic), "TANH": curve("Tanh", affine.Tanh),

	"ABS": plain("Abs"), "NEG": plain("Neg"), "EXP": plain("Exp"), "LOG": plain("Log"), "SQRT": plain("Sqrt"),
	"SIN": plain("Sin"), "COS": plain("Cos"), "FLOOR": plain("Floor"), "CEIL": plain("Ceil"), "ROUND": plain("Round"),
	"RSQRT":            func(n *node) *npu.Value { return npu.Reciprocal(npu.Sqrt(n.plain(0))) },
	"SQUARE":           func(n *node) *npu.Value { return square(n.plain(0)) },
	"L2_NORMALIZATION": normalize,

	"RESHAPE": reshape, "SQUEEZE": squeeze, "EXPAND_DIMS": expandDims, "TRANSPOSE": transpose, "SHAPE": shapeOf,
	"CONCATENATION": concatenation, "PACK": pack, "UNPACK": unpack, "SPLIT": split, "SPLIT_V": splitBySizes,
	"SLICE": slice, "STRIDED_SLICE": stridedSlice, "GATHER": gather, "GATHER_ND": gatherND, "REVERSE_V2": reverse, "TILE": tile, "FILL": fill,
	"PAD": pad, "PADV2": pad, "MIRROR_PAD": mirrorPad,
	"SPACE_TO_BATCH_ND": spaceToBatch, "BATCH_TO_SPACE_ND": batchToSpace, "SPACE_TO_DEPTH": spaceToDepth, "DEPTH_TO_SPACE": depthToSpace,

	"TFLite_Detection_PostProcess": detect,
}
