package bound

import (
	"slices"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/machine"
)

// compute returns the model's MACs, and the least cycles for them.
func (a *analysis) compute() (macs, cycles float64) {
	// Vector units may take depthwise products while the arrays do the others.
	var onArrays, onAll float64
	vectors, host := a.vectorRate(), a.machine.Host.Host.MACsPerCycle
	for _, v := range a.nodes {
		if !a.isProduct(v) {
			continue
		}
		weights := v.Inputs()[1]
		shape := weights.Shape()
		count := a.needed(v).size() * float64(shape[len(shape)-2]) * (1 - a.hidden[v.Index()])
		arrays := a.arrayRate(v.Product(), a.stored(weights).sparsity)
		macs, onAll = macs+count, onAll+count/max(arrays+vectors, host)
		if depthwise := shape[len(shape)-1] == 1 || shape[len(shape)-2] == 1; !depthwise {
			onArrays += count / max(arrays, vectors, host)
		}
	}
	return macs, max(onArrays, onAll)
}

// arrayRate returns how many of a product's MACs all the arrays together do in a cycle, the zeros that they skip included.
func (a *analysis) arrayRate(p npu.Product, pruned npu.Sparsity) (rate float64) {
	pairs := a.operandTypes(p)
	for _, u := range a.machine.Units {
		fastest := 0.0
		for _, pair := range pairs {
			if array, ok := u.Array(pair[0], pair[1]); ok {
				skipped := array.Skipped(pruned)
				fastest = max(fastest, float64(array.Peak()*skipped.M())/float64(skipped.N()))
			}
		}
		rate += float64(fastest * float64(u.Group.Copies))
	}
	return rate
}

// operandTypes lists the pairs of types in which an array may run a product. Those are its own if an array takes them
// and the device forces no others, and else any that hold them, or any integers for integers, which can be cut in two.
func (a *analysis) operandTypes(p npu.Product) (pairs [][2]npu.DType) {
	m := a.machine
	if units, _ := m.MatrixUnits(p.A.Type, p.B.Type); len(units) > 0 && !p.Microscaled() && (m.StockType == 0 || !p.A.Type.IsFloat()) {
		return [][2]npu.DType{{p.A.Type, p.B.Type}}
	}
	substitutes := p.Substitutes()
	for _, u := range m.Units {
		if u.Matrix == nil {
			continue
		}
		for _, t := range u.Matrix.Types {
			integers := !p.A.Type.IsFloat() && !t.A.IsFloat()
			if integers || slices.Contains(substitutes, [2]npu.DType{t.A, t.B}) || slices.Contains(substitutes, [2]npu.DType{t.Input, t.B}) {
				pairs = append(pairs, [2]npu.DType{t.A, t.B})
			}
		}
	}
	return pairs
}

// vectorRate returns the most multiplications that all vector units together do in a cycle.
func (a *analysis) vectorRate() (rate float64) {
	for _, u := range a.machine.Units {
		rate += float64(multiplications(u) * float64(u.Group.Copies))
	}
	return rate
}

func multiplications(u *machine.Unit) float64 {
	if u.Vector == nil {
		return 0
	}
	cycles, ok := u.Vector.Cycles.Of(npu.LookupOp("Mul"))
	if own, has := u.Vector.Cycles[devices.MultiplyAdd]; has && (!ok || own < cycles) {
		cycles = own
	} else if !ok {
		return 0
	}
	narrowest := slices.MinFunc(u.Vector.Types, func(a, b npu.DType) int { return multipliedBits(a) - multipliedBits(b) })
	return float64(max(u.Vector.Lanes, u.Vector.Lanes*u.Vector.LaneBits/narrowest.Bits())) / cycles
}

// multipliedBits puts truth values last, since nothing multiplies those.
func multipliedBits(t npu.DType) int {
	if t == npu.Bool {
		return 64
	}
	return t.Bits()
}
