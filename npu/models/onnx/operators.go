package onnx

import "npulab/npu"

// importers has a row for each operator of the default domain.
var importers = map[string]importer{
	"Abs":                   unary(npu.Abs),
	"Add":                   binaryOp(npu.Add),
	"AveragePool":           averagePool,
	"BatchNormalization":    batchNormalization,
	"Cast":                  cast,
	"CastLike":              castLike,
	"Clip":                  clip,
	"Constant":              constant,
	"ConstantOfShape":       constantOfShape,
	"Conv":                  conv,
	"Cos":                   unary(npu.Cos),
	"DepthToSpace":          depthToSpace,
	"DequantizeLinear":      dequantizeLinear,
	"Div":                   binaryOp(npu.Div),
	"Dropout":               dropout,
	"Elu":                   elu,
	"Erf":                   unary(npu.Erf),
	"Exp":                   unary(npu.Exp),
	"Flatten":               flatten,
	"Gelu":                  gelu,
	"Gemm":                  gemm,
	"GlobalAveragePool":     globalPool(npu.ReduceMean),
	"GlobalMaxPool":         globalPool(npu.ReduceMax),
	"HardSigmoid":           func(n *node) *npu.Value { return hardSigmoid(n.in(0), n.float("alpha", 0.2), n.float("beta", 0.5)) },
	"HardSwish":             unary(func(x *npu.Value) *npu.Value { return npu.Mul(x, hardSigmoid(x, 1.0/6, 0.5)) }),
	"Identity":              func(n *node) *npu.Value { return n.in(0) },
	"InstanceNormalization": instanceNormalization,
	"LayerNormalization":    layerNormalization,
	"LeakyRelu":             func(n *node) *npu.Value { return leaky(n.in(0), scalar(n.in(0), n.float("alpha", 0.01))) },
	"Log":                   unary(npu.Log),
	"LogSoftmax":            softmaxLike(logSoftmax),
	"MatMul":                binaryOp(npu.MatMul),
	"Max":                   variadic(npu.Max),
	"MaxPool":               maxPool,
	"Mean":                  mean,
	"Min":                   variadic(npu.Min),
	"Mul":                   binaryOp(npu.Mul),
	"Neg":                   unary(npu.Neg),
	"PRelu":                 binaryOp(leaky),
	"Pad":                   pad,
	"Pow":                   binaryOp(pow),
	"Reciprocal":            unary(npu.Reciprocal),
	"ReduceL1":              reduction(18, npu.Abs, npu.ReduceSum, nil),
	"ReduceL2":              reduction(18, square, npu.ReduceSum, npu.Sqrt),
	"ReduceMax":             reduction(18, nil, npu.ReduceMax, nil),
	"ReduceMean":            reduction(18, nil, npu.ReduceMean, nil),
	"ReduceMin":             reduction(18, nil, npu.ReduceMin, nil),
	"ReduceSum":             reduction(13, nil, npu.ReduceSum, nil),
	"ReduceSumSquare":       reduction(18, square, npu.ReduceSum, nil),
	"Relu":                  unary(npu.ReLU),
	"Reshape":               reshape,
	"Shape":                 shapeOf,
	"Sigmoid":               unary(npu.Sigmoid),
	"Sin":                   unary(npu.Sin),
	"Softmax":               softmaxLike(npu.Softmax),
	"Softplus":              unary(softplus),
	"SpaceToDepth":          spaceToDepth,
	"Sqrt":                  unary(npu.Sqrt),
	"Squeeze":               squeeze,
	"Sub":                   binaryOp(npu.Sub),
	"Sum":                   variadic(npu.Add),
	"Tanh":                  unary(npu.Tanh),
	"Transpose":             func(n *node) *npu.Value { return npu.Transpose(n.in(0), n.ints("perm")...) },
	"Unsqueeze":             unsqueeze,
}

func unary(op func(x *npu.Value) *npu.Value) importer {
	return func(n *node) *npu.Value { return op(n.in(0)) }
}

func binaryOp(op func(x, y *npu.Value) *npu.Value) importer {
	return func(n *node) *npu.Value { return op(n.in(0), n.in(1)) }
}

func variadic(op func(x, y *npu.Value) *npu.Value) importer {
	return func(n *node) *npu.Value {
		y := n.in(0)
		for i := 1; i < len(n.proto.inputs); i++ {
			y = op(y, n.in(i))
		}
		return y
	}
}
