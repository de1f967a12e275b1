package search

import (
	"fmt"
	"slices"

	"npulab/internal/progress"
	"npulab/npu"
	"npulab/npu/compiler/internal/lower"
	"npulab/npu/tile"
)

// SearchTiles replaces each call's plan by the best of its problem.
func (s *Searcher) SearchTiles(m *Module) error {
	if len(m.Plans) == 0 {
		return nil
	}
	s.Timer.Footprint = footprint(m.Module)
	var multiplies map[string]bool
	if len(s.Pins) > 0 {
		multiplies = multiplyingOperators(m.Module)
	}
	var kernels KernelSet
	kept, plans := map[int]int{}, make([]*Plan, len(m.Calls))
	task := progress.Start(s.Context, "compile", len(m.Calls))
	defer task.Done()
	for i, p := range m.Tunable() {
		task.Add(1)
		call := &m.Calls[i]
		if p == nil {
			if _, ok := kept[call.Callee]; !ok {
				kept[call.Callee] = kernels.add(m.Kernels[call.Callee])
			}
			call.Callee = kept[call.Callee]
			continue
		}
		sources := call.Sources
		if multiplies != nil && !hasProduct(p.Kernel) { // an operator's pin is for its products, if it has any
			sources = slices.DeleteFunc(slices.Clone(sources), func(s npu.Source) bool { return multiplies[s.Name] })
		}
		best, err := s.Improve(p, s.PinFor(sources))
		if err != nil {
			return fmt.Errorf("node %q (%s): %w", call.Sources[0].Name, call.Sources[0].Type, err)
		}
		call.Callee, plans[i] = kernels.Planned(best), best
	}
	m.Kernels, m.Plans = kernels.List, plans
	return nil
}

// multiplyingOperators returns the names of those with a product among their kernels.
func multiplyingOperators(m *tile.Module) map[string]bool {
	names := map[string]bool{}
	for _, call := range m.Calls {
		if hasProduct(m.Kernels[call.Callee]) {
			for _, source := range call.Sources {
				names[source.Name] = true
			}
		}
	}
	return names
}

func hasProduct(k *tile.Kernel) bool { return lower.CountOps(k.Body, tile.MatMul) > 0 }
