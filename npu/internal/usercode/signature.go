package usercode

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/lists"
	"npulab/npu"
)

// Limits of a signature.
const (
	maxOperands = 64
	maxAxes     = 8
)

var (
	operandPattern = regexp.MustCompile(`^\s*(\w+)\s*(?:\[([^\]]*)\])?\s*(,|$)`)
	axisPattern    = regexp.MustCompile(`^([A-Za-z_]\w*|[1-9]\d{0,6})$`)
)

// parseSignature reads the form "f32[n], f32[n] -> f32[n]".
func parseSignature(text string) (in, out []npu.Operand, err error) {
	inputs, outputs, ok := strings.Cut(text, "->")
	if !ok {
		err = errors.New(`it has no "->"`)
	} else if in, err = parseOperands(inputs); err == nil {
		out, err = parseOperands(outputs)
	}
	for _, o := range out {
		for _, axis := range o.Axes {
			if !isNumber(axis) && !slices.Contains(axisNames(in), axis) {
				err = fmt.Errorf("no input gives the size of %s", axis)
			}
		}
	}
	if err != nil {
		return nil, nil, fmt.Errorf(`its signature %q cannot be read: %w; write one like "f16, f16 -> f16" or "f32[n] -> f32[1]"`, text, err)
	}
	return in, out, nil
}

func parseOperands(text string) (operands []npu.Operand, err error) {
	for more := true; more; {
		match := operandPattern.FindStringSubmatch(text)
		if match == nil {
			return nil, fmt.Errorf("%q is not a type with any axes in brackets", strings.TrimSpace(text))
		}
		var o npu.Operand
		if !strings.EqualFold(match[1], "float") {
			if o.DType, err = npu.ParseDType(match[1]); err != nil {
				return nil, err
			}
		}
		if strings.TrimSpace(match[2]) != "" {
			for axis := range strings.SplitSeq(match[2], ",") {
				if o.Axes = append(o.Axes, strings.TrimSpace(axis)); !axisPattern.MatchString(strings.TrimSpace(axis)) {
					return nil, fmt.Errorf("the axis %q is neither a name nor a size", axis)
				}
			}
		}
		if operands = append(operands, o); len(operands) > maxOperands || len(o.Axes) > maxAxes {
			return nil, fmt.Errorf("the limits are %d inputs, as many outputs, and %d axes in each", maxOperands, maxAxes)
		}
		text, more = text[len(match[0]):], match[3] != ""
	}
	return operands, nil
}

func isNumber(axis string) bool { _, err := strconv.Atoi(axis); return err == nil }

// axisNames lists the named axes in order of appearance.
func axisNames(operands []npu.Operand) (names []string) {
	for _, o := range operands {
		names = append(names, o.Axes...)
	}
	return lists.Distinct(slices.DeleteFunc(names, isNumber))
}

// RowsOf returns the shapes of the inputs' rows when the named axes have the given sizes, in turn.
func RowsOf(k *npu.Kernel, sizes ...int) []npu.Shape {
	if k.Elementwise() {
		return nil
	}
	names, rows := axisNames(k.In), make([]npu.Shape, len(k.In))
	for i, o := range k.In {
		for _, axis := range o.Axes {
			size, err := strconv.Atoi(axis)
			if err != nil {
				size = sizes[min(slices.Index(names, axis), len(sizes)-1)]
			}
			rows[i] = append(rows[i], size)
		}
	}
	return rows
}

// floats is the signature of an element-wise kernel for any float type.
func floats(inputs, outputs int) string {
	list := func(n int) string { return strings.Join(slices.Repeat([]string{"float"}, n), ", ") }
	return list(inputs) + " -> " + list(outputs)
}
