package program

import (
	"errors"
	"fmt"

	"npulab/npu/machine"
	"npulab/npu/tile"
)

// Check reports the first way in which the program could go wrong on its
// device: a malformed statement, work that a unit cannot do, an access out of
// bounds, a deadlock, a race, or a read of memory that does not hold what the
// reader expects. No timing is involved, so luck cannot hide a fault.
// Whether the memories are large enough is for [Program.CheckFit].
func (p *Program) Check() error { return p.check(true) }

func (p *Program) check(shorten bool) error {
	if p == nil {
		return errors.New("the program is nil")
	}
	m, err := machine.New(p.Device)
	if err != nil {
		return err
	}
	if err := p.checkOn(m, shorten); err != nil {
		return fmt.Errorf("program %q: %w", p.Name, err)
	}
	return nil
}

func (p *Program) checkOn(m *machine.Machine, shorten bool) error {
	if err := p.checkTensors(); err != nil {
		return err
	}
	for i, r := range p.Routines {
		if r == nil {
			return fmt.Errorf("routine %d is missing", i)
		}
		err := checkForm(m, r)
		if err == nil {
			err = checkPlacement(m, r)
		}
		if err != nil {
			return fmt.Errorf("routine %s: %w", r.Name, err)
		}
	}
	checked := map[string]bool{}
	for i := range p.Calls {
		call := &p.Calls[i]
		if call.Callee < 0 || call.Callee >= len(p.Routines) || len(call.Sources) == 0 {
			return fmt.Errorf("call %d names no routine, or no operator", i)
		}
		r, key := p.Routines[call.Callee], call.Key()
		err := p.checkArgs(r, call)
		if err == nil && !checked[key] {
			err = p.checkCall(m, r, call, shorten)
		}
		if err != nil {
			return fmt.Errorf("routine %s, called for %q: %w", r.Name, call.Sources[0].Name, err)
		}
		checked[key] = true
	}
	if err := p.checkLifetimes(); err != nil {
		return err
	}
	return p.checkCover()
}

func (p *Program) checkCall(m *machine.Machine, r *Routine, call *tile.Call, shorten bool) error {
	if err := checkBounds(m, r, call, p.Tensors); err != nil {
		return err
	}
	if err := checkRaces(m, r, call, shorten); err != nil {
		return err
	}
	// Last, because a race says more about a missing wait than a count does.
	return checkBalance(r, r.Body, "the routine")
}

// checkBalance requires a body to set each token as often as it waits for it.
func checkBalance(r *Routine, body []tile.Stmt, where string) error {
	net := make([]int, len(r.Tokens))
	for _, s := range body {
		switch s.Kind {
		case tile.Set:
			net[s.ID]++
		case tile.Wait:
			net[s.ID]--
		case tile.For:
			if err := checkBalance(r, s.Body, "loop "+s.Loop.Name); err != nil {
				return err
			}
		}
	}
	for id, n := range net {
		if n != 0 {
			unmatched := firstOf(body, tile.Set, id)
			if n < 0 {
				unmatched = firstOf(body, tile.Wait, id)
			}
			return fmt.Errorf("%s changes token %s by %+d; each set needs its wait in the same body, and %s lacks its partner", where, r.Tokens[id].Name, n, r.quote(unmatched))
		}
	}
	return nil
}
