package graphtext

import (
	"slices"
	"strconv"

	"npulab/internal/lex"
	"npulab/npu"
)

var window = []string{"strides", "dilations", "pads", "groups", "count_pads"}

// attributeKeys lists what each built-in operator reads. An operator ignores
// any other key, and a value of another type, so a slip would pass unnoticed.
var attributeKeys = map[string][]string{
	"AveragePool":  append([]string{"kernel"}, window...),
	"Broadcast":    {"shape"},
	"Cast":         {"to"},
	"Concat":       {"axis"},
	"Conv":         window,
	"CumProd":      {"axis"},
	"CumSum":       {"axis"},
	"DecodeBlocks": {"format"},
	"Dot":          {"group", "accumulator_bits", "saturates", "quantizes", "result", "stepwise", "nearest_away", "toward_zero"},
	"Gather":       {"axis"},
	"LayerNorm":    {"epsilon"},
	"MatMul":       {},
	"MaxPool":      append([]string{"kernel"}, window...),
	"Pad":          {"pads", "value"},
	"QConv":        append([]string{"group"}, window...),
	"QMatMul":      {"group"},
	"RMSNorm":      {"epsilon"},
	"ReduceMean":   {"axes"},
	"Reshape":      {"shape"},
	"ScatterND":    {"combine"},
	"Slice":        {"axis", "start", "count", "step"},
	"Softmax":      {"axis"},
	"TopK":         {"axis", "k", "largest"},
	"Transpose":    {"perm"},
	"Unfold":       {"axis", "size", "stride", "dilation"},
}

// The keys whose values are not ints.
var (
	listKeys  = []string{"axes", "dilations", "kernel", "pads", "perm", "shape", "strides"}
	floatKeys = []string{"epsilon", "value"}
	typeKeys  = []string{"result", "to"}
)

// CheckKey refuses an attribute that the operator is known not to read.
func CheckKey(l *lex.Line, op *npu.Op, key string) (known bool) {
	keys, known := attributeKeys[op.Name]
	if op.Kind == npu.KindReduce {
		keys, known = []string{"axes"}, true
	}
	if known = known || op.Kind == npu.KindElementwise; known {
		l.Find("attribute of "+op.Type(), key, keys)
	}
	return known
}

func attribute(l *lex.Line, op *npu.Op, key string) any {
	switch known := CheckKey(l, op, key); {
	case !known:
		return anyAttribute(l)
	case slices.Contains(listKeys, key):
		return l.Ints()
	case slices.Contains(floatKeys, key):
		return l.Float()
	case slices.Contains(typeKeys, key):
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
