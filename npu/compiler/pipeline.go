package compiler

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"npulab/internal/spell"
)

// Without switches optimizing passes off. Naming a required pass is an error.
func Without(names ...string) Option {
	return func(c *compilation) {
		for _, name := range names {
			c.off[strings.ToLower(strings.TrimSpace(name))] = true
		}
	}
}

func (c *compilation) checkOff() error {
	var names []string
	for _, p := range passes {
		if p.required && c.off[p.name] {
			return fmt.Errorf("the pass %q cannot be switched off: it %s", p.name, p.does)
		}
		names = append(names, p.name)
	}
	for _, name := range slices.Sorted(maps.Keys(c.off)) {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no pass %q%s", name, spell.HintOrList(name, names))
		}
	}
	return nil
}
