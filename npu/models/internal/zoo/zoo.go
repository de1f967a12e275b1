// Package zoo holds well-known models as shapes without weights, for timing.
package zoo

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"npulab/internal/spell"
	"npulab/npu"
)

// builder makes a shapes-only graph of the given name. The shapes are those that
// the user gave, by input.
type builder func(name string, shapes map[string][]int) (*npu.Graph, error)

var builders = map[string]builder{}

// register adds a model under a lower-case name. It is called from init.
func register(name string, build builder) { builders[name] = build }

// Names returns the models' names, sorted.
func Names() []string { return slices.Sorted(maps.Keys(builders)) }

// Build returns a model's graph. Letter case and punctuation in its name do not matter.
func Build(name string, shapes map[string][]int) (*npu.Graph, error) {
	for known, build := range builders {
		if plain(known) == plain(name) {
			return build(known, shapes)
		}
	}
	return nil, fmt.Errorf("the zoo has no such model%s", spell.SlipOrList(name, Names()))
}

// Has reports whether [Build] knows the name.
func Has(name string) bool {
	return slices.ContainsFunc(Names(), func(known string) bool { return plain(known) == plain(name) })
}

func plain(name string) string {
	return strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(name))
}
