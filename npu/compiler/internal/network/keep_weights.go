package network

import (
	"cmp"
	"slices"

	"npulab/npu/compiler/internal/lower"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/timing"
)

// withWeights returns the plan with weights on chip, in the space that the activations leave. They are resident from one run
// to the next, or staged: loaded whole, during the layer before or once for all of a cascade's stripes.
func (p *plan) withWeights() *plan {
	if len(p.keepers) == 0 {
		return p
	}
	bundles := p.bundles()
	try := func(sixteenths []int) (_ *plan, all bool) {
		trial := p.clone()
		trial.stage(bundles, true)
		all = !p.KeepsWeights || trial.keep(bundles, sixteenths)
		trial.stage(bundles, false)
		return trial, all
	}
	shares := slices.Repeat([]int{16}, len(p.resident))
	best, all := try(shares)
	if !p.KeepsWeights || all && !best.crowded() {
		return best
	}
	// Resident weights take space from buffers and from staged weights, so smaller shares are tried, in one memory after another.
	cost := best.total()
	for _, memory := range p.keepers {
		fewer := slices.Clone(shares)
		for _, fewer[memory.ID] = range []int{14, 8, 0} {
			if best.resident[memory.ID] == 0 || p.Context.Err() != nil {
				break
			}
			if trial, _ := try(fewer); trial.total() < cost || cost >= unfit {
				best, cost, shares[memory.ID] = trial, trial.total(), fewer[memory.ID]
			}
		}
	}
	return best
}

// crowded reports whether any layer loses time for lack of room.
func (p *plan) crowded() bool {
	for i, l := range p.layers {
		if p.price(i, p.rating(i)) > (1+tolerance)*p.price(i, p.Rate(p.variant(i), l.pin, nil)) {
			return true
		}
	}
	return false
}

// bundle is the constants that a layer is the first to use. They gain most together, since any one of them can hold the layer up.
type bundle struct {
	layer   int
	tensors []int
	homes   []*machine.Memory
	// gain is what that layer and any other users would save with all of them on chip, and bytes what they take.
	gain  float64
	bytes int
}

func (p *plan) bundles() (bundles []bundle) {
	for i, l := range p.layers {
		b := bundle{layer: i}
		var users []int
		for _, arg := range l.Args {
			t := &p.tensors[arg.Tensor]
			if t.Constant != nil && len(t.homes) > 0 && t.first() == i && t.bytes < int(t.homes[0].Size) && !slices.Contains(b.tensors, arg.Tensor) {
				b.tensors, b.homes, b.bytes, users = append(b.tensors, arg.Tensor), append(b.homes, t.homes[0]), b.bytes+t.bytes, append(users, t.users...)
			}
		}
		slices.Sort(users)
		users = slices.Compact(users)
		streamed := p.priceWith(bundle{}, users)
		b.gain = streamed - p.priceWith(b, users)
		// Where the weights lie decides between mappings whose units read different memories.
		for at, id := range b.tensors {
			for _, home := range p.tensors[id].homes[1:] {
				if t := &p.tensors[id]; t.multiplies && len(l.ends) > 1 && t.bytes < int(home.Size) {
					other := b
					other.homes = slices.Clone(b.homes)
					other.homes[at] = home
					if other.gain = streamed - p.priceWith(other, users); other.gain > b.gain {
						b = other
					}
				}
			}
		}
		if b.gain > 0 || slices.ContainsFunc(b.tensors, func(id int) bool { return p.tensors[id].preloaded }) {
			bundles = append(bundles, b)
		}
	}
	return bundles
}

// priceWith is the price of some layers with a bundle on chip, if that took no room.
func (p *plan) priceWith(b bundle, layers []int) (cycles float64) {
	for at, id := range b.tensors {
		p.move(id, place{memory: b.homes[at], resident: true})
	}
	for _, i := range layers {
		cycles += p.price(i, p.Rate(p.variant(i), p.layers[i].pin, nil))
	}
	for _, id := range b.tensors {
		p.move(id, place{})
	}
	return cycles
}

// keep makes bundles resident, those that gain most for their size first, in a share of each memory's free space. It reports whether all fitted.
func (p *plan) keep(bundles []bundle, sixteenths []int) (all bool) {
	free := make([]int, len(p.resident))
	for _, memory := range p.keepers {
		if !memory.Persists() {
			continue
		}
		depth := 0
		for i := range p.layers {
			depth = max(depth, p.depth(memory, i))
		}
		free[memory.ID] = (lower.FromTheTop(memory, depth, 0) - 1) / 16 * sixteenths[memory.ID]
	}
	all = true
	for _, b := range slices.SortedStableFunc(slices.Values(bundles), func(a, b bundle) int {
		return cmp.Compare(b.gain/float64(b.bytes), a.gain/float64(a.bytes))
	}) {
		for at, id := range b.tensors {
			t, home := &p.tensors[id], b.homes[at]
			bytes := layout.RoundUp(t.bytes, home.Alignment())
			if bytes > free[home.ID] {
				if all = false; t.multiplies {
					break // the rest alone would gain little
				}
				continue
			}
			p.move(id, place{home, &lower.Block{Offset: p.resident[home.ID], Bytes: t.bytes}, true})
			p.resident[home.ID], free[home.ID] = p.resident[home.ID]+bytes, free[home.ID]-bytes
		}
	}
	return all
}

// stage loads products' weights whole where that pays: those of the layers that run in stripes, or those of the others.
func (p *plan) stage(bundles []bundle, striped bool) {
	for _, b := range bundles {
		i := b.layer
		if striped != (p.heights[i] > 0) {
			continue
		}
		gains := p.Prefetches && b.gain >= tolerance*p.cost(i)
		for at, id := range b.tensors {
			t, home := &p.tensors[id], b.homes[at]
			// A load that nothing hides may still pay, if it serves several stripes or cores.
			waits := striped || t.preloaded || gains && home.Group.Copies > 1
			if (waits || gains && i > 0) && t.multiplies && !t.picked && p.places[id].memory == nil && p.loadsDirectly(home) {
				if early := p.Prefetches && i > 0 && p.tryStaging(id, home, p.turns[i-1].first); !early && waits {
					p.tryStaging(id, home, p.turns[i].first)
				}
			}
		}
	}
}

func (p *plan) loadsDirectly(memory *machine.Memory) bool {
	path, _ := p.machine.Path(p.machine.Weights, memory, memory.Group, false)
	return len(path) == 1 && !memory.IsPrivate()
}

// tryStaging holds a weight on chip from a layer on, if there is space, and that is faster or the device's schedule says so.
func (p *plan) tryStaging(id int, home *machine.Memory, from int) bool {
	t, b := &p.tensors[id], p.life(id)
	if b.First, b.Bytes = from, t.bytes+t.DType.Bytes(min(t.Len, 2*mostPieces)); !p.find(b, home) {
		return false
	}
	end := min(b.Last+2, len(p.layers))
	before := p.sum(b.First, end)
	if p.move(id, place{memory: home, Block: b}); p.sum(b.First, end) < before || t.preloaded && p.sum(b.First, end) < unfit {
		return true
	}
	p.move(id, place{})
	return false
}

// staged reports whether a tensor is a weight that is loaded in each run.
func (p *plan) staged(id int) bool {
	return p.tensors[id].Constant != nil && p.places[id].memory != nil && !p.places[id].resident
}

// loading is the time that a layer waits for its staged weights. The call before hides some, if its own traffic leaves time.
func (p *plan) loading(i int) (cycles float64) {
	for _, arg := range p.layers[i].Args {
		t, at := &p.tensors[arg.Tensor], p.places[arg.Tensor]
		if !p.staged(arg.Tensor) || t.first() != i {
			continue
		}
		m := p.machine
		perByte := m.CyclesPerByte(m.Weights, at.memory)
		shared := at.memory.Bandwidth.PerCycle(m.ClockMHz) / float64(at.memory.Group.Copies)
		for _, limit := range []float64{m.Weights.Bandwidth.PerCycle(m.ClockMHz), at.memory.Multicast.PerCycle(m.ClockMHz), shared} {
			if limit > 0 {
				perByte = max(perByte, 1/limit)
			}
		}
		load := float64(t.Bytes()) * perByte
		exposed := load + float64(m.Weights.Latency+m.CallCycles)
		if p.Prefetches && at.First < i && p.layers[i-1].ends != nil {
			if before := p.rating(i - 1); before != nil {
				exposed = max(load-float64(max(before.Likely-before.OffChip-timing.Cycles(m.Weights.Latency), 0)), 0)
			}
		}
		cycles += exposed + trafficShare*load
	}
	return cycles
}
