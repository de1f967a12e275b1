package search

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"npulab/npu"
	"npulab/npu/devices"
)

// Mapping has the fields of compiler.Mapping.
type Mapping struct {
	Tiles    map[string]int
	Order    string
	Dataflow devices.Dataflow
	Unit     string
}

// Pin is the choices that a user has fixed for an operator.
type Pin struct {
	Operator string
	Mapping
	// Text is the mapping as the user would write it.
	Text string
	// Used says that a search has asked for the pin.
	Used bool
}

// String is empty for a nil pin.
func (p *Pin) String() string {
	if p == nil {
		return ""
	}
	return p.Text
}

// Refuse returns an error that says why the pin cannot work.
func (p *Pin) Refuse(format string, args ...any) error {
	return fmt.Errorf("the pin %q of %q cannot work: %s", p.Text, p.Operator, fmt.Sprintf(format, args...))
}

// PinFor returns the pin of the first of the operators that has one, or nil.
func (s *Searcher) PinFor(sources []npu.Source) *Pin {
	for _, source := range sources {
		if i := slices.IndexFunc(s.Pins, func(p *Pin) bool { return p.Operator == source.Name }); i >= 0 {
			s.Pins[i].Used = true
			return s.Pins[i]
		}
	}
	return nil
}

// narrow returns the spaces that a pin allows, with its choices made.
func (p *Pin) narrow(spaces []Space) (narrowed []Space, err error) {
	if p == nil {
		return spaces, nil
	}
	var units []string
	for _, s := range spaces {
		if s.Unit != nil {
			units = append(units, s.Unit.Name)
		}
		if p.Unit != "" && (s.Unit == nil || !strings.EqualFold(s.Unit.Name, p.Unit)) {
			continue
		}
		s.Choices = slices.Clone(s.Choices)
		if why := cmp.Or(p.fixDataflow(&s), p.fixOrder(&s), p.fixTiles(&s)); why == "" {
			narrowed = append(narrowed, s)
		} else if err == nil {
			err = p.Refuse("%s", why)
		}
	}
	if len(narrowed) > 0 {
		return narrowed, nil
	}
	return nil, cmp.Or(err, p.Refuse("unit %q cannot do this work; these can: %s", p.Unit, cmp.Or(strings.Join(units, ", "), "none, since it is a copy")))
}

// The methods below make one kind of choice, or say why they cannot.

func (p *Pin) fixDataflow(s *Space) string {
	switch {
	case p.Dataflow == "":
	case !slices.Contains([]devices.Dataflow{devices.WeightStationary, devices.InputStationary, devices.OutputStationary}, p.Dataflow):
		return "a dataflow is ws, is or os"
	case s.Unit == nil || s.Unit.Matrix == nil:
		return "the work is on no matrix unit, so it has no dataflow"
	case s.Unit.Matrix.Dataflow == p.Dataflow:
	case !s.Unit.Matrix.Switchable || s.Unit.Matrix.MaxStream > 0:
		return fmt.Sprintf("unit %q is built for the dataflow %s; change that in the device, or give it `switchable: true` and no max_stream", s.Unit.Name, s.Unit.Matrix.Dataflow)
	default:
		s.dataflow = string(p.Dataflow)
	}
	return ""
}

// orders are the values of the Choice named LoopOrder.
var orders = []string{"mnk", "nmk"}

func (p *Pin) fixOrder(s *Space) string {
	at, order := slices.IndexFunc(s.Choices, func(choice Choice) bool { return choice.Name == LoopOrder }), slices.Index(orders, p.Order)
	switch {
	case p.Order == "":
	case at < 0:
		return "only a product's loops can be reordered"
	case order < 0:
		return "the order must be mnk or nmk: k is innermost, because sums cannot leave the accumulator and come back"
	default:
		s.Choices[at] = Only(LoopOrder, order)
	}
	return ""
}

func (p *Pin) fixTiles(s *Space) string {
	var axes []string
	for _, choice := range s.Choices {
		if choice.isAxis() {
			axes = append(axes, choice.Name)
		}
	}
	for _, axis := range slices.Sorted(maps.Keys(p.Tiles)) {
		if !slices.Contains(axes, axis) {
			return fmt.Sprintf("its kernel has no axis %q, only %s", axis, strings.Join(axes, ", "))
		}
		choice, step := &s.Choices[slices.IndexFunc(s.Choices, func(choice Choice) bool { return choice.Name == axis })], p.Tiles[axis]
		switch {
		case choice.size == 0 && step != choice.Values[0]:
			return fmt.Sprintf("%s must be %d, since this unit or this rounding does not let it be cut otherwise", axis, choice.Values[0])
		case choice.size > 0 && (step < 1 || step > choice.size):
			return fmt.Sprintf("%s must be from 1 to the axis's size, %d", axis, choice.size)
		case choice.limit > 0 && step > choice.limit:
			return fmt.Sprintf("unit %q streams at most %d of %s in an instruction", s.Unit.Name, choice.limit, axis)
		case choice.Multiple > 0 && step != choice.size && step%choice.Multiple != 0:
			return fmt.Sprintf("%s must be a multiple of %d, the terms that are summed together", axis, choice.Multiple)
		}
		*choice = Only(axis, step)
	}
	return ""
}
