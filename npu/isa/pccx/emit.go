package pccx

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"npulab/internal/abort"
	"npulab/internal/progress"
	"npulab/npu/layout"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// Emit translates a program for a pccx device into instructions. Its loops are
// unrolled, each group of scales becomes a product of its own, and what the
// compiler left to the host becomes a .host line. It needs no weights.
func Emit(p *program.Program, opts ...Option) (_ *Listing, err error) {
	defer abort.Catch(&err)
	l, _ := emit(newSettings(opts).ctx, p, 0, math.MaxInt)
	return l, nil
}

// emit translates the calls from first up to end. It also returns the line at which each starts, and then the number of lines.
func emit(ctx context.Context, p *program.Program, first, end int) (_ *Listing, starts []int) {
	checkRunnable(p)
	e := &emitter{target: newTarget(p.Device), ctx: ctx, program: p}
	end = min(end, len(p.Calls))
	task := progress.Start(e.ctx, "emit", end-first)
	defer task.Done()
	for i, sides := first, p.Module().Branches(); i < end; i++ {
		if starts = append(starts, len(e.steps)); len(sides[i]) > 0 {
			source := p.Calls[i].Sources[0]
			abort.Withf("node %q (%s) lies in a branch of an If, and pccx has no instruction that branches; fix the choice with --value", source.Name, source.Type)
		}
		if source := p.Calls[i].Sources[0]; p.Routines[p.Calls[i].Callee].Picks() {
			abort.Withf("node %q (%s) takes its addresses from a router's choices, and a pccx listing has only fixed ones; run the program on npu_sim", source.Name, source.Type)
		}
		if err := abort.Try(func() { e.emitCall(i) }); err != nil {
			source := p.Calls[i].Sources[0]
			abort.Withf("cannot write node %q (%s) in pccx instructions: %w", source.Name, source.Type, err)
		}
		task.Add(1)
	}
	return &Listing{steps: e.steps}, append(starts, len(e.steps))
}

// emitter walks a program in text order, as the simulator does for values. It aborts at what no instruction can do.
type emitter struct {
	*target
	ctx     context.Context
	program *program.Program
	steps   []step

	tables  [2][][3]int
	evicted [2]int

	// Of the call.
	routine   *program.Routine
	call      *tile.Call
	env       tile.Env
	names     []string // by parameter
	buffers   []buffer
	cursors   []int
	free      int // the first word above the buffers
	lastStore int
}

func (e *emitter) add(s step) {
	if len(e.steps) >= maxSteps {
		abort.Withf("the listing would pass %d lines, since pccx has no loops; emit a smaller model, or fewer tokens", maxSteps)
	}
	e.steps = append(e.steps, s)
}

func (e *emitter) issue(op opcode, operands [fields]int) {
	e.add(step{word: abort.Must(instruction{op, operands}.encode())})
}

// entry returns the place of three values in a table, and sets one if none has them.
func (e *emitter) entry(bank int, values [3]int) int {
	index := slices.Index(e.tables[bank], values)
	if index >= 0 {
		return index
	}
	if index = len(e.tables[bank]); index < tableEntries {
		e.tables[bank] = append(e.tables[bank], values)
	} else {
		index, e.evicted[bank] = e.evicted[bank], (e.evicted[bank]+1)%tableEntries
		e.tables[bank][index] = values
	}
	e.issue(opMEMSET, [fields]int{fBank: bank, fIndex: index, fA: values[0], fB: values[1], fC: values[2]})
	return index
}

func (e *emitter) emitCall(index int) {
	e.call = &e.program.Calls[index]
	e.routine, e.env, e.names, e.lastStore = e.program.Routines[e.call.Callee], tile.Env{Sizes: e.call.Sizes}, nil, -1
	about := fmt.Sprintf("%s (%s)", e.call.Sources[0].Name, e.call.Sources[0].Type)
	if onHost(e.Machine, e.routine) {
		if len(e.call.Lacking) > 0 {
			about += ": no instruction does " + strings.Join(e.call.Lacking, ", ")
		}
		e.add(step{host: &hostCall{index}, comment: about})
		return
	}
	for i, arg := range e.call.Args {
		name, t := e.routine.Params[i].Name, e.program.Tensors[arg.Tensor]
		if checkName(name) != nil || slices.Contains(e.names, name) || strings.HasPrefix(name, "_") {
			name = fmt.Sprint("_", i)
		}
		if t.Memory != "" {
			abort.Withf("it keeps %s in %s between calls, and only descriptors of global memory can address a view", t.Name, t.Memory)
		}
		e.names = append(e.names, name)
		e.add(step{array: &array{name, t.DType, *layout.Whole(nil, t.DType, arg.Layout).Layout, t.Addr}, comment: t.Name + ", for " + about})
	}
	e.placeBuffers()
	e.body(e.routine.Body, 0)
	e.awaitStore(e.lastStore)
}

func (e *emitter) body(body []tile.Stmt, depth int) {
	for i := range body {
		switch s := &body[i]; s.Kind {
		case tile.Next:
			e.cursors[s.ID] = (e.cursors[s.ID] + 1) % len(e.buffers[s.ID].slots)
		case tile.Do:
			e.operation(s.Op)
		case tile.For:
			abort.Check(tile.RunIterations(s.Body, 0, e.env.TripCount(s.Loop), e.cursors, func(part []tile.Stmt, iteration int) error {
				e.env.Enter(s.Loop, depth, iteration)
				e.body(part, depth+1)
				return e.ctx.Err()
			}))
		}
	}
}

func (e *emitter) operation(op *tile.Op) {
	switch {
	case op.Unit == e.Host.Name:
		abort.Withf("it has the host work inside a kernel")
	case op.Pick != nil:
		abort.Withf("no instruction follows indices or a mask, or stores atomically; use npu.Gather or npu.Where outside the kernel")
	case op.Kind == tile.Copy:
		e.copy(op)
	case op.Kind == tile.MatMul:
		e.matMul(op)
	case op.Kind == tile.Reduce && op.Operator == operators[ReduceSum] && len(op.Over) == 0 && !op.Adds:
		e.reduceSum(op)
	case op.Kind == tile.Map:
		e.mapSteps(op)
	default:
		abort.Withf("no instruction does a %s %s; take it from unit %q", op.Kind, op.Operator, op.Unit)
	}
}
