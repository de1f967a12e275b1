package rewrite

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"npulab/npu"
	"npulab/npu/machine"
	"npulab/npu/precision"
)

// Cast writes into the graph every rounding that the device will do,
// so that evaluating the graph gives the program's exact values.
func Cast(g *Graph) error {
	if err := g.Replace(withoutMicroscales(g.Machine, g.Graph)); err != nil {
		return err
	}
	k := newCaster(g)
	if err := cmp.Or(refuseIdleArray(g), refuseUncosted(g)); err != nil {
		return err
	}
	cast, err := g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		switch op := old.Op(); {
		case g.IsConstant(old), op.Kernel != nil: // a user's kernel keeps its precision
		case op.Kind == npu.KindDot:
			return k.dot(old, in)
		case op.Name == "Mul" && timesOne(old):
			return in[0]
		case op.Name == "Cast" || op.Name == "Saturate":
			return unwidened(in[0], old.DType())
		case op.Kind == npu.KindElementwise || op.Kind == npu.KindReduce:
			return k.vectorOp(old, in)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return g.Replace(onStacks(cast))
}

// caster gives the nodes of a graph the types of the units that will run them.
type caster struct {
	Options
	graph *npu.Graph
	// sensitive caches [precision.Sensitive] for each type.
	sensitive map[npu.DType]map[*npu.Value]bool
	shared    map[castOf]*npu.Value
}

type castOf struct {
	value *npu.Value
	to    npu.DType
}

func newCaster(g *Graph) *caster {
	return &caster{g.Options, g.Graph, map[npu.DType]map[*npu.Value]bool{}, map[castOf]*npu.Value{}}
}

// spoils reports whether a node would lose its meaning with its first operand in the type.
func (k *caster) spoils(v *npu.Value, t npu.DType) bool {
	if from := v.Inputs()[0].DType(); !from.IsFloat() || !precision.Narrows(from, t) {
		return false
	}
	if k.sensitive[t] == nil {
		k.sensitive[t] = precision.Sensitive(k.graph, t, k.InF32)
	}
	return k.sensitive[t][v]
}

// unwidened returns what v was made from, if a cast to the type would only undo that. Otherwise it returns nil.
func unwidened(v *npu.Value, to npu.DType) *npu.Value {
	if v.DType() == to {
		return v
	}
	if v.Op().Name == "Cast" && to.IsFloat() && v.Inputs()[0].DType() == to && (v.DType() == npu.F32 && to.Bits() < 32 || isRoundedSum(v)) {
		return v.Inputs()[0]
	}
	return nil
}

// impose converts v to a type that the device has.
func impose(v *npu.Value, to npu.DType, constant bool) *npu.Value {
	if original := unwidened(v, to); original != nil {
		return original
	}
	// Replace a recipe's cast to 16 bits by the device's, so that the value is rounded only once.
	if v.Op().Name == "Cast" && v.Source().Type == "Quantize" && precision.CauseOf(v) != "" && to.Bits() == 16 {
		return impose(v.Inputs()[0], to, constant)
	}
	return precision.Impose(v, to, precision.ByDevice, constant)
}

func (k *caster) vectorOp(old *npu.Value, in []*npu.Value) *npu.Value {
	m := k.Machine
	if slices.ContainsFunc(machine.TypesOf(old), func(t npu.DType) bool { return !t.IsFloat() }) || m.UnitOf(old) != m.Host {
		return nil
	}
	for _, t := range npu.Floats() {
		// Scaling rows is cheap even on the host, so casts are worth it only if this unit has just computed those rows.
		if u := m.NodeUnit(old, t); u != m.Host && (!u.ByRowScalar(old) || madeOn(m, u, in[machine.ScaledRows(old)])) && !k.spoils(old, t) {
			for i, operand := range old.Inputs() {
				in[i] = k.operand(in[i], t, operand.IsConstant(), operand.Shape().Len() < old.Shape().Len())
			}
			return npu.Cast(in[0].Graph().Apply(old.Op().Name, old.Attrs(), in...), old.DType())
		}
	}
	return nil
}

// operand is [impose] for the operand of a vector unit. A cast that broadcasts cannot join its reader's kernel, so its readers share one.
func (k *caster) operand(v *npu.Value, to npu.DType, constant, broadcasts bool) *npu.Value {
	if !broadcasts {
		return impose(v, to, constant)
	}
	key := castOf{v, to}
	if k.shared[key] == nil {
		k.shared[key] = impose(v, to, constant)
	}
	return k.shared[key]
}

// refuseIdleArray refuses a model none of whose weights suit the device's
// matrix units: to time it on the host would only mislead.
func refuseIdleArray(g *Graph) error {
	var unsuited *npu.Value
	exact := sync.OnceValue(func() map[*npu.Value]bool { return precision.ExactProducts(g.Graph) })
	for _, v := range g.Nodes() {
		if v.Op().Kind != npu.KindDot || v.IsConstant() || !v.Inputs()[0].IsConstant() && !v.Inputs()[1].IsConstant() {
			continue
		}
		if _, _, unit := arrayTypes(g.Machine, v.Inputs()[0].DType(), v.Inputs()[1].DType()); unit != nil {
			return nil
		}
		if unsuited == nil && !exact()[v] {
			unsuited = v
		}
	}
	pairs := g.Machine.OperandPairs()
	if unsuited == nil || len(pairs) == 0 {
		return nil
	}
	remedy := "leave the model in floats: --quant none"
	if slices.Contains(pairs, "i8 by i8") {
		remedy = "quantize it with --quant w8a8 or --quant w4a8 (in Go, quant.Quantize)"
	} else if slices.Contains(pairs, "i8 by i4") {
		remedy = "quantize the float model with --quant w4a8 (in Go, quant.Quantize with quant.W4A8)"
	} else if slices.ContainsFunc(pairs, func(pair string) bool { return strings.HasSuffix(pair, "by i4") }) {
		remedy = "quantize the float model with --quant w4a16 (in Go, quant.Quantize with quant.W4A16)"
	}
	slices.Sort(pairs)
	types := machine.TypesOf(unsuited)
	return fmt.Errorf("%s multiplies only %s, but node %q multiplies %v by %v; %s",
		g.Machine.Name, strings.Join(pairs, " and "), unsuited.Source().Name, types[0], types[1], remedy)
}

// refuseUncosted refuses a user's kernel that has no declared cost, and cannot be counted.
func refuseUncosted(g *Graph) error {
	for _, v := range g.Nodes() {
		if k := v.Op().Kernel; k != nil && k.Work != nil && !g.IsConstant(v) {
			if _, err := k.Work(k.Rows(v.Inputs())); err != nil {
				return fmt.Errorf("node %q (%s): %w", v.Source().Name, v.Source().Type, err)
			}
		}
	}
	return nil
}

// madeOn reports whether v is a unit's own result, only widened since.
func madeOn(m *machine.Machine, u *machine.Unit, v *npu.Value) bool {
	if v.Op().Name == "Cast" {
		v = v.Inputs()[0]
	}
	return v.Op().Kind == npu.KindElementwise && m.UnitOf(v) == u
}
