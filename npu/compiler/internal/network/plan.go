package network

import (
	"cmp"
	"math"
	"slices"

	"npulab/npu/compiler/internal/lower"
	"npulab/npu/compiler/internal/search"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// plan is a schedule with a place for each tensor. On chip, resident weights lie at the top
// of a memory, the tensors that come and go below them, and each call's buffers at the bottom.
type plan struct {
	*network
	*schedule
	places []place
	// held has the blocks that come and go, by memory and layer. resident has the bytes above them, by memory.
	held     [][][]*lower.Block
	resident []int
	// variants remembers each layer's problem for as long as its tensors stay where they are.
	variants []*search.Problem
	// packed remembers the results of [plan.globalBytes], once the plan is made.
	packed map[int]int
}

// place is where a tensor lies. Its memory is nil off the chip.
type place struct {
	memory *machine.Memory
	*lower.Block
	resident bool
}

const (
	// trafficShare is how much a cycle of traffic off the chip counts beside the time. Even traffic that is hidden costs energy, and others' bandwidth.
	trafficShare = 1.0 / 16
	// unfit is the cost of a layer whose buffers have no room. No run that the timer can count is much longer.
	unfit = 1e18
	// mostHeld limits the tensors that one memory holds at once, which keeps the planning linear.
	mostHeld = 64
)

// empty returns the plan for some cascades in which no tensor is on chip.
func (n *network) empty(cascades []cascade) *plan {
	memories := len(n.machine.Memories)
	p := &plan{
		network: n, schedule: n.schedule(cascades), places: make([]place, len(n.tensors)),
		held: make([][][]*lower.Block, memories), resident: make([]int, memories), variants: make([]*search.Problem, len(n.layers)),
	}
	for _, memory := range n.keepers {
		p.held[memory.ID] = make([][]*lower.Block, len(n.layers))
	}
	return p
}

// try places the tensors for some cascades.
func (n *network) try(cascades []cascade) *plan {
	p := n.empty(cascades)
	if !n.KeepsActivations {
		return p.withWeights()
	}
	// The largest tensors first leave the fewest gaps, but a small one may then lie deep down, long after they have gone.
	other := p.clone()
	if p.keepActivations(true); p.crowded() {
		if other.keepActivations(false); other.total() < p.total() {
			p = other
		}
	}
	return p.withWeights()
}

func (p *plan) clone() *plan {
	c := *p
	c.places, c.resident, c.variants, c.held = slices.Clone(p.places), slices.Clone(p.resident), slices.Clone(p.variants), slices.Clone(p.held)
	for id := range c.held {
		c.held[id] = slices.Clone(c.held[id])
	}
	return &c
}

// bytes is what an activation takes, whole or as a ring.
func (p *plan) bytes(id int) int {
	t := &p.tensors[id]
	return t.DType.Bytes(cmp.Or(p.rings[id], t.Len))
}

// life returns a block for a tensor, which is needed for all of the cascades that use it.
func (p *plan) life(id int) *lower.Block {
	t := &p.tensors[id]
	return &lower.Block{Bytes: p.bytes(id), Life: tile.Life{First: p.turns[t.first()].first, Last: p.turns[t.last()].last}}
}

// find gives a block the highest free place in a memory, and reports whether there is one.
func (p *plan) find(b *lower.Block, memory *machine.Memory) bool {
	if p.resident[memory.ID]+b.Bytes >= int(memory.Size) {
		return false
	}
	var others []*lower.Block
	for i, held := range p.held[memory.ID][b.First : b.Last+1] {
		if len(held) >= mostHeld {
			return false
		}
		for _, other := range held {
			if i == 0 || other.First == b.First+i {
				others = append(others, other)
			}
		}
	}
	slices.SortFunc(others, lower.ByOffset)
	b.Fit(others, memory.Alignment())
	return lower.FromTheTop(memory, p.resident[memory.ID]+b.Offset, b.Bytes) > 0
}

// move puts a tensor in a place, and returns the one that it had. Lists of blocks are never changed in place, so clones share them.
func (p *plan) move(id int, to place) (from place) {
	from, p.places[id] = p.places[id], to
	if from.memory != nil && !from.resident {
		for i, held := from.First, p.held[from.memory.ID]; i <= from.Last; i++ {
			held[i] = slices.DeleteFunc(slices.Clone(held[i]), func(b *lower.Block) bool { return b == from.Block })
		}
	}
	if to.memory != nil && !to.resident {
		for i, held := to.First, p.held[to.memory.ID]; i <= to.Last; i++ {
			held[i] = append(slices.Clip(held[i]), to.Block)
		}
	}
	for _, user := range p.tensors[id].users {
		p.variants[user] = nil
	}
	return from
}

// depth is how far down the blocks reach in a memory during a layer.
func (p *plan) depth(memory *machine.Memory, i int) (depth int) {
	for _, b := range p.held[memory.ID][i] {
		depth = max(depth, layout.RoundUp(b.End(), memory.Alignment()))
	}
	return depth
}

// room is what the tensors leave to a layer's buffers.
func (p *plan) room(i int) search.Room {
	room := make(search.Room, len(p.machine.Memories))
	for id := range room {
		room[id] = math.MaxInt
	}
	room[p.machine.Global.ID] = p.workspace
	for _, memory := range p.keepers {
		if taken := p.resident[memory.ID] + p.depth(memory, i); taken > 0 {
			room[memory.ID] = lower.FromTheTop(memory, taken, 0)
		}
	}
	return room
}

// variant returns a layer's problem, for its stripes and where its tensors lie.
func (p *plan) variant(i int) *search.Problem {
	if p.variants[i] == nil {
		l := &p.layers[i]
		setting := search.Setting{Memories: p.memoriesOf(l.Call), Height: p.heights[i]}
		for param, arg := range l.Args {
			if memory := p.places[arg.Tensor].memory; memory != nil {
				if setting.Memories[param] = memory.Name; p.tensors[arg.Tensor].inParts(memory) {
					setting.Cores, setting.Height = memory.Group.Name, share(l.cut, memory.Group)
				}
			}
		}
		p.variants[i] = p.In(l.problem, setting, l.cut)
	}
	return p.variants[i]
}

func (p *plan) rating(i int) *search.Rating { return p.Rate(p.variant(i), p.layers[i].pin, p.room(i)) }

// price is the cycles of all of a layer's calls, at a rating of its tallest.
func (p *plan) price(i int, r *search.Rating) float64 {
	if r == nil {
		return unfit
	}
	full := 1.0
	if height := p.heights[i]; height > 0 {
		full = float64(p.layers[i].cut.Rows) / float64(height)
	}
	overhead := float64(r.Likely-r.Bound) + float64(p.machine.CallCycles)
	return full*(float64(r.Likely)+trafficShare*float64(r.OffChip)) + (float64(p.calls[i])-full)*overhead
}

// cost is the price of a layer as things lie, with the loading of its weights.
func (p *plan) cost(i int) float64 { return p.price(i, p.rating(i)) + p.loading(i) }

// sum is the cost of the layers from first up to end. One that fits in no plan costs nothing if it has the chip to itself.
func (p *plan) sum(first, end int) (cycles float64) {
	for i := first; i < end; i++ {
		if cost := p.cost(i); cost < unfit || p.layers[i].plain != nil {
			cycles += cost
		} else if slices.ContainsFunc(p.keepers, func(m *machine.Memory) bool { return p.resident[m.ID]+p.depth(m, i) > 0 }) {
			cycles += unfit
		}
	}
	return cycles
}

func (p *plan) total() float64 { return p.sum(0, len(p.layers)) }
