package compiler

import (
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/internal/spell"
	"npulab/npu"
)

// KeepF32 computes in float32 the operators whose names match a pattern, in which * stands for any text.
// One that the device has only in 16 bits then runs on the host.
func KeepF32(patterns ...string) Option {
	return func(c *compilation) {
		for _, pattern := range patterns {
			c.keptF32 = append(c.keptF32, namePattern{pattern, spell.Glob(pattern)})
		}
	}
}

type namePattern struct {
	text    string
	matches func(name string) bool
}

// selectKeptF32 checks the patterns against the model, and hands them to the graph's passes.
func (c *compilation) selectKeptF32() error {
	if c.keptF32 == nil {
		return nil
	}
	names := lists.Map(c.Model.Nodes(), func(v *npu.Value) string { return v.Source().Name })
	for _, p := range c.keptF32 {
		if !slices.ContainsFunc(names, p.matches) {
			return fmt.Errorf("no operator's name matches %q, which was to be kept in float32%s", p.text, spell.Hint(p.text, names))
		}
	}
	c.rewriting.KeepsF32 = func(source npu.Source) bool {
		return slices.ContainsFunc(c.keptF32, func(p namePattern) bool { return p.matches(source.Name) })
	}
	return nil
}
