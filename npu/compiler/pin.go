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
	"npulab/npu/devices"
	"npulab/npu/tile"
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
		c.pins = slices.DeleteFunc(c.pins, func(p pin) bool { return p.operator == operator })
		c.pins = append(c.pins, pin{operator: operator, Mapping: m})
	}
}

type pin struct {
	operator string
	Mapping
	used bool
}

// String is empty for a nil pin.
func (p *pin) String() string {
	if p == nil {
		return ""
	}
	return p.Mapping.String()
}

func (p *pin) refuse(format string, args ...any) error {
	return fmt.Errorf("the pin %q of %q cannot work: %s", p.String(), p.operator, fmt.Sprintf(format, args...))
}

// pinFor returns the pin of the first of the operators that has one, or nil.
func (c *compilation) pinFor(sources []npu.Source) *pin {
	for _, source := range sources {
		if i := slices.IndexFunc(c.pins, func(p pin) bool { return p.operator == source.Name }); i >= 0 {
			c.pins[i].used = true
			return &c.pins[i]
		}
	}
	return nil
}

// multiplyingOperators returns those with a product among their kernels, if anything is pinned.
func (c *compilation) multiplyingOperators() map[string]bool {
	names := map[string]bool{}
	for _, call := range c.Tiles.Calls {
		if len(c.pins) > 0 && hasProduct(c.Tiles.Kernels[call.Callee]) {
			for _, source := range call.Sources {
				names[source.Name] = true
			}
		}
	}
	return names
}

func hasProduct(k *tile.Kernel) bool { return countOps(k.Body, tile.MatMul) > 0 }

func (c *compilation) checkPinsUsed() error {
	for _, p := range c.pins {
		switch names := operatorNames(c.Tiles.Calls); {
		case p.used:
		case !c.enabled("search-tiles"):
			return p.refuse("pins steer the pass search-tiles, which is switched off")
		case slices.Contains(names, p.operator):
			return p.refuse("the compiler does not tile that operator's kernel, or another pin holds for it")
		case c.Model != nil && slices.ContainsFunc(c.Model.Nodes(), func(v *npu.Value) bool { return v.Source().Name == p.operator }):
			return p.refuse("that operator has no kernel, since it is a view, a constant, or the softmax of a fused attention%s", spell.HintOrList("", names))
		default:
			return p.refuse("no kernel does the work of an operator of that name%s", spell.HintOrList(p.operator, names))
		}
	}
	return nil
}

// narrow returns the spaces that a pin allows, with its choices made.
func (p *pin) narrow(spaces []space) (narrowed []space, err error) {
	if p == nil {
		return spaces, nil
	}
	var units []string
	for _, s := range spaces {
		if s.unit != nil {
			units = append(units, s.unit.Name)
		}
		if p.Unit != "" && (s.unit == nil || !strings.EqualFold(s.unit.Name, p.Unit)) {
			continue
		}
		s.ladders = slices.Clone(s.ladders)
		if why := cmp.Or(p.fixDataflow(&s), p.fixOrder(&s), p.fixTiles(&s)); why == "" {
			narrowed = append(narrowed, s)
		} else if err == nil {
			err = p.refuse("%s", why)
		}
	}
	if len(narrowed) > 0 {
		return narrowed, nil
	}
	return nil, cmp.Or(err, p.refuse("unit %q cannot do this work; these can: %s", p.Unit, cmp.Or(strings.Join(units, ", "), "none, since it is a copy")))
}

// The methods below make one kind of choice, or say why they cannot.

func (p *pin) fixDataflow(s *space) string {
	switch {
	case p.Dataflow == "":
	case !slices.Contains([]devices.Dataflow{devices.WeightStationary, devices.InputStationary, devices.OutputStationary}, p.Dataflow):
		return "a dataflow is ws, is or os"
	case s.unit == nil || s.unit.Matrix == nil:
		return "the work is on no matrix unit, so it has no dataflow"
	case s.unit.Matrix.Dataflow == p.Dataflow:
	case !s.unit.Matrix.Switchable || s.unit.Matrix.MaxStream > 0:
		return fmt.Sprintf("unit %q is built for the dataflow %s; change that in the device, or give it `switchable: true` and no max_stream", s.unit.Name, s.unit.Matrix.Dataflow)
	default:
		s.dataflow = string(p.Dataflow)
	}
	return ""
}

// orders are the values of the ladder named orderChoice.
var orders = []string{"mnk", "nmk"}

func (p *pin) fixOrder(s *space) string {
	at, order := slices.IndexFunc(s.ladders, func(l ladder) bool { return l.name == orderChoice }), slices.Index(orders, p.Order)
	switch {
	case p.Order == "":
	case at < 0:
		return "only a product's loops can be reordered"
	case order < 0:
		return "the order must be mnk or nmk: k is innermost, because sums cannot leave the accumulator and come back"
	default:
		s.ladders[at] = only(orderChoice, order)
	}
	return ""
}

func (p *pin) fixTiles(s *space) string {
	var axes []string
	for _, l := range s.ladders {
		if l.isAxis() {
			axes = append(axes, l.name)
		}
	}
	for _, axis := range slices.Sorted(maps.Keys(p.Tiles)) {
		if !slices.Contains(axes, axis) {
			return fmt.Sprintf("its kernel has no axis %q, only %s", axis, strings.Join(axes, ", "))
		}
		l, step := &s.ladders[slices.IndexFunc(s.ladders, func(l ladder) bool { return l.name == axis })], p.Tiles[axis]
		switch {
		case l.size == 0 && step != l.steps[0]:
			return fmt.Sprintf("%s must be %d, since this unit or this rounding does not let it be cut otherwise", axis, l.steps[0])
		case l.size > 0 && (step < 1 || step > l.size):
			return fmt.Sprintf("%s must be from 1 to the axis's size, %d", axis, l.size)
		case l.limit > 0 && step > l.limit:
			return fmt.Sprintf("unit %q streams at most %d of %s in an instruction", s.unit.Name, l.limit, axis)
		case l.multiple > 0 && step != l.size && step%l.multiple != 0:
			return fmt.Sprintf("%s must be a multiple of %d, the terms that are summed together", axis, l.multiple)
		}
		*l = only(axis, step)
	}
	return ""
}
