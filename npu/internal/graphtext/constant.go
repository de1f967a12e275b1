package graphtext

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"npulab/internal/lex"
	"npulab/internal/spell"
	"npulab/npu"
)

// constant takes its values from the line, or else from the weights.
func (r reader) constant(l *lex.Line, name string, dtype npu.DType, shape npu.Shape) *npu.Value {
	var numerals []string
	l.List(")", func() { numerals = append(numerals, l.Numeral()) })
	var data *npu.Tensor
	var err error
	if numerals != nil {
		data, err = tensorOf(numerals, dtype, shape)
	} else if r.weights != nil {
		data, err = r.weights(name, dtype, shape)
	}
	if l.Check(err); data == nil {
		return r.graph.ShapeOnly(name, dtype, shape...)
	}
	return r.graph.Const(name, data)
}

func tensorOf(numerals []string, dtype npu.DType, shape npu.Shape) (*npu.Tensor, error) {
	values := make([]float64, len(numerals))
	var wide []byte // float64 cannot hold every 64-bit integer
	for i, text := range numerals {
		values[i], _ = strconv.ParseFloat(text, 64)
		if n, err := strconv.ParseInt(text, 10, 64); err == nil && dtype == npu.I64 {
			wide = binary.LittleEndian.AppendUint64(wide, uint64(n))
		} else if n, err := strconv.ParseUint(text, 10, 64); err == nil && dtype == npu.U64 {
			wide = binary.LittleEndian.AppendUint64(wide, n)
		} else if !dtype.IsFloat() && dtype.Round(values[i]) != values[i] {
			return nil, fmt.Errorf("%v cannot hold %s", dtype, text)
		}
	}
	t, err := npu.FromValues(dtype, values, shape...)
	if err == nil && len(wide) == 8*len(values) {
		return npu.FromBytes(dtype, wide, shape...)
	}
	return t, err
}

// Arrays finds weights by name in what messages call from. It narrows those that a .npz file had to widen.
func Arrays(from string, arrays npu.Feed) Weights {
	return func(name string, dtype npu.DType, shape npu.Shape) (*npu.Tensor, error) {
		t := arrays[name]
		if t == nil {
			return nil, Missing(name, from, slices.Sorted(maps.Keys(arrays)))
		}
		if slices.Equal(t.Shape(), shape) && t.DType() == dtype {
			return t, nil
		}
		cast, err := t.CastChecked(dtype)
		if err != nil || !slices.Equal(t.Shape(), shape) {
			return nil, fmt.Errorf("constant %q is %v%v here, but %v%v in %s", name, dtype, shape, t.DType(), t.Shape(), from)
		}
		return cast, nil
	}
}

// Graphs finds weights among the graphs' constants, in the first that has the name, the type and the shape.
func Graphs(graphs ...*npu.Graph) Weights {
	constants := map[string][]*npu.Value{}
	for _, g := range graphs {
		for _, v := range g.Nodes() {
			if v.Op().Kind == npu.KindConst {
				constants[v.Name()] = append(constants[v.Name()], v)
			}
		}
	}
	return func(name string, dtype npu.DType, shape npu.Shape) (*npu.Tensor, error) {
		named := constants[name]
		if named == nil {
			return nil, Missing(name, "the original graph", slices.Sorted(maps.Keys(constants)))
		}
		for _, v := range named {
			if v.DType() == dtype && slices.Equal(v.Shape(), shape) {
				return v.Data(), nil
			}
		}
		return nil, fmt.Errorf("constant %q is %v%v here, but %v%v in the original graph", name, dtype, shape, named[0].DType(), named[0].Shape())
	}
}

// Missing is the error for a constant that is not among the known ones.
func Missing(name, from string, known []string) error {
	return fmt.Errorf("there is no constant %q in %s%s", name, from, spell.Hint(name, known))
}
