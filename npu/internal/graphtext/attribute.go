package graphtext

import (
	"maps"
	"slices"
	"strconv"

	"npulab/internal/lex"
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
