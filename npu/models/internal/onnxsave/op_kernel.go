package onnxsave

// kernelDomain is that of the nodes whose type is the name of a user's kernel.
const kernelDomain = "npulab"

// kernel writes a node that gives one of the kernel's outputs. The file does not hold the code.
func (n *node) kernel() tensor {
	op, y := n.Op(), tensor{n.fresh(n.stem), n.DType()}
	var node message
	for i, x := range n.operands {
		node = node.Text(1, n.as(x, n.Inputs()[i].DType()).name)
	}
	for range op.Output {
		node = node.Text(2, "")
	}
	n.graph, n.hasKernels = n.graph.Bytes(1, node.Text(2, y.name).Text(3, y.name).Text(4, op.Type()).Text(7, kernelDomain)), true
	return y
}
