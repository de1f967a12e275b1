// Package network plans across a module's calls: which run in stripes, where each tensor lies, and when weights are loaded.
// It tries plans out with the search's estimates, and writes the best into the module before the tiles are chosen.
package network

import (
	"cmp"
	"math"
	"slices"

	"npulab/internal/lists"
	"npulab/npu/compiler/internal/lower"
	"npulab/npu/compiler/internal/search"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// Options say what a plan may use.
type Options struct {
	Stripes, KeepsActivations, KeepsWeights, Prefetches, Distributes, MayOverflow bool
	// OnChip demands that the inputs, the weights and the outputs lie on chip.
	OnChip bool
}

// network is a module as every plan for it sees it.
type network struct {
	Options
	*search.Searcher
	machine *machine.Machine
	module  *search.Module
	keepers []*machine.Memory
	layers  []layer
	tensors []tensor
	// ample says that global memory is no limit. Otherwise workspace is the most of it that a kernel may take, once the plan is chosen.
	ample     bool
	workspace int
}

// layer is one of the module's calls.
type layer struct {
	*tile.Call
	// plan is nil if the kernel has no other tilings.
	plan    *search.Plan
	problem *search.Problem
	pin     *search.Pin
	writes  []bool
	// ends has [lower.Ends] for each of its mappings. It is empty if the layer is bound to where its tensors are.
	ends [][][]*machine.Memory
	// core is the group that all of those mappings run on, or nil.
	core *machine.Group
	// cut is nil if the layer cannot run in stripes.
	cut *search.Cut
	// plain rates it whole, with all of its operands off the chip. It is nil if that does not fit.
	plain *search.Rating
	// halos remembers the results of [network.halo].
	halos map[int][2]float64
}

// tensor is one of the module's, with the layers that use it.
type tensor struct {
	*tile.Tensor
	users, writers []int
	port           bool
	// homes are the on-chip memories that could keep it, the best first.
	homes []*machine.Memory
	// bytes is the space that it takes there. A product's weights may be padded.
	bytes      int
	multiplies bool
	// preloaded says that the device's schedule loads these weights whole.
	preloaded bool
	// picked says that a call reads only the entries that its ids name, and holdsIDs that the tensor is those, which stay off the chip.
	picked, holdsIDs bool
	// part is the elements that each core would keep, if one of the homes is private.
	part int
}

func (t *tensor) first() int { return t.users[0] }
func (t *tensor) last() int  { return t.users[len(t.users)-1] }

// Plan leaves a module as it is if that was read from text, or if a user's pass has planned it.
func Plan(m *search.Module, s *search.Searcher, opts Options) error {
	n := &network{Options: opts, Searcher: s, machine: s.Lowering.Machine, module: m, workspace: math.MaxInt}
	if opts.KeepsActivations || opts.KeepsWeights || opts.Prefetches || opts.OnChip {
		n.keepers = n.machine.Keepers()
	}
	planned := slices.ContainsFunc(m.Calls, func(c tile.Call) bool { return c.Stripe > 0 }) ||
		slices.ContainsFunc(m.Tensors, func(t tile.Tensor) bool { return n.machine.IsOnChip(n.machine.Home(t.Memory)) })
	if planned || len(m.Jobs) == 0 || len(n.keepers) == 0 && !opts.OnChip && (!opts.Stripes || n.hasAmpleMemory()) {
		return nil
	}
	s.Timer.Footprint = search.Footprint(m.Module)
	n.ample = n.hasAmpleMemory()
	n.describeLayers()
	n.describeTensors()
	if opts.OnChip {
		return n.startOnChip()
	}
	best := n.choose()
	room := n.globalRoom(best)
	// Packing pads a weight by at most a sixteenth, and the search may take half of what is spare for a workspace.
	spare := room - best.globalBytes(room)
	m.Tight = spare < (int(n.machine.Global.Size)-room)/8
	if !n.ample && spare >= 0 {
		n.workspace = best.workspaceBytes() + spare/2/lower.Alignment(n.machine.Global)*lower.Alignment(n.machine.Global)
	}
	if err := s.Context.Err(); err != nil {
		return err
	}
	return best.commit()
}

// hasAmpleMemory reports whether global memory could hold all of its tensors at once, twice over.
func (n *network) hasAmpleMemory() bool {
	bytes := 0
	for _, t := range n.module.Tensors {
		if t.Memory == "" {
			bytes += t.Bytes() + lower.Alignment(n.machine.Global)
		}
	}
	return 2*bytes <= int(n.machine.Global.Size)
}

func (n *network) describeLayers() {
	m, pins := n.module, n.PinsOf(n.module.Module)
	described, fixed := map[*search.Problem]layer{}, map[string]*search.Problem{}
	n.layers = make([]layer, len(m.Calls))
	for i, plan := range m.Tunable() {
		call, problem := &m.Calls[i], plan.Problem()
		if problem == nil {
			key := call.Key()
			if fixed[key] == nil {
				fixed[key] = search.Fixed(m.Kernels[call.Callee], call)
			}
			problem = fixed[key]
		}
		l, known := described[problem]
		if !known {
			l = n.describe(problem, plan, m.Kernels[call.Callee])
			described[problem] = l
		}
		if l.Call, l.plan = call, plan; plan != nil {
			l.pin = pins(call)
		}
		l.plain = n.Rate(n.In(problem, search.Setting{Memories: n.memoriesOf(call)}, nil), l.pin, nil)
		n.layers[i] = l
	}
	n.alignCuts()
}

// describe gives what like layers have in common. A kernel that cannot be lowered stays as it is, for a later pass to say why.
func (n *network) describe(problem *search.Problem, plan *search.Plan, k *tile.Kernel) layer {
	l := layer{problem: problem, writes: make([]bool, len(k.Params))}
	for op := range tile.Ops(k.Body) {
		if op.Out.Global {
			l.writes[op.Out.ID] = true
		}
	}
	if plan != nil {
		l.cut = plan.Cut()
	}
	mappings, _ := n.Mappings(problem)
	for i, mapped := range mappings {
		if ends := lower.Ends(n.machine, mapped); ends != nil {
			l.ends = append(l.ends, ends)
		}
		core := lower.CoreOf(n.machine, mapped.Body)
		if i == 0 {
			l.core = core
		} else if l.core != core {
			l.core = nil
		}
	}
	return l
}

func (n *network) memoriesOf(call *tile.Call) []string {
	return lists.Map(call.Args, func(a tile.Arg) string { return n.module.Tensors[a.Tensor].Memory })
}

// alignCuts gives a layer that sees its pixels as one run, such as a 1×1 convolution, the image rows of its neighbours.
func (n *network) alignCuts() {
	const fewLines = 512
	hasRows := func(c *search.Cut) bool { return c != nil && c.Line > 1 && c.Rows/c.Line <= fewLines }
	align := func(l, neighbour *layer) {
		if l.cut == nil || hasRows(l.cut) || !hasRows(neighbour.cut) {
			return
		}
		if lines := linesOf(neighbour.cut); l.cut.Rows%(lines*l.cut.Line) == 0 {
			l.cut = new(*l.cut)
			l.cut.Line = l.cut.Rows / lines
		}
	}
	for i := 1; i < len(n.layers); i++ {
		align(&n.layers[i], &n.layers[i-1])
	}
	for i := len(n.layers) - 1; i > 0; i-- {
		align(&n.layers[i-1], &n.layers[i])
	}
}

func linesOf(c *search.Cut) int { return (c.Rows + c.Line - 1) / c.Line }

func (n *network) describeTensors() {
	m := n.module
	n.tensors = make([]tensor, len(m.Tensors))
	// costs has, for each tensor and keeper, the cycles that a byte would spend on its ways in and out.
	costs := make([][]float64, len(m.Tensors))
	for id := range m.Tensors {
		n.tensors[id], costs[id] = tensor{Tensor: &m.Tensors[id], bytes: m.Tensors[id].Bytes()}, make([]float64, len(n.keepers))
	}
	for _, port := range slices.Concat(m.Inputs, m.Outputs) {
		n.tensors[port.Tensor].port = true
	}
	for i, l := range n.layers {
		for param, arg := range l.Args {
			t := &n.tensors[arg.Tensor]
			if t.users = appendNew(t.users, i); l.writes[param] {
				t.writers = appendNew(t.writers, i)
			}
			if param == search.WeightsArg && l.plan != nil && t.Constant != nil && lower.CountOps(l.plan.Kernel.Body, tile.MatMul) == 1 {
				t.bytes, t.multiplies = max(t.bytes, t.DType.Bytes(l.plan.PaddedWeights())), true
				t.preloaded = l.plan.Preloads(t.Bytes())
			}
			if ids := m.Kernels[l.Callee].Picker(param); ids >= 0 {
				t.picked, t.preloaded, n.tensors[l.Args[ids].Tensor].holdsIDs = true, false, true
			}
			for k, keeper := range n.keepers {
				costs[arg.Tensor][k] += n.accessCost(&l, param, keeper)
			}
		}
	}
	for id := range n.tensors {
		t := &n.tensors[id]
		for _, k := range lists.Indices(n.keepers) {
			loads := t.Constant == nil || !math.IsInf(n.machine.CyclesPerByte(n.machine.Weights, n.keepers[k]), 1)
			if !loads || t.port && !n.OnChip || t.StoredBits != 0 || t.holdsIDs || len(t.users) == 0 || math.IsInf(costs[id][k], 1) {
				continue
			}
			if t.inParts(n.keepers[k]) {
				part := n.part(id, n.keepers[k].Group)
				if part == 0 {
					continue
				}
				t.part = part
			}
			t.homes = append(t.homes, n.keepers[k])
		}
		slices.SortStableFunc(t.homes, func(a, b *machine.Memory) int {
			return cmp.Compare(costs[id][slices.Index(n.keepers, a)], costs[id][slices.Index(n.keepers, b)])
		})
	}
}

func appendNew(sorted []int, i int) []int {
	if len(sorted) > 0 && sorted[len(sorted)-1] == i {
		return sorted
	}
	return append(sorted, i)
}

// accessCost is the mean over a layer's mappings that can get at a parameter in a memory without leaving the chip, or else infinite.
func (n *network) accessCost(l *layer, param int, memory *machine.Memory) float64 {
	sum, able := 0.0, 0
	for _, ends := range l.ends {
		cycles := 0.0
		for _, end := range ends[param] {
			if l.writes[param] {
				cycles += n.machine.CyclesPerByte(end, memory)
			} else {
				cycles += n.machine.CyclesPerByte(memory, end)
			}
		}
		if !math.IsInf(cycles, 1) {
			sum, able = sum+cycles, able+1
		}
	}
	if able == 0 || l.plain == nil || memory.IsPrivate() && (l.core == nil || !l.core.Sees(memory.Group)) {
		return math.Inf(1)
	}
	// A mapping that cannot would go through global memory.
	return (sum + float64(len(l.ends)-able)*2/n.machine.GlobalBandwidth()) / float64(len(l.ends))
}
