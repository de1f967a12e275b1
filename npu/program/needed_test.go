package program_test

import (
	"math/big"
	"testing"

	"npulab/npu/program"
	"npulab/npu/tile"
	"npulab/test/synth"
)

// unordered writes a call out in full, and looks at every pair of instructions of two units for
// one that writes what the other touches, with no chain of waits between them. It stops early in a long call.
func unordered(r *program.Routine, call *tile.Call) (found bool) {
	type touch struct {
		instruction, addr int
		unit, memory      string
		writes            bool
	}
	const mostInstructions = 400
	var touches []touch
	issued, landed := map[string]*big.Int{}, map[string]*big.Int{} // by unit: sets of instructions
	of := func(sets map[string]*big.Int, unit string) *big.Int {
		if sets[unit] == nil {
			sets[unit] = new(big.Int)
		}
		return sets[unit]
	}
	signals := make([][]*big.Int, len(r.Tokens))
	for id, t := range r.Tokens {
		for range t.Initial {
			signals[id] = append(signals[id], new(big.Int))
		}
	}
	env, cursors, count := tile.Env{Sizes: call.Sizes}, make([]int, len(r.Buffers)), 0
	var walk func(body []tile.Stmt, depth int)
	walk = func(body []tile.Stmt, depth int) {
		for _, s := range body {
			switch {
			case count > mostInstructions:
			case s.Kind == tile.For:
				_ = tile.RunIterations(s.Body, 0, env.TripCount(s.Loop), cursors, func(part []tile.Stmt, iteration int) error {
					env.Enter(s.Loop, depth, iteration)
					walk(part, depth+1)
					return nil
				})
			case s.Kind == tile.Next:
				cursors[s.ID] = (cursors[s.ID] + 1) % r.Buffers[s.ID].Slots
			case s.Kind == tile.Set:
				setter := r.Tokens[s.ID].Setter
				signals[s.ID] = append(signals[s.ID], new(big.Int).Or(of(issued, setter), of(landed, setter)))
			case s.Kind == tile.Wait:
				known := of(landed, r.Tokens[s.ID].Waiter)
				known.Or(known, signals[s.ID][0])
				signals[s.ID] = signals[s.ID][1:]
			case s.Kind == tile.Do:
				for ref := range s.Op.Refs() {
					if ref.Global {
						continue
					}
					b := &r.Buffers[ref.ID]
					now := touch{count, b.At(cursors[ref.ID], 0), s.Op.Unit, b.Memory, ref == &s.Op.Out}
					for _, earlier := range touches {
						clash := earlier.memory == now.memory && earlier.addr == now.addr && (earlier.writes || now.writes)
						found = found || clash && earlier.unit != now.unit && of(landed, now.unit).Bit(earlier.instruction) == 0
					}
					touches = append(touches, now)
				}
				of(issued, s.Op.Unit).SetBit(of(issued, s.Op.Unit), count, 1)
				count++
			}
		}
	}
	walk(r.Body, 0)
	return found
}

func TestTheLossOfATokenIsReportedIfItWasNeeded(t *testing.T) {
	needed := 0
	for seed := range *seeds / 2 {
		p, _ := synth.Program(t, seed)
		for _, call := range p.Calls {
			if unordered(p.Routines[call.Callee], &call) {
				t.Fatalf("seed %d: the compiler's own waits are too few in\n%v", seed, p.Routines[call.Callee])
			}
			for id, token := range p.Routines[call.Callee].Tokens {
				r := *p.Routines[call.Callee]
				dropToken(id)(&r)
				if !unordered(&r, &call) {
					continue
				}
				if needed++; damaged(p, call.Callee, (*program.Program).Check, dropToken(id)) == nil {
					t.Fatalf("seed %d: nothing noticed the loss of token %s in\n%v", seed, token.Name, &r)
				}
			}
		}
	}
	if t.Logf("%d tokens were needed", needed); needed < *seeds {
		t.Error("that is too few to show much")
	}
}
