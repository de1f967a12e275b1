package onnxsave

import (
	"npulab/npu"
	"npulab/npu/models/internal/onnxpb"
)

// kernel writes a node that gives one of the kernel's outputs. The file does not hold the code.
func (n *node) kernel() tensor {
	op, y := n.Op(), tensor{n.fresh(n.stem), n.DType()}
	in := n.all(func(dtype npu.DType) npu.DType { return dtype })
	n.writer.node(op.Type(), nil, in, append(make([]string, op.Output), y.name)...).Domain = onnxpb.KernelDomain
	n.hasKernels = true
	return y
}
