package compiler

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"npulab/npu"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// castPass is the last that a user's pass on the graph can follow.
const castPass = "cast"

// addedPass is a user's, and the pass that it is to follow.
type addedPass struct {
	pass
	after string
}

// GraphPass adds a pass that returns a new graph, as [npu.Graph.Rewrite] makes. It runs after
// the named pass or, if after is empty, before the compiler's own, on the model's operators.
func GraphPass(name, after string, run func(*npu.Graph) (*npu.Graph, error)) Option {
	return addPass(name, after, graphLevel, func(c *compilation) error {
		g, err := run(c.currentGraph())
		switch {
		case err != nil:
		case c.Graph == nil:
			c.Model, err = copyOf(g)
		default:
			c.Graph, err = g.Primitives()
			if c.sunk != nil {
				c.sunk = c.Graph
			}
		}
		return err
	})
}

// TilePass adds a pass that edits the tile IR in place. It runs after the named
// pass or, if after is empty, after the last of that level.
func TilePass(name, after string, run func(*tile.Module) error) Option {
	return addPass(name, after, tileLevel, func(c *compilation) error {
		if c.Tiles == nil {
			return fmt.Errorf("there are no tiles yet; put it after %q or later", tilePass)
		}
		return run(c.Tiles)
	})
}

// ProgramPass adds a pass that edits the program in place. It runs after the named
// pass or, if after is empty, on the whole program, just before the checker.
func ProgramPass(name, after string, run func(*program.Program) error) Option {
	return addPass(name, after, programLevel, func(c *compilation) error { return run(c.Program) })
}

func addPass(name, after string, l level, run func(*compilation) error) Option {
	name = plainName(name)
	guarded := func(c *compilation) (err error) {
		defer func() {
			if fault := recover(); fault != nil {
				err = fmt.Errorf("your pass %q panicked: %v", name, fault)
			}
		}()
		if err := run(c); err != nil {
			return fmt.Errorf("your pass %q: %w", name, err)
		}
		return nil
	}
	return func(c *compilation) {
		c.added = append(c.added, addedPass{pass{name: name, level: l, run: guarded, does: "is your own"}, after})
	}
}

func (c *compilation) isAdded(p pass) bool {
	return slices.ContainsFunc(c.added, func(added addedPass) bool { return added.name == p.name })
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
		if own := passNames(passes); added.level == graphLevel && slices.Index(own, names[i]) > slices.Index(own, castPass) {
			return fmt.Errorf("it comes too late, when the compiler's decisions already refer to the graph's nodes; put it after %q or earlier", castPass)
		}
		at = i + 1
	} else if added.level != graphLevel {
		at = slices.IndexFunc(c.pipeline, func(p pass) bool { return p.level > added.level || p.name == checkPass })
	}
	// Passes that are put in one place run in the order in which they were given.
	for at < len(c.pipeline) && c.isAdded(c.pipeline[at]) && c.pipeline[at].level == added.level {
		at++
	}
	c.pipeline = slices.Insert(c.pipeline, at, added.pass)
	return nil
}

func (c *compilation) currentGraph() *npu.Graph { return cmp.Or(c.sunk, c.Graph, c.Model) }
