package precision

import (
	"math"
	"slices"
	"strings"

	"npulab/npu"
)

// Sensitive returns the nodes of g that would lose their meaning in the float type t, and those that keep chooses.
// It goes by the graph's form and its single numbers, so it needs neither weights nor data.
func Sensitive(g *npu.Graph, t npu.DType, keep func(npu.Source) bool) map[*npu.Value]bool {
	a := newAnalysis(g, t)
	integral, extreme := map[*npu.Value]bool{}, map[*npu.Value]bool{}
	for _, v := range g.Nodes() {
		in := v.Inputs()
		anyOf := func(set map[*npu.Value]bool) bool {
			return slices.ContainsFunc(in, func(x *npu.Value) bool { return set[x] })
		}
		if v.IsConstant() {
			number, known := numberOf(v)
			extreme[v] = known && a.tooLarge(number) || anyOf(extreme) && !a.restores(v, extreme)
			continue
		}
		a.traceOperands(v)
		tiny := slices.ContainsFunc(in, a.isTiny)
		chosen := keep != nil && keep(v.Source())
		fraction := func(x *npu.Value) bool {
			number, known := numberOf(x)
			return !integral[x] && (!known || number != math.Trunc(number))
		}
		switch name := v.Op().Name; {
		case name == "Cast" && !in[0].DType().IsFloat():
			integral[v] = Narrows(in[0].DType(), t)
		case is(v, keepsIntegers...), onlyMoves(v), name == "Mul" && !slices.ContainsFunc(in, fraction):
			integral[v] = anyOf(integral)
		}
		extreme[v] = chosen || a.spreads(v) || (tiny || anyOf(extreme)) && !a.restores(v, extreme)
		if extreme[v] || (tiny || anyOf(integral) || anyOf(extreme)) && !isProduct(v) {
			a.wide[v] = true
		}
	}
	return a.wide
}

type analysis struct {
	to     npu.DType
	wide   map[*npu.Value]bool
	traced map[trace]bool
}

func newAnalysis(g *npu.Graph, t npu.DType) *analysis {
	return &analysis{to: t, wide: map[*npu.Value]bool{}, traced: map[trace]bool{}}
}

// need is why an operator must have an operand in a wide type. It decides how far back the wide chain goes.
type need int

const (
	angle need = iota // all its digits: it goes into Sin, Cos or Tan
	whole             // all its digits: it is about to become an integer
	steps             // some digits: it is about to be rounded, or to become an integer of 8 bits
	reach             // only its range: it is a divisor, or scores with a mask added
)

type trace struct {
	*npu.Value
	need
}

var (
	needs         = map[string]need{"Sin": angle, "Cos": angle, "Tan": angle, "Floor": whole, "Ceil": whole, "Mod": whole, "FMod": whole, "Round": steps}
	keepsIntegers = []string{"Add", "Sub", "Neg", "Abs", "Relu", "Min", "Max", "Where", "Cast", "ReduceSum", "ReduceMin", "ReduceMax", "MaxPool"}
	bounded       = []string{"Sigmoid", "Tanh", "Erf", "Sin", "Cos", "Atan", "Sign", "Log", "Log1p", "Softmax", "LayerNorm", "RMSNorm"}
	masks         = []string{"Add", "Sub", "Where"}
)

func (a *analysis) tooLarge(number float64) bool {
	return !math.IsInf(number, 0) && math.Abs(number) > a.to.Largest()
}

// isTiny reports whether v is a number that the type holds with few digits or none, such as an epsilon.
func (a *analysis) isTiny(v *npu.Value) bool {
	number, _ := numberOf(v)
	return number != 0 && math.Abs(number) < smallestNormal(a.to) && Narrows(v.DType(), a.to)
}

// spreads reports whether ordinary operands can take a node's result out of the type's range.
func (a *analysis) spreads(v *npu.Value) bool {
	in := v.Inputs()
	switch name := v.Op().Name; {
	case !Narrows(v.DType(), a.to) || !v.DType().IsFloat():
		return false
	case name == "Pad":
		return a.tooLarge(v.Attrs().Float("value"))
	case a.to != npu.F16:
		return false
	case name == "Mul":
		return in[0] == in[1]
	case name == "Div":
		return in[0].IsConstant()
	case name == "Exp":
		return !isShiftedExp(v)
	case name == "ReduceSum":
		return !isShiftedExp(operand(v, 0))
	default:
		return name == "Pow" || name == "Reciprocal" || name == "ReduceProd"
	}
}

// restores reports whether a node brings an extreme operand back to an ordinary size, as the end of a norm does.
func (a *analysis) restores(v *npu.Value, extreme map[*npu.Value]bool) bool {
	in := v.Inputs()
	scales := func(factor, x *npu.Value) bool {
		return extreme[factor] && !factor.IsConstant() && !extreme[x] && factor.Shape().Len() < x.Shape().Len()
	}
	switch v.Op().Name {
	case "Div":
		return extreme[in[1]]
	case "Mul":
		return scales(in[0], in[1]) || scales(in[1], in[0])
	}
	return is(v, bounded...) || isProduct(v) || isShiftedExp(v) || !v.DType().IsFloat()
}

// isShifted reports whether v is x - max(x), as in a softmax that is written out.
func isShifted(v *npu.Value) bool {
	if v.Op().Name != "Sub" {
		return false
	}
	top := operand(v, 1)
	return top.Op().Name == "ReduceMax" && operand(top, 0) == operand(v, 0)
}

func isShiftedExp(v *npu.Value) bool { return v.Op().Name == "Exp" && isShifted(operand(v, 0)) }

// operand looks through casts.
func operand(v *npu.Value, i int) *npu.Value {
	for v = v.Inputs()[i]; v.Op().Name == "Cast"; {
		v = v.Inputs()[0]
	}
	return v
}

// poles gives the operand near whose zero an operator's result grows without bound.
var poles = map[string]int{"Reciprocal": 0, "Log": 0, "Pow": 0, "Div": 1}

// traceOperands marks a node as wide if it has a [need], and also the chain that computes the operand.
func (a *analysis) traceOperands(v *npu.Value) {
	in, name := v.Inputs(), v.Op().Name
	if len(in) == 0 || !in[0].DType().IsFloat() {
		return
	}
	require := func(x *npu.Value, n need) {
		a.wide[v] = true
		a.trace(x, n)
	}
	n, needy := needs[name]
	pole, hasPole := poles[name]
	switch toInteger := name == "Cast" && !v.DType().IsFloat() && v.DType() != npu.Bool; {
	case needy:
		require(in[0], n)
	case toInteger && v.DType().Bits() <= 8:
		require(in[0], steps)
	case toInteger:
		require(in[0], whole)
	case name == "Equal":
		if number, _ := numberOf(in[1]); math.Abs(number) > 1 && !math.IsInf(number, 0) {
			require(in[0], whole)
		}
	case name == "Softmax" || a.to == npu.F16 && isShifted(v):
		scores := in[0]
		for onlyMoves(scores) || scores.Op().Name == "Cast" {
			scores = scores.Inputs()[0]
		}
		for i := 0; is(scores, masks...) && i < len(in); i++ {
			require(in[i], reach)
		}
	case a.to != npu.F16:
	case v.Op().Quantizes():
		require(in[1], reach)
	case name == "Sqrt":
		require(in[0], reach)
	case name == "Pow":
		if exponent, _ := numberOf(in[1]); exponent < 1 {
			require(in[0], reach)
		}
	case hasPole:
		if x := operand(v, pole); !x.IsConstant() && (x.Op().Name != "ReduceSum" || !isShiftedExp(operand(x, 0))) {
			require(in[pole], reach)
		}
	}
}

// fewTerms is the longest product that counts as arithmetic on coordinates, not as a layer.
const fewTerms = 16

// trace marks as wide the operators that compute a value, going back as far as the nearest layer.
// For the needs steps and reach it stops earlier, at the nearest reduction.
func (a *analysis) trace(start *npu.Value, n need) {
	for todo := []*npu.Value{start}; len(todo) > 0; {
		v := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		if a.traced[trace{v, n}] || v.IsConstant() || !v.DType().IsFloat() {
			continue
		}
		a.traced[trace{v, n}] = true
		op, precise := v.Op(), n == angle || n == whole
		reduces := op.Kind == npu.KindReduce || op.Name == "ReduceMean"
		terms := termsOf(v)
		switch {
		case onlyMoves(v), op.Kind == npu.KindElementwise && (n != steps || op.Class != npu.Transcendental),
			precise && (reduces || op.Kind == npu.KindTensor || terms > 0 && terms <= fewTerms):
			a.wide[v], todo = true, append(todo, v.Inputs()...)
		case reduces, op.Name == "Softmax" && n == reach, n == angle && terms > 0:
			a.wide[v] = true
		}
	}
}

// termsOf returns the length of a matrix product of floats, or 0 for any other node. A convolution is always a layer.
func termsOf(v *npu.Value) int {
	if name := v.Op().Name; name != "Dot" && name != "MatMul" || strings.HasPrefix(v.Source().Type, "Conv") {
		return 0
	}
	if in := v.Inputs(); len(in) == 2 && in[1].DType().IsFloat() {
		left := in[0].Shape()
		return left[len(left)-1]
	}
	return 0
}

// ExactProducts finds the matrix products whose results become angles or integers, and so must not be quantized.
// The set has the other nodes of those chains too.
func ExactProducts(g *npu.Graph) map[*npu.Value]bool {
	a := newAnalysis(g, npu.BF16)
	for _, v := range g.Nodes() {
		if !v.IsConstant() {
			a.traceOperands(v)
		}
	}
	return a.wide
}

// IsOuterProduct reports whether v is a product of floats with one term, as exporters write positions times frequencies.
func IsOuterProduct(v *npu.Value) bool { return termsOf(v) == 1 }
