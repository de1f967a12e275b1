package compiler

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"npulab/internal/lists"
	"npulab/internal/memory"
	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/compiler/internal/lower"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// Without switches passes off. Naming a required pass is an error.
func Without(names ...string) Option {
	return func(c *compilation) {
		for _, name := range names {
			c.off[plainName(name)] = true
		}
	}
}

// VerifyEach runs the level's verifier after every pass, and not only after a user's.
func VerifyEach() Option { return func(c *compilation) { c.verifyEach = true } }

func plainName(pass string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(pass)), "_", "-")
}

func passNames(list []pass) []string { return lists.Map(list, func(p pass) string { return p.name }) }

func findPass(names []string, name string) (int, error) {
	i := slices.Index(names, plainName(name))
	if i < 0 {
		return 0, fmt.Errorf("there is no pass %q%s", name, spell.HintOrList(name, names))
	}
	return i, nil
}

// arrange puts the user's passes among the compiler's, and marks those that are switched off.
func (c *compilation) arrange() error {
	c.pipeline = slices.Clone(passes)
	for _, added := range c.added {
		if err := c.insert(added); err != nil {
			return fmt.Errorf("cannot add the pass %q: %w", added.name, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.off)) {
		i, err := findPass(passNames(c.pipeline), name)
		if err != nil {
			return err
		}
		if p := c.pipeline[i]; p.required {
			optional := passNames(slices.DeleteFunc(slices.Clone(c.pipeline), func(p pass) bool { return p.required }))
			return fmt.Errorf("the pass %q cannot be switched off, since it %s%s", name, p.does, spell.HintOrList("", optional))
		}
		c.pipeline[i].off = true
	}
	return nil
}

// lowering picks from a list of passes those that edit kernels, for the search to run on its candidates.
func (c *compilation) lowering(list []pass) *lower.Pipeline {
	lowering := &lower.Pipeline{Target: c.target}
	for i, p := range list {
		if !p.off && p.kernel.Run != nil && !isRedone(list[i+1:]) {
			lowering.Passes = append(lowering.Passes, p.kernel)
		}
	}
	return lowering
}

// isRedone reports whether the next pass discards the result of the one before.
func isRedone(later []pass) bool { return len(later) > 0 && later[0].redoesPrevious && !later[0].off }

// runFrom runs the pipeline from one of its passes on.
func (c *compilation) runFrom(first int) (*program.Program, error) {
	suspect := "" // the last of the user's passes, which may be the cause of a later fault
	for i := first; i < len(c.pipeline); i++ {
		p := c.pipeline[i]
		c.pending = c.pipeline[i+1:]
		if !p.off && (c.watch != nil || c.verifyEach || !isRedone(c.pending)) {
			if err := c.step(p); err != nil {
				if suspect != "" && !p.foreign && !errors.As(err, new(foreignError)) {
					err = fmt.Errorf("after your pass %q: %w", suspect, err)
				}
				return nil, err
			}
			if p.foreign {
				suspect = p.name
			}
		}
		if c.watch != nil {
			c.watch(p)
		}
	}
	return c.Program, nil
}

// step runs one pass. It turns a panic into an error, so that it cannot end a user's session.
func (c *compilation) step(p pass) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("internal error in the compiler's %s pass, on %q: %v", p.name, c.Name, fault)
		}
	}()
	defer memory.BeginGuard().End(&err)
	err = c.searcher.Context.Err()
	if err == nil && p.kernel.Run != nil {
		err = c.eachKernel(p.kernel)
	}
	if err == nil && p.whole != nil {
		err = p.whole(c)
	}
	if err != nil || !c.verifyEach && !p.foreign {
		return err
	}
	if err := c.verify(p.level); err != nil {
		return faultyIR(p.name, err)
	}
	if p.foreign && p.level == tileLevel {
		c.module.Edited = true
		lower.DropUnusedTensors(c.Tiles)
	}
	return nil
}

// eachKernel runs a pass on the module's kernels or, once those are placed, on the program's routines.
func (c *compilation) eachKernel(p lower.Pass) error {
	placed, count := c.Routines != nil, len(c.Tiles.Kernels)
	if placed {
		count = len(c.Routines)
	}
	for i := range count {
		// A routine that a user's pass has added counts as placed by hand.
		k := &lower.Kernel{Target: c.target, Source: &tile.Kernel{Manual: true}}
		if i < len(c.Tiles.Kernels) {
			k.Source = c.Tiles.Kernels[i]
		}
		if placed {
			k.Routine = c.Routines[i]
		}
		if err := p.Apply(k); err != nil {
			return fmt.Errorf("kernel %s: %w", k.Source.Name, err)
		}
		if !placed && k.Routine != nil {
			c.Routines = append(c.Routines, k.Routine)
		}
	}
	return nil
}

func (c *compilation) verify(l level) error {
	// A program is complete once only the checker and the user's passes are left.
	complete := !slices.ContainsFunc(c.pending, func(later pass) bool { return !later.foreign && later.name != checkPass })
	switch {
	case l == graphLevel:
		return c.currentGraph().Err()
	case l == tileLevel:
		return c.Tiles.Verify()
	case complete:
		if err := c.Check(); err != nil {
			return err
		}
	}
	return c.Module().Verify()
}

func (c *compilation) currentGraph() *npu.Graph {
	if c.graph == nil {
		return c.Model
	}
	return c.graph.Graph
}
