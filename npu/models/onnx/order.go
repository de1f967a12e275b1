package onnx

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/lists"
)

// sortNodes puts each node after those that it reads, and otherwise keeps the
// file's order. It checks that every name is defined once. Own names are
// the graph's inputs and weights; given ones include those of the graphs around it.
func sortNodes(m *body, own, given func(name string) bool) []*nodeProto {
	producers := map[string]*nodeProto{}
	for _, n := range m.nodes {
		for _, name := range n.outputs {
			if name == "" {
				continue
			}
			if producers[name] != nil || own(name) {
				refuse("node %q (%s) defines %q a second time", n.name, n.opType, name)
			}
			producers[name] = n
		}
	}
	for _, out := range m.outputs {
		if producers[out.Name] == nil && !given(out.Name) {
			refuse("no node computes the output %q", out.Name)
		}
	}

	var sorted, path []*nodeProto
	finished := map[*nodeProto]bool{} // false while a node is on the path
	var visit func(*nodeProto)
	visit = func(n *nodeProto) {
		if done, seen := finished[n]; done {
			return
		} else if seen {
			refuseCycle(path[slices.Index(path, n):])
		}
		finished[n], path = false, append(path, n)
		for _, name := range n.reads() {
			if producer := producers[name]; producer != nil {
				visit(producer)
			} else if name != "" && !given(name) {
				refuse("node %q (%s) reads %q, which is no input, weight or result of a node", n.name, n.opType, name)
			}
		}
		finished[n], path, sorted = true, path[:len(path)-1], append(sorted, n)
	}
	for _, n := range m.nodes {
		visit(n)
	}
	return sorted
}

// refuseCycle takes nodes of which each reads the next, and the last the first.
func refuseCycle(cycle []*nodeProto) {
	const shown = 8
	names := lists.Map(cycle[:min(len(cycle), shown)], func(n *nodeProto) string { return strconv.Quote(n.name) })
	if len(cycle) > shown {
		names = append(names, fmt.Sprintf("(%d more)", len(cycle)-shown))
	}
	refuse("the graph has a cycle: node %s needs %s; no node may depend on its own result", strings.Join(names, " needs "), names[0])
}
