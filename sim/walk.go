package sim

import (
	"context"
	"errors"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/machine"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// Walk shows each instruction of some calls as it runs, on the core and at the addresses that the device would give it.
type Walk struct {
	// The calls from First up to End are shown. Earlier ones run unseen, and later ones not at all.
	First, End int
	// Start, if set, is given the bytes of each tensor just before call First.
	Start func(tensors [][]byte) error
	// Visit, if set, is called after each instruction. Its error ends the run.
	Visit func(*program.Step) error
}

var errWalkEnded = errors.New("the walk has passed its last call")

// Run is [Run] of one sample. It returns no outputs if the walk ends before the program does.
func (k Walk) Run(p *program.Program, feed npu.Feed, opts ...Option) (npu.Feed, error) {
	if err := errors.Join(p.Check(), p.CheckFit()); err != nil {
		return nil, err
	}
	feed, err := p.Bind(feed)
	if err != nil {
		return nil, err
	}
	s := newSettings(opts)
	s.walk = &k
	result, err := newRunner(p).run(s, feed)
	if errors.Is(err, errWalkEnded) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return result.Outputs, nil
}

// Outline visits the instructions of both sides of every branch, and runs none. So their operands have no data.
func (k Walk) Outline(p *program.Program, opts ...Option) error {
	if err := errors.Join(p.Check(), p.CheckFit()); err != nil {
		return err
	}
	r := newRunner(p)
	r.global = &globalMemory{tensors: make([][]byte, len(p.Tensors))}
	var err error
	r.calls, err = prepareCalls(p)
	for i := max(k.First, 0); i < min(k.End, len(r.calls)) && err == nil; i++ {
		err = r.show(newSettings(opts).ctx, &observer{visit: k.Visit, outline: true}, i)
	}
	return err
}

// reach is called before each call, whether or not it is then skipped.
func (k *Walk) reach(call int, g *globalMemory) error {
	switch {
	case k == nil:
	case call == k.End:
		return errWalkEnded
	case call == k.First && k.Start != nil:
		tensors := slices.Clone(g.tensors)
		for id, ring := range g.rings {
			tensors[id] = ring
		}
		return k.Start(tensors)
	}
	return nil
}

func (k *Walk) shows(call int) bool { return k != nil && k.Visit != nil && call >= k.First }

// observer follows a worker through one call.
type observer struct {
	visit   func(*program.Step) error
	outline bool
	tensors []program.Tensor
	step    program.Step
	// cores is how many work on the call, and group is theirs while a loop goes across it.
	cores int
	group *machine.Group
	// ahead has, for each core, how far its cursors are from those of core 0.
	ahead [][]int
}

// show runs a call on one thread.
func (r *runner) show(ctx context.Context, o *observer, call int) error {
	w, c := &r.workers[0], &r.calls[call]
	if err := w.enter(ctx, r.global, c); err != nil {
		return err
	}
	o.tensors, o.cores, o.step = r.program.Tensors, 1, program.Step{Kind: "call", Call: call, Env: &w.env}
	for i := range c.routine.Body {
		if s := &c.routine.Body[i]; s.Kind == tile.For && s.Loop.Across != "" {
			grid, _ := tile.Grid(s)
			o.cores = max(o.cores, min(npu.Shape(lists.Map(grid, w.env.TripCount)).Len(), w.machine.Group(s.Loop.Across).Copies))
		}
	}
	for range o.cores {
		o.ahead = append(o.ahead, make([]int, len(w.cursors)))
	}
	if err := o.visit(&o.step); err != nil {
		return err
	}
	w.observer, w.lo, w.hi = o, 0, c.iterations
	defer func() { w.observer = nil }()
	return w.body(c.routine.Body, 0)
}

// statement runs and shows a statement. It reports whether the worker is spared it.
func (o *observer) statement(w *worker, s *tile.Stmt, depth int) (done bool, err error) {
	step := &o.step
	*step = program.Step{Kind: string(s.Kind), Call: step.Call, Stmt: s, Core: w.core, Env: &w.env, Out: step.Out[:0], In: step.In[:0]}
	switch {
	case s.Kind == tile.Do:
		return true, o.operation(w, s.Op, depth)
	case s.Kind == tile.Set || s.Kind == tile.Wait:
		return true, o.signal(w, s)
	case s.Kind == tile.For && s.Loop.Across != "":
		return true, o.acrossCores(w, s, depth)
	}
	return false, w.ctx.Err()
}

// signal shows a set or a wait. Every core has tokens of its own, so each does one that is outside their loop.
func (o *observer) signal(w *worker, s *tile.Stmt) (err error) {
	token := &w.routine.Tokens[s.ID]
	if o.step.Unit = token.Setter; s.Kind == tile.Wait {
		o.step.Unit = token.Waiter
	}
	if o.group != nil {
		return o.visit(&o.step)
	}
	for o.step.Core = 0; o.step.Core < o.cores && err == nil; o.step.Core++ {
		err = o.visit(&o.step)
	}
	return err
}

// acrossCores deals out a grid's iterations. A plain run moves one set of cursors through them all, which
// gives the same values; but a core that did so might refill a slot that it is still reading.
func (o *observer) acrossCores(w *worker, s *tile.Stmt, depth int) (err error) {
	grid, body := tile.Grid(s)
	copy(w.loops[depth:], grid)
	o.group = w.machine.Group(s.Loop.Across)
	total, cores := npu.Shape(lists.Map(grid, w.env.TripCount)).Len(), o.group.Copies
	own := lists.Map(o.ahead, slices.Clone)
	for core := range own {
		for id, slot := range w.cursors {
			own[core][id] = (own[core][id] + slot) % w.routine.buffers[id].Slots
		}
	}
	run := func(core, firstWave, endWave int) error {
		w.core, w.cursors = core, own[core]
		return tile.RunIterations(body, firstWave, endWave, w.cursors, func(part []tile.Stmt, wave int) error {
			w.env.EnterGrid(grid, depth, wave*cores+core)
			return w.body(part, depth+len(grid))
		})
	}
	if len(tile.Stages(body)) > 1 { // the stages of a core's iterations overlap, so it runs to its end
		for core := 0; core < min(cores, total) && err == nil; core++ {
			err = run(core, 0, (total-core+cores-1)/cores)
		}
	} else {
		for i := 0; i < total && err == nil; i++ {
			err = run(i%cores, i/cores, i/cores+1)
		}
	}
	w.core, w.cursors, o.group = 0, own[0], nil
	for core := range own {
		for id, slot := range own[core] {
			o.ahead[core][id] = slot - own[0][id] + w.routine.buffers[id].Slots
		}
	}
	return err
}

func (o *observer) operation(w *worker, op *tile.Op, depth int) error {
	if !o.outline {
		if err := w.do(op, depth); err != nil || op.Pick != nil { // which shows each of its descriptors
			return err
		}
	}
	step := &o.step
	if op.Pick != nil { // where it goes, and whether anywhere, depends on data
		return nil
	}
	step.Kind, step.Unit, step.Adds = string(op.Kind), op.Unit, op.Accumulates() && !w.env.Fresh(op)
	step.Out = append(step.Out, o.operand(w, &op.Out, true))
	for i := range op.In {
		step.In = append(step.In, o.operand(w, &op.In[i], false))
	}
	return o.visit(step)
}

func (o *observer) operand(w *worker, ref *tile.Ref, written bool) program.Operand {
	x := program.Operand{Copies: 1, Tensor: -1}
	w.locateOperand(&x.Region, ref)
	var memory *machine.Memory
	if ref.Global {
		x.Tensor = w.call.Args[ref.ID].Tensor
		t := &o.tensors[x.Tensor]
		memory, x.Name, x.Addr, x.Ring, x.Skip = w.machine.Home(t.Memory), t.Name, t.Addr, t.Ring, w.core*t.Part
	} else {
		b := &w.routine.buffers[ref.ID]
		memory, x.Name, x.Addr, x.Copies = w.machine.Memory(b.Memory), b.Name, b.At(w.cursors[ref.ID], w.core), b.shares
		x.Split = b.shares > 1 && x.Layout.Axes[1].Size > 1
	}
	if x.Memory = memory.Name; ref.Global && written && memory.Multicast.Bytes > 0 {
		x.Copies = memory.Group.Copies
	} else if o.group != nil {
		x.Copy = w.core * memory.Group.Copies / o.group.Copies
	}
	return x
}
