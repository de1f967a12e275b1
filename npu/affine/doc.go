// Package affine computes on integers that stand for the real numbers (q - zero) · scale.
// Its functions write themselves out as operators of package npu, so they need no lowering of their own.
//
// A [Tensor] has scales and zero points that are values of the graph, and may vary along its axes.
// [Product] and [Conv] take the zero points out of its sums, so that a matrix unit sees plain integers.
//
// A [Fixed] has one scale and zero point, which are known. [Add], [Mul], [Mean], [AveragePool] and [Softmax]
// follow TFLite Micro bit for bit. On I8 they use only I8, I32 and operators of the class [npu.Simple], so a
// device with no float unit and no divider runs them.
//
// As in package npu, a fault is kept by the graph, and [npu.Graph.Err] reports it.
package affine
