package compiler

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"npulab/npu"
	"npulab/npu/compiler/internal/lower"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// A user's pass on the graph can follow castPass at the latest, and one on kernels packPass at the earliest.
// One on routines follows pipelinePass unless it names another.
const (
	castPass     = "cast"
	packPass     = "pack-weights"
	pipelinePass = "pipeline"
)

// addedPass is a user's, and the pass that it is to follow.
type addedPass struct {
	pass
	after string
}

// GraphPass adds a pass that returns a new graph, as [npu.Graph.Rewrite] makes. It runs after
// the named pass or, if after is empty, before the compiler's own, on the model's operators.
func GraphPass(name, after string, run func(*npu.Graph) (*npu.Graph, error)) Option {
	return addPass(pass{name: name, level: graphLevel, whole: guarded(name, func(c *compilation) error {
		g, err := run(c.currentGraph())
		switch {
		case err != nil:
		case c.graph == nil:
			c.Model, err = copyOf(g)
		default:
			err = c.graph.Replace(g.Primitives())
		}
		return err
	})}, after)
}

// TilePass adds a pass that edits the tile IR in place. It runs after the named
// pass or, if after is empty, after the last of that level.
func TilePass(name, after string, run func(*tile.Module) error) Option {
	return addPass(pass{name: name, level: tileLevel, whole: guarded(name, func(c *compilation) error { return run(c.Tiles) })}, after)
}

// KernelPass adds a pass that edits one kernel of the tile IR in place. The search runs it on each tiling
// that it tries, and so chooses the tiles that are best with it. It runs after the named pass or, if after
// is empty, before units are chosen for the operations that have none.
func KernelPass(name, after string, run func(*tile.Kernel) error) Option {
	edit := func(k *lower.Kernel) error { return lower.EditCopy(k, k.Source, run) }
	return addKernelPass(name, cmp.Or(after, packPass), tileLevel, edit)
}

// ProgramPass adds a pass that edits the program in place. It runs after the named
// pass or, if after is empty, on the whole program, just before the checker.
func ProgramPass(name, after string, run func(*program.Program) error) Option {
	return addPass(pass{name: name, level: programLevel, whole: guarded(name, func(c *compilation) error { return run(c.Program) })}, after)
}

// RoutinePass is [KernelPass] for a routine of the program. If after is empty, it runs when
// the routine has its buffers and moves, but no addresses or waits yet.
func RoutinePass(name, after string, run func(*program.Routine) error) Option {
	edit := func(k *lower.Kernel) error { return lower.EditCopy(k, k.Routine, run) }
	return addKernelPass(name, cmp.Or(after, pipelinePass), programLevel, edit)
}

// addKernelPass verifies each result of the edit, since the search goes on to lower and time it.
func addKernelPass(name, after string, l level, edit func(*lower.Kernel) error) Option {
	run := func(k *lower.Kernel) error {
		if err := guarded(name, edit)(k); err != nil {
			return err
		}
		if err := k.Verify(); err != nil {
			return faultyIR(plainName(name), err)
		}
		return nil
	}
	return addPass(pass{name: name, level: l, kernel: lower.Pass{Run: run, Manual: true, Foreign: true}}, after)
}

func addPass(p pass, after string) Option {
	p.name, p.does, p.foreign = plainName(p.name), "is your own", true
	return func(c *compilation) { c.added = append(c.added, addedPass{p, after}) }
}

// foreignError is a failure that names the pass which caused it.
type foreignError struct{ error }

func (e foreignError) Unwrap() error { return e.error }

func faultyIR(pass string, err error) error {
	return foreignError{fmt.Errorf("the pass %q leaves faulty IR: %w", pass, err)}
}

// guarded makes the errors and panics of a user's function name its pass.
func guarded[T any](name string, run func(T) error) func(T) error {
	return func(ir T) (err error) {
		defer func() {
			if fault := recover(); fault != nil {
				err = foreignError{fmt.Errorf("your pass %q panicked: %v", plainName(name), fault)}
			}
		}()
		if err := run(ir); err != nil {
			return foreignError{fmt.Errorf("your pass %q: %w", plainName(name), err)}
		}
		return nil
	}
}

func (c *compilation) insert(added addedPass) error {
	names := passNames(c.pipeline)
	if added.name == "" || added.name == startName || slices.Contains(names, added.name) {
		return errors.New("it needs a name that no other pass has")
	}
	at := 0
	if added.after != "" {
		i, err := findPass(names, added.after)
		if err != nil {
			return err
		}
		if leaves := c.pipeline[i].level; leaves != added.level {
			return fmt.Errorf("it works on the %v, but %q leaves the %v", added.level, names[i], leaves)
		}
		if added.level == graphLevel && !c.pipeline[i].foreign && i > slices.Index(names, castPass) {
			return fmt.Errorf("it comes too late, when the compiler's decisions already refer to the graph's nodes; put it after %q or earlier", castPass)
		}
		if added.kernel.Foreign && i < slices.Index(names, packPass) {
			return fmt.Errorf("it comes too early, when the kernels may yet be replaced; put it after %q or later", packPass)
		}
		at = i + 1
	} else if added.level != graphLevel {
		at = slices.IndexFunc(c.pipeline, func(p pass) bool { return p.level > added.level || p.name == checkPass })
	}
	// Passes that are put in one place run in the order in which they were given.
	for at < len(c.pipeline) && c.pipeline[at].foreign && c.pipeline[at].level == added.level {
		at++
	}
	for _, earlier := range c.pipeline[:at] {
		added.kernel.Stage = max(added.kernel.Stage, earlier.kernel.Stage)
	}
	c.pipeline = slices.Insert(c.pipeline, at, added.pass)
	return nil
}
