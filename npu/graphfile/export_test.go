package graphfile

import (
	"reflect"

	"npulab/npu"
	"npulab/npu/layout"
)

// NodeList writes a graph as a profile of version 2 has it.
func NodeList(g *npu.Graph) any {
	var list nodeList
	position := map[*npu.Value]int{}
	for i, v := range g.Nodes() {
		n := node{Name: v.Name(), Op: v.Op().Name, Attrs: map[string]attr{}, DType: v.DType(), Shape: v.Shape()}
		for _, in := range v.Inputs() {
			n.Inputs = append(n.Inputs, position[in])
		}
		for key, value := range v.Attrs() {
			if key != "product" {
				n.Attrs[key] = attrOf(value)
			}
		}
		p := v.Product()
		for key, value := range map[string]any{
			"group": p.Group, "accumulator_bits": p.Bits, "result": p.Result, "saturates": p.Saturates, "quantizes": p.Quantizes,
			"stepwise": p.Stepwise, p.Rounding.String(): p.Rounding != npu.NearestEven,
		} {
			if value == true {
				value = 1
			}
			if !reflect.ValueOf(value).IsZero() {
				n.Attrs[key] = attrOf(value)
			}
		}
		if s := (source{v.Source().Name, v.Source().Type}); s != (source{n.Name, n.Op}) {
			n.Source = &s
		}
		if data := v.Data(); data != nil && data.Len() == 1 {
			n.Scalar = data.Bytes()
		}
		position[v], list.Nodes = i, append(list.Nodes, n)
	}
	for _, o := range g.Outputs() {
		list.Outputs = append(list.Outputs, output{o.Name, position[o.Value]})
	}
	return struct {
		Name string `json:"name"` // even if it is empty
		Graph
	}{g.Name(), Graph{nodeList: list, Kernels: kernelsOf(g)}}
}

func attrOf(value any) attr {
	switch v := value.(type) {
	case int:
		return attr{Int: &v}
	case []int:
		return attr{Ints: new(append([]int{}, v...))} // never null
	case float64:
		return attr{Float: new(layout.Number(v))}
	}
	return attr{DType: new(value.(npu.DType))}
}
