package compiler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/compiler/internal/search"
	"npulab/npu/devices"
)

// Mapping says how an operator is laid on a device. In a pin, what is left out is searched.
type Mapping struct {
	// Tiles gives a tile's size on the axes "batch", "m", "n" and, of a product, "k".
	Tiles map[string]int `json:"tiles,omitempty"`
	// Order lists a product's loops from the outermost: "mnk" or "nmk".
	Order string `json:"order,omitempty"`
	// Dataflow is that of the array.
	Dataflow devices.Dataflow `json:"dataflow,omitempty"`
	// Unit names the matrix or vector unit.
	Unit string `json:"unit,omitempty"`
}

// String gives the form that [ParseMapping] reads, as in "m=128,n=64,order=nmk".
func (m Mapping) String() string {
	var parts []string
	rank := func(axis string) int { return strings.Index("batch m n k", axis) }
	for _, axis := range slices.SortedFunc(maps.Keys(m.Tiles), func(a, b string) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b)) }) {
		parts = append(parts, fmt.Sprintf("%s=%d", axis, m.Tiles[axis]))
	}
	for _, part := range [][2]string{{"order", m.Order}, {"dataflow", string(m.Dataflow)}, {"unit", m.Unit}} {
		if part[1] != "" {
			parts = append(parts, part[0]+"="+part[1])
		}
	}
	return strings.Join(parts, ",")
}

// ParseMapping reads what [Mapping.String] writes.
func ParseMapping(text string) (Mapping, error) {
	m := Mapping{Tiles: map[string]int{}}
	seen := map[string]bool{}
	for part := range strings.SplitSeq(text, ",") {
		key, value, _ := strings.Cut(part, "=")
		key, value = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value)
		size, err := strconv.Atoi(value)
		switch {
		case value == "":
			return m, fmt.Errorf("%q is no part of a mapping; write one as m=128,n=64,order=nmk,dataflow=os,unit=array", part)
		case seen[key]:
			return m, fmt.Errorf("the mapping %q gives %s twice", text, key)
		case key == "order":
			m.Order = value
		case key == "dataflow":
			m.Dataflow = devices.Dataflow(value)
		case key == "unit":
			m.Unit = value
		case err != nil:
			return m, fmt.Errorf("in the mapping's %q, a tile's size must be a whole number%s", part, spell.Hint(key, []string{"order", "dataflow", "unit"}))
		default:
			m.Tiles[key] = size
		}
		seen[key] = true
	}
	return m, nil
}

// Pin fixes some or all of the mapping of the model's operator of that name, as a
// profile lists it. It holds for the operator's products, or for all of its kernels if it has none.
// A pin that cannot work is an error.
func Pin(operator string, m Mapping) Option {
	return func(c *compilation) {
		m.Order, m.Dataflow = strings.ToLower(m.Order), devices.Dataflow(strings.ToLower(string(m.Dataflow)))
		c.searcher.Pins = slices.DeleteFunc(c.searcher.Pins, func(p *search.Pin) bool { return p.Operator == operator })
		c.searcher.Pins = append(c.searcher.Pins, &search.Pin{Operator: operator, Mapping: search.Mapping(m), Text: m.String()})
	}
}

// checkPinsUsed runs once the search has had its turn.
func (c *compilation) checkPinsUsed() error {
	for _, p := range c.searcher.Pins {
		switch names := operatorNames(c.Tiles.Calls); {
		case p.Used:
		case !c.tiling.WillSearch:
			return p.Refuse("pins steer the pass search-tiles, which is switched off")
		case slices.Contains(names, p.Operator):
			return p.Refuse("the compiler does not tile that operator's kernel, or another pin holds for it")
		case c.Model != nil && slices.ContainsFunc(c.Model.Nodes(), func(v *npu.Value) bool { return v.Source().Name == p.Operator }):
			return p.Refuse("that operator has no kernel, since it is a view, a constant, or the softmax of a fused attention%s", spell.HintOrList("", names))
		default:
			return p.Refuse("no kernel does the work of an operator of that name%s", spell.HintOrList(p.Operator, names))
		}
	}
	return nil
}
