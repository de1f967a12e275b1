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

func convert(g *npu.Graph) (*model, error) {
	g, err := unpacked(g)
	if err != nil {
		return nil, err
	}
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
	if err := w.addNodes(g, tensors, true); err != nil {
		return nil, err
	}
	for _, out := range g.Outputs() {
		w.stem = out.Name
		if y := w.as(tensors[out.Value], out.Value.DType()); y.name != out.Name {
			w.node("Identity", nil, []tensor{y}, out.Name)
		}
		w.graph.Output = append(w.graph.Output, valueInfo(out.Name, out.Value))
	}
	return &w.model, nil
}

// addNodes fills in tensors, which holds g's inputs. An expansion's nodes are not outermost, and keep their composite's name.
func (w *writer) addNodes(g *npu.Graph, tensors map[*npu.Value]tensor, outermost bool) error {
	for _, v := range g.Nodes() {
		if outermost {
			w.stem = v.Source().Name
		}
		switch kind := v.Op().Kind; {
		case kind == npu.KindInput:
		case kind != npu.KindConst:
			n := &node{writer: w, Value: v}
			for _, in := range v.Inputs() {
				n.operands = append(n.operands, tensors[in])
			}
			var err error
			if tensors[v], err = n.export(); err != nil {
				return err
			}
		case v.Data() == nil:
			tensors[v] = w.input(w.fresh(v.Name()), v)
		case len(v.Shape()) == 0:
			tensors[v] = w.literal(v.Data())
		default:
			tensors[v] = w.weight(w.fresh(v.Name()), v.Data())
		}
	}
	return nil
}

// node is an exporter's view of the operator that it writes.
type node struct {
	*writer
	*npu.Value
	operands []tensor
}

// exporter returns the node's result, in any type that holds it, or declines with the zero value.
type exporter func(n *node) tensor

func (n *node) export() (tensor, error) {
	op := n.Op()
	if op.Kernel != nil {
		return n.kernel(), nil
	}
	if export := exporters[op.Name]; export != nil {
		switch y := export(n); {
		case y == tensor{}:
		case op.Kind == npu.KindView || op.Kind == npu.KindConcat:
			return y, nil
		default:
			return n.as(y, n.DType()), nil // it rounds as the operator does
		}
	}
	if op.Kind != npu.KindComposite {
		return tensor{}, fmt.Errorf("node %q (%s): the operator %s has no form in ONNX", n.Source().Name, n.Source().Type, op.Name)
	}
	return expand.Inline(n.Value, n.operands, func(g *npu.Graph, tensors map[*npu.Value]tensor) error { return n.addNodes(g, tensors, false) })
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
	y := tensor{w.fresh(w.stem), dtype}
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
	switch dtype {
	case npu.BF16:
		return npu.F32
	case npu.I4:
		return npu.I8
	case npu.I16, npu.U16:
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
	in := make([]tensor, len(n.operands))
	for i, v := range n.Inputs() {
		in[i] = n.as(n.operands[i], widen(v.DType()))
	}
	return in
}

func (n *node) shapeOf(i int) npu.Shape { return n.Inputs()[i].Shape() }
