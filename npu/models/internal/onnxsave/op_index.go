package onnxsave

import "npulab/npu"

func transpose(n *node) tensor {
	if len(n.Shape()) == 0 {
		return n.operands[0]
	}
	return n.apply("Transpose", attrs{"perm": n.Attrs().Ints("perm")}, n.in(0, rearranged))
}

func pad(n *node) tensor {
	if len(n.Shape()) == 0 {
		return n.operands[0]
	}
	x, a := n.in(0, portable), n.Attrs()
	return n.apply("Pad", nil, x, n.ints(a.Ints("pads")...), n.scalar(x.dtype, n.DType().Round(a.Float("value"))))
}

func slice(n *node) tensor {
	a := n.Attrs()
	start, step := a.Int("start"), a.Int("step")
	return n.apply("Slice", nil, n.in(0, portable), n.ints(start), n.ints(start+(a.Int("count")-1)*step+1), n.ints(a.Int("axis")), n.ints(step))
}

// unfold gathers at the sums of the windows' starts and the places in a window.
func unfold(n *node) tensor {
	a := n.Attrs()
	multiples := func(count, step int) tensor {
		return n.apply("Range", nil, n.scalar(npu.I64, 0), n.scalar(npu.I64, float64(count*step)), n.scalar(npu.I64, float64(step)))
	}
	starts := n.reshape(multiples(n.Shape()[a.Int("axis")], a.Int("stride")), -1, 1)
	return n.apply("Gather", n.axis(), n.in(0, portable), n.apply("Add", nil, starts, multiples(a.Int("size"), a.Int("dilation"))))
}

func scatterND(n *node) tensor {
	reduction, widen := []string{"none", "add", "mul", "max", "min"}[n.Attrs().Int("combine")], precise
	if reduction == "none" {
		widen = portable
	}
	return n.apply("ScatterND", attrs{"reduction": reduction}, n.in(0, widen), n.indices(), n.in(2, widen))
}

func topK(n *node) tensor {
	a, settings := n.Attrs(), n.axis()
	if settings["largest"] = 0; a.Int("largest") != 0 {
		settings["largest"] = 1
	}
	in := []tensor{n.in(0, precise), n.ints(a.Int("k"))}
	indices := tensor{n.fresh(n.stem), npu.I64}
	n.node("TopK", settings, in, n.fresh(n.stem), indices.name)
	return indices
}

func cumSum(n *node) tensor {
	return n.apply("CumSum", nil, n.in(0, precise), n.scalar(npu.I64, float64(n.Attrs().Int("axis"))))
}

// cumProd is not in this opset. Each round doubles the run that an element is the product of.
func cumProd(n *node) tensor {
	y, axis := n.in(0, precise), n.Attrs().Int("axis")
	size := n.Shape()[axis]
	for run := 1; run < size; run *= 2 {
		earlier := n.apply("Slice", nil, y, n.ints(0), n.ints(size-run), n.ints(axis))
		y = n.apply("Mul", nil, y, n.apply("Pad", nil, earlier, n.ints(run, 0), n.scalar(y.dtype, 1), n.ints(axis)))
	}
	return y
}

// dft puts the signals in a batch, which onnxruntime needs. ONNX's default axis is the registry's.
func dft(n *node) tensor {
	shape := n.Shape()
	return n.reshape(n.apply("DFT", nil, n.reshape(n.in(0, precise), -1, shape[len(shape)-2], 2)), shape...)
}
