// Package onnxsave writes graphs as ONNX models, with standard operators only,
// but for users' kernels.
//
// An operator is a row of one table. A composite that has none, or that its row
// declines, is written as its expansion.
package onnxsave

import (
	"cmp"
	"errors"
	"fmt"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/models/internal/expand"
	"npulab/npu/models/internal/onnxpb"
	"npulab/npu/ref"
)

// tensor is a value of the ONNX graph. Its type may be wider than that of the value that it stands for.
type tensor struct {
	name  string
	dtype npu.DType
}

type writer struct {
	model
	taken     map[string]bool
	uses      map[string]int    // of each stem of names
	converted map[tensor]tensor // by the operand's name and the result's type
	literals  map[string]tensor
	stem      string // of the names that are given now
}

// Save writes g to path. Weights that ONNX's 2 GiB cannot hold go to a second file, path + ".data".
func Save(path string, g *npu.Graph) error {
	m, err := convert(g)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return m.save(path, maxModelBytes)
}

func convert(g *npu.Graph) (_ *model, err error) {
	defer abort.Catch(&err)
	g = abort.Must(expand.Pruned(abort.Must(unpacked(g))))
	w := &writer{model{graph: &onnxpb.Graph{Name: cmp.Or(g.Name(), "graph")}}, map[string]bool{}, map[string]int{}, map[tensor]tensor{}, map[string]tensor{}, ""}
	tensors := map[*npu.Value]tensor{}
	for _, in := range g.Inputs() {
		tensors[in], w.taken[in.Name()] = w.input(in.Name(), in), true
	}
	for _, out := range g.Outputs() {
		if w.taken[out.Name] && tensors[out.Value].name != out.Name {
			return nil, fmt.Errorf("an input and an output are both named %q, which ONNX does not allow; rename one", out.Name)
		}
		w.taken[out.Name] = true
	}
	if w.taken[""] {
		return nil, errors.New("an input or an output has no name, which ONNX does not allow; give it one")
	}
	abort.Check(expand.Walk(g, tensors, w.write))
	for _, out := range g.Outputs() {
		w.stem = out.Name
		if y := w.as(tensors[out.Value], out.Value.DType()); y.name != out.Name {
			w.node("Identity", nil, []tensor{y}, out.Name)
		}
		w.graph.Output = append(w.graph.Output, valueInfo(out.Name, out.Value))
	}
	return &w.model, nil
}

// node is an exporter's view of the operator that it writes.
type node struct {
	*writer
	*npu.Value
	operands []tensor
}

// exporter returns the node's result, in any type that holds it, or declines with the zero value.
type exporter func(n *node) tensor

// write is the [expand.Writer].
func (w *writer) write(v *npu.Value, source npu.Source, operands []tensor) (tensor, error) {
	w.stem = source.Name
	n, op := &node{w, v, operands}, v.Op()
	switch {
	case op.Kernel != nil:
		return n.kernel(), nil
	case op.Kind == npu.KindConst:
		return w.constant(v), nil
	case exporters[op.Name] != nil:
		switch y := exporters[op.Name](n); {
		case y == tensor{}:
		case op.Kind == npu.KindView || op.Kind == npu.KindConcat:
			return y, nil
		default:
			return w.as(y, v.DType()), nil // it rounds as the operator does
		}
	}
	return tensor{}, fmt.Errorf("the operator %s has no form in ONNX", op.Name)
}

// constant makes an input of a weight that has no values.
func (w *writer) constant(v *npu.Value) tensor {
	switch {
	case v.Data() == nil:
		return w.input(w.fresh(v.Name()), v)
	case len(v.Shape()) == 0:
		return w.literal(v.Data())
	}
	return w.weight(w.fresh(v.Name()), v.Data())
}

// fresh returns a name that nothing else has.
func (w *writer) fresh(stem string) string {
	name := stem
	for name == "" || w.taken[name] {
		w.uses[stem]++
		name = fmt.Sprintf("%s_%d", stem, w.uses[stem])
	}
	w.taken[name] = true
	return name
}

// emit adds a node whose result has the given type.
func (w *writer) emit(op string, dtype npu.DType, a attrs, in ...tensor) tensor {
	y := w.typed(w.fresh(w.stem), dtype)
	w.node(op, a, in, y.name)
	return y
}

// apply adds a node whose result has the type of its first operand.
func (w *writer) apply(op string, a attrs, in ...tensor) tensor {
	return w.emit(op, in[0].dtype, a, in...)
}

func (w *writer) as(x tensor, dtype npu.DType) tensor {
	key := tensor{x.name, dtype}
	if x.dtype == dtype {
		return x
	}
	if _, ok := w.converted[key]; !ok {
		if x.dtype == npu.I4 || dtype == npu.I4 { // runtimes round a float that they cast straight to it
			x = w.cast(x, npu.I8)
		}
		w.converted[key] = w.cast(x, dtype)
	}
	return w.converted[key]
}

func (w *writer) cast(x tensor, dtype npu.DType) tensor {
	if x.dtype == dtype {
		return x
	}
	if dtype.IsMinifloat() {
		return w.castToMinifloat(x, dtype, "nearest")
	}
	return w.emit("Cast", dtype, attrs{"to": int(onnxpb.DataTypes[dtype])}, x)
}

// literal stores each small constant once.
func (w *writer) literal(t *npu.Tensor) tensor {
	key := fmt.Sprint(t.DType(), t.Shape(), string(t.Bytes()))
	if _, ok := w.literals[key]; !ok {
		w.literals[key] = w.weight(w.fresh("constant"), t)
	}
	return w.literals[key]
}

func (w *writer) scalar(dtype npu.DType, value float64) tensor {
	t, _ := npu.FromValues(dtype, []float64{value})
	return w.literal(t)
}

func (w *writer) ints(values ...int) tensor { return w.literal(ref.Array(values)) }

func (w *writer) reshape(x tensor, shape ...int) tensor {
	return w.apply("Reshape", nil, x, w.ints(shape...))
}

// Runtimes have kernels for few types, so an operand is widened, exactly, to one of those.

// portable is the type in which values are moved.
func portable(dtype npu.DType) npu.DType {
	switch {
	case dtype == npu.BF16 || dtype.IsMinifloat():
		return npu.F32
	case dtype == npu.I4:
		return npu.I8
	case dtype == npu.I16 || dtype == npu.U16:
		return npu.I32
	}
	return dtype
}

// arithmetic is the type in which one operator computes.
func arithmetic(dtype npu.DType) npu.DType {
	switch {
	case dtype.IsFloat():
		return portable(dtype)
	case dtype.Bits() < 32 || dtype == npu.I32:
		return npu.I32
	}
	return npu.I64
}

// precise is the type in which several compute, and round only at the end.
func precise(dtype npu.DType) npu.DType { return arithmetic(dtype).Accumulator() }

// in returns operand i in the type that widen picks.
func (n *node) in(i int, widen func(npu.DType) npu.DType) tensor {
	return n.as(n.operands[i], widen(n.Inputs()[i].DType()))
}

func (n *node) all(widen func(npu.DType) npu.DType) []tensor {
	return lists.Map(lists.Indices(n.operands), func(i int) tensor { return n.in(i, widen) })
}

func (n *node) shapeOf(i int) npu.Shape { return n.Inputs()[i].Shape() }

// kernel writes a node that gives one of the kernel's outputs. The file does not hold the code.
func (n *node) kernel() tensor {
	op, y := n.Op(), tensor{n.fresh(n.stem), n.DType()}
	in := n.all(func(dtype npu.DType) npu.DType { return dtype })
	n.writer.node(op.Type(), nil, in, append(make([]string, op.Output), y.name)...).Domain = onnxpb.KernelDomain
	n.hasKernels = true
	return y
}
