package tile

import (
	"fmt"
	"slices"
	"strings"

	"npulab/internal/abort"
	"npulab/internal/lex"
	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/layout"
)

// Pick makes a copy between a parameter and a tile a gather, a scatter or an atomic update.
//
// In[1:] are then tiles of indices, and a mask if there is one. They and the parameter's box are repeated along their axes
// of extent 1, to fill the tile's box. An element lies where the parameter's box puts it, moved along Axes by its indices.
// Elements go in row-major order, so of two that are stored to one place the later stays.
type Pick struct {
	// Axes has, for each tile of indices, the axis of the parameter that it moves along.
	Axes []int `json:"axes,omitempty"`
	// Masked says that the last operand is a mask. An element whose mask is false is not touched, wherever it lies.
	Masked bool `json:"masked,omitempty"`
	// Lenient treats an element outside the parameter as masked. Otherwise it ends the run.
	Lenient bool `json:"lenient,omitempty"`
	// Other is what a load gives for a masked element.
	Other layout.Number `json:"other,omitempty"`
	// Transposed says that the indices and the mask are read with their last two axes swapped.
	Transposed bool `json:"transposed,omitempty"`
	// Combine makes a store atomic: one of [Combiners] joins each element with what the parameter holds.
	Combine string `json:"combine,omitempty"`
}

// Combiners are the operators of atomic stores.
var Combiners = []string{"Add", "Max", "Min"}

// Ends returns the box that a pick has in its parameter, and then that in its tile.
func (op *Op) Ends() (param, tile *Ref) {
	if op.Out.Global {
		return &op.Out, &op.In[0]
	}
	return &op.In[0], &op.Out
}

// Seen turns the extents of a tile of indices or a mask, or a place in it, into those of the copy, and back.
func (p *Pick) Seen(b [MaxRank]int) [MaxRank]int {
	if p.Transposed {
		b[1], b[2] = b[2], b[1]
	}
	return b
}

// Outside is the fault of an index that no mask hides.
func Outside(tensor string, index int64, size int) error {
	return fmt.Errorf("index %d is out of range for an axis of %d of %s, as the kernel sees it; mask the elements that may lie outside", index, size, tensor)
}

// Combined returns what an atomic store leaves of two elements. Each step rounds, and integers wrap.
func (p *Pick) Combined(dtype npu.DType, old, value npu.Word) npu.Word {
	if dtype.IsFloat() {
		return dtype.Word(combined(p.Combine, dtype.Float64(old), dtype.Float64(value)))
	}
	w := [1]npu.Word{npu.Word(combined(p.Combine, int64(old), int64(value)))}
	dtype.Convert(w[:], w[:], npu.I64)
	return w[0]
}

func combined[T float64 | int64](operator string, a, b T) T {
	switch operator {
	case "Max":
		return max(a, b)
	case "Min":
		return min(a, b)
	}
	return a + b
}

// CheckCombines reports why no atomic store takes a type.
func CheckCombines(dtype npu.DType) error {
	if dtype == npu.Bool || dtype == npu.U64 || dtype.IsMinifloat() || dtype.Bits() < 8 {
		return fmt.Errorf("an atomic store cannot work in %v; use a type such as f32 or i32", dtype)
	}
	return nil
}

// IsIndex reports whether a tile of a type can hold indices.
func IsIndex(dtype npu.DType) bool { return !dtype.IsFloat() && dtype != npu.Bool }

// checksAtRunTime reports whether a box of the operation may reach outside its parameter.
func (op *Op) checksAtRunTime(r *Ref) bool {
	return r.Global && op.Pick != nil && (op.Pick.Masked || op.Pick.Lenient)
}

func (k *Kernel) verifyPick(op *Op, out npu.DType, in []npu.DType) {
	p, operands := op.Pick, 1+len(op.Pick.Axes)
	if p.Masked {
		operands++
	}
	if op.Kind != Copy {
		abort.Withf("only a copy has indices, a mask or an atomic operator")
	}
	abort.Check(takes("this copy", operands, len(in)))
	param, _ := op.Ends()
	switch {
	case op.Out.Global == op.In[0].Global || out != in[0] || slices.ContainsFunc(op.In[1:], func(r Ref) bool { return r.Global }):
		abort.Withf("such a copy goes between a parameter and a tile of one type, and its indices and its mask are tiles")
	case p.Masked && in[operands-1] != npu.Bool:
		abort.Withf("a mask must be bool, not %v", in[operands-1])
	case op.Out.Global && k.Params[param.ID].Updates == "":
		abort.Withf("it may leave elements as they are, so parameter %s needs `updates`", k.Params[param.ID].Name)
	case p.Combine != "" && (!op.Out.Global || !slices.Contains(Combiners, p.Combine)):
		abort.Withf("only a store is atomic, by %s%s", strings.Join(Combiners, ", "), spell.Hint(p.Combine, Combiners))
	case p.Combine != "":
		abort.Check(CheckCombines(out))
	}
	for i, axis := range p.Axes {
		if !IsIndex(in[1+i]) || !within(axis, len(param.Extent)) || slices.Contains(p.Axes[:i], axis) || !param.Extent[axis].Equal(Expr{Const: 1}) {
			abort.Withf("indices must be integers, for an axis of the parameter on which its box has extent 1, and be given once for it")
		}
	}
}

// pickExtents is [wantedExtents] for a pick.
func pickExtents(op *Op, e []box) {
	whole := e[0]
	if op.Out.Global {
		whole = e[1]
	}
	for i := range e {
		to := whole
		if i > 1 {
			to = op.Pick.Seen(whole)
		}
		for a := range to {
			if e[i][a] != 1 {
				e[i][a] = to[a]
			}
		}
	}
}

// text returns a copy's source and its clauses, given the text of each operand.
func (p *Pick) text(in []string) string {
	in = append(in, slices.Repeat([]string{"?"}, len(p.Axes)+2)...) // the verifier quotes copies that lack some
	text := in[0] + " picked"
	for i, axis := range p.Axes {
		text += fmt.Sprintf(" axis %d at %s", axis, in[1+i])
	}
	if p.Masked {
		text += " if " + in[1+len(p.Axes)]
	}
	if p.Transposed {
		text += " transposed"
	}
	if p.Lenient {
		text += " within"
	}
	if other, _ := p.Other.MarshalText(); string(other) != "0" {
		text += " else " + string(other)
	}
	if p.Combine != "" {
		text += " by " + lex.Quote(p.Combine)
	}
	return text
}
