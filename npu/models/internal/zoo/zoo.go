// Package zoo holds well-known models as shapes without weights, for timing.
package zoo

import (
	"embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/models/internal/spec"
)

// specs are in the format that users write.
//
//go:embed specs/*.yaml
var specs embed.FS

// names returns those of all models, sorted.
func names() []string {
	all := slices.Collect(maps.Keys(languageModels))
	files, _ := specs.ReadDir("specs")
	for _, file := range files {
		all = append(all, strings.TrimSuffix(file.Name(), ".yaml"))
	}
	slices.Sort(all)
	return all
}

// find returns a model's name as the zoo spells it, or "". Letter case and punctuation do not matter.
func find(name string) string {
	for _, known := range names() {
		if plain(known) == plain(name) {
			return known
		}
	}
	return ""
}

// Has reports whether the zoo has a model of either kind.
func Has(name string) bool { return find(name) != "" }

// Build returns the graph of a model that is not a language model. The shapes are those that the user gave, by input.
func Build(name string, shapes map[string][]int) (*npu.Graph, error) {
	known := find(name)
	text, err := specs.ReadFile("specs/" + known + ".yaml")
	if err != nil {
		return nil, fmt.Errorf("the zoo has no such model%s", spell.SlipOrList(name, names()))
	}
	return spec.Parse(known+".yaml", text, spec.Options{Name: known, Shapes: shapes})
}

func plain(name string) string {
	return strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(name))
}
