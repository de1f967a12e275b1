package npu

import (
	"fmt"
	"slices"
	"strings"
)

// ProductSetting is one part of a [Product] that its operands do not show, under the name that the IR's text gives it.
type ProductSetting struct {
	Name string
	// Field points at an int, a bool, a [Sparsity], or a type that is written as a name.
	Field any
}

// Settings lists the parts of the product that a text spells out, in the order of their names.
func (p *Product) Settings() []ProductSetting {
	return []ProductSetting{
		{"accumulator_bits", &p.Bits}, {"group", &p.Group}, {"quantizes", &p.Quantizes}, {"result", &p.Result},
		{"rounding", &p.Rounding}, {"saturates", &p.Saturates}, {"sparsity", &p.B.Sparsity}, {"stepwise", &p.Stepwise},
	}
}

// arguments prints the settings that are not zero, as in "group=32".
func (p Product) arguments() (args []string) {
	unset := new(Product).Settings()
	for i, s := range p.Settings() {
		if text := s.text(); text != unset[i].text() {
			args = append(args, s.Name+"="+text)
		}
	}
	return args
}

func (s ProductSetting) text() string {
	switch field := s.Field.(type) {
	case *int:
		return fmt.Sprint(*field)
	case *bool:
		return fmt.Sprint(truth(*field))
	}
	return fmt.Sprint(s.Field)
}

// String describes the product, as in "i8 by i4, group=128".
func (p Product) String() string {
	return strings.Join(slices.Insert(p.arguments(), 0, fmt.Sprintf("%v by %v", p.A.Type, p.B.Type)), ", ")
}
