package graphtext

import (
	"encoding"
	"maps"
	"slices"
	"strconv"

	"npulab/internal/lex"
	"npulab/internal/lists"
	"npulab/npu"
)

// CheckKey refuses an attribute that the operator does not take, and returns the zero value of its type.
func CheckKey(l *lex.Line, op *npu.Op, key string) any {
	declared := op.Attributes()
	l.Find("attribute of "+op.Type(), key, slices.Sorted(maps.Keys(declared)))
	return declared[key]
}

func attribute(l *lex.Line, op *npu.Op, key string) any {
	if op.Kernel != nil && op.Kernel.Specialize != nil { // it checks its own
		return anyAttribute(l)
	}
	switch CheckKey(l, op, key).(type) {
	case []int:
		return l.Ints()
	case float64:
		return l.Float()
	case npu.DType:
		return DType(l)
	}
	return l.Int(key)
}

// Setting reads the value of one setting of a product.
func Setting(l *lex.Line, p *npu.Product, key string) {
	var flag npu.Rounding
	if flag.UnmarshalText([]byte(key)) == nil { // Format 1 has a flag for each mode.
		if l.Int(key) != 0 {
			p.Rounding = flag
		}
		return
	}
	settings := p.Settings()
	names := lists.Map(settings, func(s npu.ProductSetting) string { return s.Name })
	switch field := settings[l.Find("attribute of Dot", key, names)].Field.(type) {
	case *int:
		*field = l.Int(key)
	case *bool:
		*field = l.Int(key) != 0
	case *npu.Sparsity:
		*field = Sparsity(l)
	case encoding.TextUnmarshaler:
		l.Check(field.UnmarshalText([]byte(l.Name("the value of " + key))))
	}
}

// Sparsity reads the form "2:4".
func Sparsity(l *lex.Line) npu.Sparsity {
	n := l.Int("a sparsity such as 2:4")
	l.Need(":")
	s, err := npu.NewSparsity(n, l.Int("the length of the pattern"))
	l.Check(err)
	return s
}

// anyAttribute takes the type from the way in which the value is written.
func anyAttribute(l *lex.Line) any {
	switch {
	case l.At("["):
		return l.Ints()
	case !l.AtNumber():
		return DType(l)
	}
	ahead := *l
	if n, err := strconv.Atoi(ahead.Numeral()); err == nil {
		*l = ahead
		return n
	}
	return l.Float()
}
