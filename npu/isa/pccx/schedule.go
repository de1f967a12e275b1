package pccx

import (
	"context"
	"fmt"
	"slices"

	"npulab/npu/machine"
	"npulab/npu/program"
	"npulab/npu/tile"
	"npulab/npu/timing"
)

// schedule writes what the instructions did as a program for package timing:
// an operation for each, and a token wherever an interlock would hold one back.
type schedule struct {
	*target
	timed program.Program

	// The routine being built. It ends where the host takes over.
	routine *program.Routine
	call    tile.Call
	args    map[*array]int
	issued  []issued
	tokens  map[[2]int]int // by setter and waiter
	waited  map[[2]int]int // the last operation of a setter that a waiter has seen done

	// Operations are numbered from 1 over the whole listing, and the routine's follow base.
	base    int
	needs   []int     // by unit: what the next operation waits for
	written []int32   // by word, with e_max last
	read    [][]int32 // by unit and word
	barrier int       // the last instruction that was not async
	queued  map[*engine][]queued
}

type issued struct {
	op          *tile.Op
	unit        int
	waits, sets []int
}

func newSchedule(t *target, p *program.Program) *schedule {
	s := &schedule{
		target: t, timed: program.Program{Name: "listing", Device: t.Device},
		needs: make([]int, len(t.Units)), written: make([]int32, t.words+1), read: make([][]int32, len(t.Units)),
	}
	if p != nil {
		s.timed.Tensors, s.timed.Routines = slices.Clone(p.Tensors), slices.Clone(p.Routines)
	}
	s.startRoutine()
	return s
}

func (s *schedule) startRoutine() {
	s.base, s.issued, s.call, s.args = s.last(), nil, tile.Call{}, map[*array]int{}
	s.routine = &program.Routine{Signature: tile.Signature{Name: fmt.Sprint("instructions", len(s.timed.Routines))}}
	s.tokens, s.waited, s.queued = map[[2]int]int{}, map[[2]int]int{}, map[*engine][]queued{}
}

func (s *schedule) last() int { return s.base + len(s.issued) }

// need makes the next operation wait for an earlier one.
func (s *schedule) need(op int) {
	if op > s.base && op <= s.last() {
		unit := s.issued[op-s.base-1].unit
		s.needs[unit] = max(s.needs[unit], op)
	}
}

// touch notes that the next operation, on the given unit, reads or writes some words.
func (s *schedule) touch(u *machine.Unit, r rows, writes bool) {
	if s.read[u.ID] == nil {
		s.read[u.ID] = make([]int32, len(s.written))
	}
	next := int32(s.last() + 1)
	r.each(func(first int) {
		for word := first; word < first+r.words; word++ {
			s.need(int(s.written[word]))
			if !writes {
				s.read[u.ID][word] = next
				continue
			}
			s.written[word] = next
			for unit, read := range s.read {
				if read != nil && unit != u.ID {
					s.need(int(read[word]))
				}
			}
		}
	})
}

// issue adds an operation to a unit's queue, behind what it needs.
func (s *schedule) issue(u *machine.Unit, op tile.Op) {
	s.need(s.barrier)
	op.Unit = u.Name
	next := issued{op: &op, unit: u.ID}
	for setter, needed := range s.needs {
		pair := [2]int{setter, u.ID}
		// A product's group_cycles already hold its engine until its sums are out.
		if needed <= s.waited[pair] || setter == u.ID && u.Matrix != nil {
			continue
		}
		id, ok := s.tokens[pair]
		if !ok {
			id, s.tokens[pair] = len(s.routine.Tokens), len(s.routine.Tokens)
			s.routine.Tokens = append(s.routine.Tokens, tile.Token{Name: fmt.Sprint("interlock", id), Setter: s.Units[setter].Name, Waiter: u.Name})
		}
		earlier := &s.issued[needed-s.base-1]
		s.waited[pair], earlier.sets, next.waits = needed, append(earlier.sets, id), append(next.waits, id)
	}
	clear(s.needs)
	s.issued = append(s.issued, next)
}

// await holds back all that follows until the last operation is done.
func (s *schedule) await() { s.barrier = s.last() }

func (s *schedule) endRoutine() {
	for _, i := range s.issued {
		for _, id := range i.waits {
			s.routine.Body = append(s.routine.Body, tile.Stmt{Kind: tile.Wait, ID: id})
		}
		s.routine.Body = append(s.routine.Body, tile.Stmt{Kind: tile.Do, Op: i.op})
		for _, id := range i.sets {
			s.routine.Body = append(s.routine.Body, tile.Stmt{Kind: tile.Set, ID: id})
		}
	}
	if len(s.issued) > 0 {
		s.call.Callee = len(s.timed.Routines)
		s.timed.Routines, s.timed.Calls = append(s.timed.Routines, s.routine), append(s.timed.Calls, s.call)
	}
	s.startRoutine()
}

func (s *schedule) host(call *tile.Call) {
	s.endRoutine()
	s.timed.Calls = append(s.timed.Calls, *call)
}

func (s *schedule) time(ctx context.Context, result *Result) error {
	s.endRoutine()
	timed, err := timing.Time(ctx, &s.timed)
	if err != nil {
		return err
	}
	result.Cycles, result.LatencyMS, result.BusyCycles = int64(timed.Total), float64(timed.Total)/s.ClockMHz/1e3, map[string]int64{}
	for _, call := range timed.Calls {
		for lane, name := range timed.Timeline.Lanes {
			result.BusyCycles[name] += int64(call.Busy[lane])
		}
	}
	return nil
}
