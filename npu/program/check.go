package program

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"npulab/npu/machine"
	"npulab/npu/tile"
)

// Check reports the first way in which the program could go wrong on its device. It runs [tile.Module.Verify], and adds
// what needs addresses and units: work that a unit cannot do, a deadlock, a race, or a read of memory that does not hold
// what the reader expects. No timing is involved, so luck cannot hide a fault.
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
	if i := slices.Index(p.Routines, nil); i >= 0 {
		return fmt.Errorf("program %q: routine %d is missing", p.Name, i)
	}
	err = errors.Unwrap(p.Module().Verify()) // the program's name stands for the module's
	if outside, ok := errors.AsType[*tile.BoundsError](err); ok {
		err = fmt.Errorf("%w; %s", err, p.addressesOf(outside))
	} else if err == nil || errors.Is(err, tile.ErrUnwritten) {
		// These checks say more of an unwritten read: its addresses, and what wrote the rest.
		err = cmp.Or(p.checkOn(m, shorten), err)
	}
	if err != nil {
		return fmt.Errorf("program %q: %w", p.Name, err)
	}
	return nil
}

// checkOn takes a program whose statements are well formed and in bounds.
func (p *Program) checkOn(m *machine.Machine, shorten bool) error {
	if err := p.checkTensors(); err != nil {
		return err
	}
	for _, r := range p.Routines {
		err := checkPlacement(m, r)
		if err == nil {
			err = checkSharers(m, r)
		}
		if err != nil {
			return fmt.Errorf("routine %s: %w", r.Name, err)
		}
	}
	checked := map[string]bool{}
	for i := range p.Calls {
		call := &p.Calls[i]
		if r, key := p.Routines[call.Callee], call.Key(); !checked[key] {
			checked[key] = true
			// A race says more about a missing wait than a count does, so it comes first.
			if err := cmp.Or(checkDisjoint(r, call), checkStreams(m, r, call), checkRaces(m, r, call, shorten), checkBalance(r, r.Body, "the routine")); err != nil {
				return fmt.Errorf("routine %s, called for %q: %w", r.Name, call.Sources[0].Name, err)
			}
		}
	}
	if err := p.checkLifetimes(); err != nil {
		return err
	}
	return cmp.Or(p.checkCover(), p.checkStripes(), p.checkParts(m))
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
