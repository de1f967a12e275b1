package fixedpoint

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/ref"
)

// mostChained limits an element-wise chain, since each table is worked out from its start.
const mostChained = 64

// chain says that each element of a node is a function of the same element of one tensor of bytes.
type chain struct {
	bytes  *npu.Value
	length int
}

// chain returns the chain that a node ends, which has no bytes if there is none.
func (l *lowering) chain(v *npu.Value) chain {
	c, known := l.chains[v]
	if !known && !l.isConstant(v) && !l.keepsF32(v.Source()) {
		c = l.follow(node{v, v.Inputs()})
		l.chains[v] = c
	}
	return c
}

func (l *lowering) follow(v node) (c chain) {
	if op := v.Op(); op.Kernel != nil || op.Kind != npu.KindElementwise && op.Name != "DequantizeLinear" {
		return chain{}
	}
	for _, in := range v.in {
		if _, isNumber := l.scalar(in); isNumber {
			continue
		}
		own := l.chain(in)
		if (own.bytes == nil || own.length == mostChained) && (in.DType() == npu.I8 || in.DType() == npu.U8) && !l.isConstant(in) {
			own = chain{bytes: in}
		}
		if own.bytes == nil || c.bytes != nil && c.bytes != own.bytes || own.length == mostChained || !slices.Equal(own.bytes.Shape(), v.Shape()) {
			return chain{}
		}
		c = chain{own.bytes, max(c.length, own.length+1)}
	}
	return c
}

// tabulated returns a node as a Lookup with the very same values, or nil if it ends no chain or no unit has tables.
func (l *lowering) tabulated(v node) *npu.Value {
	bytes := l.follow(v).bytes
	if bytes == nil || v.DType().Bits() > 32 || !l.has("Lookup", bytes.DType(), v.DType()) {
		return nil
	}
	table, err := ref.Eval(l.atEachByte(v, bytes), ref.AllowOverflow())
	if err != nil {
		return nil
	}
	return l.graph.Within(l.origin(v), func() *npu.Value { return npu.Lookup(bytes, table) })
}

// atEachByte copies a chain to a graph of its own, in which it starts from all 256 bytes.
func (l *lowering) atEachByte(v node, bytes *npu.Value) *npu.Value {
	g := npu.NewGraph("table")
	points := npu.TablePoints(bytes.DType())
	copies := map[*npu.Value]*npu.Value{bytes: numbers{npu.Shape{len(points)}, points}.constant(g, "", bytes.DType())}
	var copyOf func(v *npu.Value) *npu.Value
	copyOf = func(v *npu.Value) *npu.Value {
		if number, isNumber := l.scalar(v); isNumber {
			return g.Scalar(v.DType(), number)
		} else if copies[v] == nil {
			copies[v] = g.Apply(v.Op().Name, v.Attrs(), lists.Map(v.Inputs(), copyOf)...)
		}
		return copies[v]
	}
	return g.Apply(v.Op().Name, v.Attrs(), lists.Map(v.in, copyOf)...)
}

// origin returns the operator that a table stands for in a profile: the last that is no conversion.
func (l *lowering) origin(v node) npu.Source {
	if in := v.in[0]; v.Op().Quantizes() && in.Op().Name != "DequantizeLinear" {
		return in.Source()
	}
	return v.Source()
}
