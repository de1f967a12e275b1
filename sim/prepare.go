package sim

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// preparedRoutine is what is the same for every call of a routine.
type preparedRoutine struct {
	*program.Routine
	machine *machine.Machine
	shared  *tile.Stmt // the loop that workers share, or nil
	writes  []bool     // by parameter
	// contested marks the parameters in which programs may meet. They then run in order, on one thread.
	contested []bool
	buffers   []preparedBuffer
	slots     int // of all buffers, for all cores
}

type preparedBuffer struct {
	*program.Buffer
	whole layout.Region // with no data
	// The copies of a memory that share a tile's rows are simulated as one, with their bytes interleaved.
	shares    int
	firstSlot int
	// alone says that no other buffer of the routine has any of its addresses.
	alone bool
}

// preparedCall is what is the same for every run of a call.
type preparedCall struct {
	*tile.Call
	routine *preparedRoutine
	params  []layout.Region // with no data
	// iterations is that of the shared loop, and iterationCost a rough time for each in nanoseconds.
	iterations, iterationCost int
	watches                   watches
	// byHand says that no graph vouches for what the routine claims.
	byHand bool
	// sides must all be taken for it to run.
	sides []tile.Side
	// picks has, in the run in hand, the entries that each picked parameter gives. It is nil unless the routine picks.
	picks [][]int
}

func prepareCalls(p *program.Program) ([]preparedCall, error) {
	m, err := machine.New(p.Device)
	if err != nil {
		return nil, err
	}
	routines := lists.Map(p.Routines, func(r *program.Routine) *preparedRoutine { return prepareRoutine(m, r) })
	calls := make([]preparedCall, len(p.Calls))
	for i, sides := range p.Module().Branches() {
		calls[i] = prepareCall(p, &p.Calls[i], routines[p.Calls[i].Callee])
		calls[i].byHand, calls[i].sides = p.Graph == nil, sides
	}
	return calls, nil
}

// skips reports whether a call lies in a branch that this run does not take.
func (g *globalMemory) skips(c *preparedCall) bool {
	return slices.ContainsFunc(c.sides, func(s tile.Side) bool { return (g.tensors[s.Condition][0] != 0) != s.Holds })
}

func prepareRoutine(m *machine.Machine, r *program.Routine) *preparedRoutine {
	prepared := &preparedRoutine{Routine: r, machine: m, shared: sharedLoop(r), writes: r.WrittenParams()}
	for param := range r.Params {
		prepared.contested = append(prepared.contested, r.Contested(r.Body, param))
	}
	for i := range r.Buffers {
		b, alone := &r.Buffers[i], true
		for j, other := range r.Buffers {
			alone = alone && (j == i || other.Memory != b.Memory || other.End() <= b.Addr || b.End() <= other.Addr)
		}
		prepared.buffers = append(prepared.buffers, preparedBuffer{
			Buffer: b, whole: layout.Whole(nil, b.DType, b.Layout), shares: m.Shares(m.Memory(b.Memory), r.Split), firstSlot: prepared.slots, alone: alone,
		})
		prepared.slots += b.Slots * b.Replicas
	}
	return prepared
}

// nanosecondsPerElement is a rough cost, which decides whether a loop is worth sharing out.
var nanosecondsPerElement = 1

// panelSpeedup is how much quicker an element of packed weights goes by.
const panelSpeedup = 16

func prepareCall(p *program.Program, call *tile.Call, r *preparedRoutine) preparedCall {
	c := preparedCall{Call: call, routine: r, iterations: 1, params: make([]layout.Region, len(call.Args))}
	if r.shared != nil {
		env := tile.Env{Sizes: call.Sizes}
		c.iterations = env.TripCount(r.shared.Loop)
	}
	for i, arg := range call.Args {
		if ring := p.Tensors[arg.Tensor].Ring; ring > 0 { // the view starts in the first half of the ring's window
			lo, _ := arg.Layout.Span()
			arg.Layout.Offset -= lo / ring * ring
		}
		c.params[i] = layout.Whole(nil, r.Params[i].DType, arg.Layout)
		elements := c.params[i].Len()
		if c.params[i].Panels && c.params[0].Extent[1] < panelSpeedup { // a product of few rows
			elements /= panelSpeedup
		}
		c.iterationCost += nanosecondsPerElement * (elements/max(c.iterations, 1) + 1)
	}
	return c
}

// sharedLoop returns the routine's last statement with work, if it is an
// independent loop, and no other writes global memory.
func sharedLoop(r *program.Routine) (shared *tile.Stmt) {
	if r.AnyContested(r.Body) {
		return nil
	}
	for i, s := range r.Body {
		switch {
		case shared != nil && (s.Kind == tile.For || s.Kind == tile.Do):
			return nil
		case s.Kind == tile.For && s.Loop.Independent:
			shared = &r.Body[i]
		case s.Kind == tile.For || s.Kind == tile.Do && s.Op.Out.Global:
			return nil
		}
	}
	for op := range r.Ops() {
		if op.Out.Global && r.Params[op.Out.ID].DType.Bits() < 8 {
			return nil // two iterations could write halves of one byte
		}
	}
	return shared
}
