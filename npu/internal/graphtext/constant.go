package graphtext

import (
	"encoding/binary"
	"fmt"
	"strconv"

	"npulab/internal/lex"
	"npulab/npu"
)

// constant takes its values from the line, or else from the weights.
func (r reader) constant(l *lex.Line, name string, dtype npu.DType, shape npu.Shape) *npu.Value {
	data := r.values(l, name, dtype, shape)
	return r.attributed(l, name, "Const", func() *npu.Value {
		if data == nil {
			return r.graph.ShapeOnly(name, dtype, shape...)
		}
		return r.graph.Const(name, data)
	})
}

func (r reader) values(l *lex.Line, name string, dtype npu.DType, shape npu.Shape) (data *npu.Tensor) {
	var err error
	switch {
	case l.At(`"`):
		data, err = npu.FromBytes(dtype, []byte(l.Name("the constant's bytes")), shape...)
		l.Need(")")
	case !l.Mark(")"):
		var numerals []string
		l.List(")", func() { numerals = append(numerals, l.Numeral()) })
		data, err = tensorOf(numerals, dtype, shape)
	case r.weights != nil:
		data, err = r.weights(name, dtype, shape)
	}
	l.Check(err)
	return data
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
