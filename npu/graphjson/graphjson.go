// Package graphjson is the form that graphs take in artifacts and profiles.
// Those files carry the version.
//
// Nodes refer to earlier nodes by position. Decoding builds the graph anew
// through the operator registry, so a file gets the same checks as a cell.
package graphjson

import (
	"errors"
	"fmt"
	"slices"

	"npulab/npu"
	"npulab/npu/internal/kernelfile"
	_ "npulab/npu/internal/usercode" // adds the forms of kernels in C and Go
)

// Graph is a graph as encoding/json can write it.
type Graph struct {
	Name    string   `json:"name"`
	Nodes   []node   `json:"nodes"`
	Outputs []output `json:"outputs"`
	// Kernels are the users' kernels that the nodes name.
	Kernels []kernelfile.Stored `json:"kernels,omitempty"`
}

type node struct {
	Name   string          `json:"name"`
	Op     string          `json:"op"`
	Inputs []int           `json:"inputs,omitempty"`
	Attrs  map[string]attr `json:"attrs,omitempty"`
	DType  npu.DType       `json:"dtype"`
	Shape  npu.Shape       `json:"shape,omitempty"`
	// Source is left out where the node is its own.
	Source *source `json:"source,omitempty"`
	// A constant has the bytes of its one element, or the number of a blob, or only a shape.
	Scalar []byte `json:"scalar,omitempty"`
	Blob   *int   `json:"blob,omitempty"`
}

type source struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

type output struct {
	Name string `json:"name"`
	Node int    `json:"node"`
}

// Encode describes g. It hands each weight to store, which returns a number for
// it. With no store only the shapes are kept, and the constants of one element:
// those are part of the arithmetic, and the compiler writes them into instructions.
func Encode(g *npu.Graph, store func([]byte) int) (*Graph, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	encoded := &Graph{Name: g.Name()}
	position, stored := map[*npu.Value]int{}, map[*npu.Kernel]bool{}
	for i, v := range g.Nodes() {
		position[v] = i
		if k := v.Op().Kernel; k != nil && !stored[k] {
			if store != nil && k.Unsaved != "" {
				return nil, fmt.Errorf("node %q: kernel %s cannot be saved: %s", v.Source().Name, k.Name, k.Unsaved)
			}
			stored[k], encoded.Kernels = true, append(encoded.Kernels, kernelfile.Store(k))
		}
		n := node{Name: v.Name(), Op: v.Op().Name, Attrs: encodeAttrs(v.Attrs()), DType: v.DType(), Shape: v.Shape()}
		for _, in := range v.Inputs() {
			n.Inputs = append(n.Inputs, position[in])
		}
		if s := source(v.Source()); s != (source{n.Name, n.Op}) {
			n.Source = &s
		}
		switch data := v.Data(); {
		case data == nil:
		case data.Len() == 1:
			n.Scalar = data.Bytes()
		case store != nil:
			n.Blob = new(store(data.Bytes()))
		}
		encoded.Nodes = append(encoded.Nodes, n)
	}
	for _, o := range g.Outputs() {
		encoded.Outputs = append(encoded.Outputs, output{o.Name, position[o.Value]})
	}
	return encoded, nil
}

// Decode builds the graph. Its weights share the blobs' storage.
func (encoded *Graph) Decode(blobs [][]byte) (*npu.Graph, error) {
	if encoded == nil {
		return nil, errors.New("the graph is missing")
	}
	for _, k := range encoded.Kernels {
		if err := k.Define(); err != nil {
			return nil, fmt.Errorf("graph %q: %w", encoded.Name, err)
		}
	}
	d := decoder{graph: npu.NewGraph(encoded.Name), blobs: blobs}
	for _, n := range encoded.Nodes {
		origin := npu.Source{Name: n.Name, Type: n.Op}
		if n.Source != nil {
			origin = npu.Source(*n.Source)
		}
		var err error
		v := d.graph.Within(origin, func() (v *npu.Value) {
			v, err = d.add(n)
			return v
		})
		switch {
		case err != nil:
			return nil, fmt.Errorf("graph %q: node %q: %w", encoded.Name, n.Name, err)
		case v.DType() == 0:
			return nil, d.graph.Err()
		case v.DType() != n.DType || !slices.Equal(v.Shape(), n.Shape):
			return nil, fmt.Errorf("graph %q: node %q is stored as %v%v, but its operands give %v%v", encoded.Name, n.Name, n.DType, n.Shape, v.DType(), v.Shape())
		}
		d.values = append(d.values, v)
	}
	for _, o := range encoded.Outputs {
		if o.Node < 0 || o.Node >= len(d.values) {
			return nil, fmt.Errorf("graph %q: output %q is node %d, which does not exist", encoded.Name, o.Name, o.Node)
		}
		d.graph.Output(o.Name, d.values[o.Node])
	}
	if err := d.graph.Err(); err != nil {
		return nil, err
	}
	return d.graph, nil
}

type decoder struct {
	graph  *npu.Graph
	values []*npu.Value
	blobs  [][]byte
}

func (d *decoder) add(n node) (*npu.Value, error) {
	switch n.Op {
	case "Input":
		return d.graph.Input(n.Name, n.DType, n.Shape...), nil
	case "Const":
		return d.constant(n)
	}
	var inputs []*npu.Value
	for _, i := range n.Inputs {
		if i < 0 || i >= len(d.values) {
			return nil, fmt.Errorf("it reads node %d, which does not come before it", i)
		}
		inputs = append(inputs, d.values[i])
	}
	if npu.LookupOp(n.Op) == nil && npu.LookupKernel(n.Op) != nil {
		return nil, fmt.Errorf("the file does not hold its kernel %s", n.Op)
	}
	attrs, err := decodeAttrs(n.Attrs)
	if err != nil {
		return nil, err
	}
	if op := npu.LookupOp(n.Op); op != nil {
		attrs = op.Stored(attrs)
	}
	return d.graph.ApplyNamed(n.Name, n.Op, attrs, inputs...), nil
}

func (d *decoder) constant(n node) (*npu.Value, error) {
	data := n.Scalar
	if n.Blob != nil {
		if *n.Blob < 0 || *n.Blob >= len(d.blobs) {
			return nil, errors.New("its values are not in the file")
		}
		data = d.blobs[*n.Blob]
	} else if data == nil {
		return d.graph.ShapeOnly(n.Name, n.DType, n.Shape...), nil
	}
	t, err := npu.FromBytes(n.DType, data, n.Shape...)
	if err != nil {
		return nil, err
	}
	return d.graph.Const(n.Name, t), nil
}
