package bound

import (
	"npulab/npu"
	"npulab/npu/machine"
)

// traffic returns the bytes that a run must move to or from the chip, and the least cycles for them.
func (a *analysis) traffic() (bytes, cycles float64) {
	m := a.machine
	var inputs, outputs float64
	for _, v := range a.nodes {
		size := float64(v.DType().Bits()) / 8
		switch {
		case v.Op().Kind == npu.KindInput:
			inputs += float64(a.read[v.Index()].size() * size * (1 - a.unseen[v.Index()]))
		case v.Op().Kernel != nil && v.Op().Kernel.SparseOut != nil && v.Op().Kernel.SparseOut[v.Op().Output]:
		case !v.IsConstant() && !onlyMoves(v): // what is only moved may be in place already
			outputs += float64(a.shown[v.Index()].size() * size)
		}
	}
	bytes = inputs + outputs
	weights, rate := max(a.weightBytes()-onChipBytes(m), 0), bandwidth(m, m.Global)
	if m.Weights != m.Global { // Some weights could be kept in global memory, and come from there.
		own := bandwidth(m, m.Weights)
		return bytes + weights, max(bytes/rate, (bytes+weights)/(rate+own), (weights-float64(m.Global.Size))/own)
	}
	bytes += weights
	cycles = bytes / rate
	if cache, behind := m.Global.Cache, m.Global.Bandwidth.PerCycle(m.ClockMHz); cache != nil && behind > 0 {
		// The outputs may take the inputs' place in the cache.
		cycles = max(cycles, (max(inputs, outputs)+weights-float64(cache.Size))/behind)
	}
	return bytes, cycles
}

// weightBytes counts the constants that products multiply. Others, such as biases and scales, may be merged.
func (a *analysis) weightBytes() (bytes float64) {
	sizes, picked := map[*npu.Value]float64{}, map[*npu.Value]bool{}
	var origins []*npu.Value
	for _, v := range a.nodes {
		if !a.isProduct(v) || a.hidden[v.Index()] > 0 {
			continue
		}
		for _, in := range v.Inputs()[:2] {
			w := a.stored(in)
			if w.origin == nil {
				continue
			}
			if stack := in.Stack(); stack != in { // Cycles do not depend on the ids, which may all differ.
				entries, picks := float64(stack.Shape()[0]), float64(in.Shape()[:2].Len())
				if !picked[stack] {
					picked[stack], bytes = true, bytes+float64(a.read[in.Index()].size()*min(1, entries/picks)*w.bits/8)
				}
			} else if size, seen := sizes[w.origin]; !seen {
				sizes[w.origin], origins = w.bits/8, append(origins, w.origin)
			} else {
				sizes[w.origin] = min(size, w.bits/8)
			}
		}
	}
	for _, origin := range origins {
		bytes += float64(a.read[origin.Index()].size() * sizes[origin])
	}
	return bytes
}

// weights says where an operand of a product comes from, and the fewest bits in which an element can be stored.
type weights struct {
	origin   *npu.Value // nil if it is not one constant's elements
	bits     float64
	sparsity npu.Sparsity
}

func (a *analysis) stored(v *npu.Value) (w weights) {
	if v = v.Stack(); !v.IsConstant() {
		return w
	}
	narrowest := v.DType()
	for ; v.Op().Kind != npu.KindConst; v = v.Inputs()[0] {
		from := v.Inputs()[0]
		switch kind := v.Op().Kind; {
		case v.Op().Name == "Prune":
			w.sparsity, _ = npu.NewSparsity(v.Attrs().Int("keep"), v.Attrs().Int("of"))
		case kind != npu.KindView && (kind != npu.KindElementwise || from.Shape().Len() != v.Shape().Len()):
			return w
		}
		if from.DType().Bits() < narrowest.Bits() {
			narrowest = from.DType()
		}
	}
	if narrowest.Bits() > 16 && narrowest.IsFloat() && a.narrowsFloats() {
		narrowest = npu.F16
	}
	w.origin, w.bits = v, float64(narrowest.Bits())
	for _, u := range a.machine.Units {
		if u.Decompresses() {
			w.bits = w.sparsity.StoredBits(narrowest)
		}
	}
	return w
}

// narrowsFloats reports whether the device may round weights of float32 to 16 bits.
func (a *analysis) narrowsFloats() bool {
	units, _ := a.machine.MatrixUnits(npu.F32, npu.F32)
	return a.machine.StockType != 0 || len(units) == 0
}

// onChipBytes is the most weights that could stay on chip between runs.
func onChipBytes(m *machine.Machine) (bytes float64) {
	for _, memory := range m.Memories {
		if m.IsOnChip(memory) && memory.Persists() {
			bytes += float64(float64(memory.Size) * float64(memory.Group.Copies))
		}
	}
	return bytes
}

// bandwidth returns the most bytes that reach a memory or its cache in a cycle, with all units at work.
func bandwidth(m *machine.Machine, memory *machine.Memory) float64 {
	rate := m.Host.Host.Rate.PerCycle(m.ClockMHz)
	for _, u := range m.Units {
		fastest := 0.0
		if u.Vector != nil && u.Vector.SIMT != nil {
			fastest = u.Vector.SIMT.Rate.PerCycle(m.ClockMHz)
		}
		for _, r := range u.Copy {
			if r.From == memory.Name || r.To == memory.Name {
				fastest = max(fastest, r.Rate.PerCycle(m.ClockMHz))
			}
		}
		rate += float64(fastest * float64(u.Group.Copies))
	}
	limit := memory.Bandwidth
	if memory.Cache != nil {
		limit = memory.Cache.Bandwidth
	}
	if limit.Bytes > 0 {
		return min(rate, limit.PerCycle(m.ClockMHz))
	}
	return rate
}
