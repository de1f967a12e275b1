package quant

import (
	"context"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/quant/internal/solve"
	"npulab/npu/ref"
)

// layout views weights as a stack of matrices, each with k inputs and n outputs.
type layout struct {
	shape       npu.Shape // as they are stored
	stack, k, n int
	// outputsFirst says that a matrix is stored as [n, k].
	outputsFirst bool
	// Input i of matrix s reads the activation's channel s*stride + i%width.
	width, stride int
}

func (l layer) stack() int {
	if l.weights.role == ofConv {
		return max(1, l.node.Attrs().Int("groups"))
	}
	return 1
}

func (l layer) layout() layout {
	shape := l.weights.Shape()
	switch last := len(shape) - 1; {
	case l.weights.role == ofLookup:
		return layout{shape, 1, shape[1], shape[0], true, shape[1], 0}
	case l.weights.role == ofConv:
		stored := slices.Concat(shape[:1], shape[2:], shape[1:2])
		return layout{stored, l.stack(), shape[1:].Len(), shape[0] / l.stack(), true, shape[1], shape[1]}
	case last == 0:
		shape = append(shape, 1)
	case l.weights.role == leftOfMatMul:
		shape[last-1], shape[last] = shape[last], shape[last-1]
	}
	rows := len(shape) - 2
	return layout{shape, shape[:rows].Len(), shape[rows], shape[rows+1], false, shape[rows], 0}
}

func (l layout) channels() int { return (l.stack-1)*l.stride + l.width }

func (l layout) channel(matrix, input int) int { return matrix*l.stride + input%l.width }

// groups is the number of scales of an output.
func (l layout) groups(group int) int {
	if group == 0 {
		return 1
	}
	return (l.k + group - 1) / group
}

func (l layout) scaleShape(group int) npu.Shape {
	if l.outputsFirst {
		return npu.Shape{l.stack * l.n, l.groups(group)}
	}
	return append(slices.Clone(l.shape[:len(l.shape)-2]), l.groups(group), l.n)
}

// strip is some columns of one matrix of a stack.
type strip struct{ matrix, first, n int }

// stripWidth bounds how many weights are held as floats at once, whatever the size of the layer.
const stripWidth = 128

func (l layout) strips() (all []strip) {
	for s := range l.stack {
		for first := 0; first < l.n; first += stripWidth {
			all = append(all, strip{s, first, min(stripWidth, l.n-first)})
		}
	}
	return all
}

// eachRun visits the rows of m, a strip of matrices with m.Rows rows, with where each is stored.
func (l layout) eachRun(at strip, m solve.Matrix, visit func(offset int, run []float32)) {
	if l.outputsFirst {
		visit((at.matrix*l.n+at.first)*m.Rows, m.Transposed().Data)
		return
	}
	for r := range m.Rows {
		visit((at.matrix*m.Rows+r)*l.n+at.first, m.Row(r))
	}
}

// floats are a layer's weights before quantization.
type floats struct {
	layout
	tensor *npu.Tensor
}

// readWeights makes no copy of a matrix that is stored in floats.
func readWeights(ctx context.Context, l layer) (floats, error) {
	w, f := l.weights.Value, floats{layout: l.layout()}
	if stored, transposed := storedMatrix(w); stored != nil {
		f.tensor, f.outputsFirst = stored.Data(), transposed != (l.weights.role != rightOfMatMul)
		return f, nil
	}
	t, err := ref.Eval(w, ref.WithContext(ctx))
	if err != nil {
		return f, err
	}
	f.tensor, f.outputsFirst = t, l.weights.role != rightOfMatMul
	if l.weights.role == ofConv {
		f.tensor, err = ref.Eval(channelsLast(npu.NewGraph("").Const("", t), ofConv), ref.WithContext(ctx))
	}
	return f, err
}

// read returns a strip as [k, at.n].
func (f floats) read(at strip) solve.Matrix {
	m, first, step := solve.New(f.k, at.n), at.matrix*f.k*f.n+at.first, f.n
	if f.outputsFirst {
		m.Rows, m.Cols, first, step = at.n, f.k, (at.matrix*f.n+at.first)*f.k, f.k
	}
	for r := range m.Rows {
		f.tensor.DType().LoadFloat32s(m.Row(r), f.tensor.Bytes(), first+r*step)
	}
	if f.outputsFirst {
		return m.Transposed()
	}
	return m
}

// channelsLast moves the axis that a layer sums over to the end.
func channelsLast(x *npu.Value, r role) *npu.Value {
	switch r {
	case ofConv:
		return npu.Transpose(x, slices.Concat([]int{0}, lists.Range(2, len(x.Shape())), []int{1})...)
	case rightOfMatMul:
		return swapLastAxes(x)
	}
	return x
}

// channelsBack undoes [channelsLast].
func channelsBack(x *npu.Value, r role) *npu.Value {
	if last := len(x.Shape()) - 1; r == ofConv {
		return npu.Transpose(x, append([]int{0, last}, lists.Range(1, last)...)...)
	}
	return channelsLast(x, r)
}

// swapLastAxes transposes matrices. It leaves a vector, a scalar or nil as it is.
func swapLastAxes(x *npu.Value) *npu.Value {
	if x == nil || len(x.Shape()) < 2 {
		return x
	}
	rank := len(x.Shape())
	return npu.Transpose(x, append(lists.Range(0, rank-2), rank-1, rank-2)...)
}
