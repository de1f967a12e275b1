package npu

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"npulab/internal/lists"
)

// Einsum is NumPy's einsum, as in Einsum("bij,bjk->bik", a, b). Operands are
// contracted from left to right, floats by [MatMul].
func Einsum(equation string, operands ...*Value) *Value {
	return compound("Einsum", operands, func() (*Value, error) {
		y, err := einsum(equation, operands)
		if err != nil {
			return nil, fmt.Errorf("equation %q: %w", equation, err)
		}
		return y, nil
	})
}

// labelled is a value with a label for each axis: a letter, or for the axes of
// an ellipsis -1, -2, ..., counted from its end.
type labelled struct {
	*Value
	labels []rune
}

func einsum(equation string, operands []*Value) (*Value, error) {
	terms, result, err := parseEinsum(equation, operands)
	if err != nil {
		return nil, err
	}
	sizes := map[rune]int{}
	for i, term := range terms {
		if term.dtype != terms[0].dtype {
			return nil, fmt.Errorf("its operands have types %v and %v; Cast one of them", terms[0].dtype, term.dtype)
		}
		for a, label := range term.labels {
			size, known := term.shape[a], sizes[label]
			if size != term.shape[slices.Index(term.labels, label)] || size > 1 && known > 1 && size != known {
				return nil, fmt.Errorf("axis %d of operand %d, %v, differs in size from another of its label", a, i+1, term.shape)
			}
			sizes[label] = max(size, known)
		}
	}
	y := terms[0].simplified()
	for i, next := range terms[1:] {
		needed := slices.Clone(result)
		for _, later := range terms[i+2:] {
			needed = append(needed, later.labels...)
		}
		y = contract(y, next.simplified(), needed, sizes)
	}
	return y.summed(result).arranged(sizes, oneEach(result)...), nil
}

func parseEinsum(equation string, operands []*Value) (terms []labelled, result []rune, err error) {
	left, right, explicit := strings.Cut(strings.ReplaceAll(equation, " ", ""), "->")
	texts := strings.Split(left, ",")
	if len(texts) != len(operands) {
		return nil, nil, fmt.Errorf("it has %d terms for %d operands", len(texts), len(operands))
	}
	uses, widest := map[rune]int{}, 0
	for i, text := range texts {
		rank := len(operands[i].shape)
		width := max(0, rank-len(text)+len("..."))
		labels, err := parseLabels(text, width)
		if err != nil {
			return nil, nil, err
		}
		if len(labels) != rank {
			return nil, nil, fmt.Errorf("the term %q does not fit operand %d, %v", text, i+1, operands[i].shape)
		}
		for _, label := range labels {
			uses[label]++
			widest = max(widest, -int(label))
		}
		terms = append(terms, labelled{operands[i], labels})
	}
	if !explicit {
		right = "..."
		for label := 'A'; label <= 'z'; label++ {
			if uses[label] == 1 {
				right += string(label)
			}
		}
	}
	if result, err = parseLabels(right, widest); err != nil {
		return nil, nil, err
	}
	for i, label := range result {
		if uses[label] == 0 || slices.Contains(result[:i], label) {
			return nil, nil, fmt.Errorf("the result's label %q must be in an operand, and in the result only once", label)
		}
	}
	if widest > 0 && !strings.Contains(right, "...") {
		return nil, nil, errors.New(`the result needs a "..." too`)
	}
	return terms, result, nil
}

// parseLabels lets an ellipsis stand for width axes.
func parseLabels(text string, width int) ([]rune, error) {
	before, after, ellipsis := strings.Cut(text, "...")
	if strings.ContainsFunc(before+after, func(r rune) bool { return r|' ' < 'a' || r|' ' > 'z' }) {
		return nil, fmt.Errorf(`the term %q must be letters and at most one "..."`, text)
	}
	labels := []rune(before)
	for a := -width; ellipsis && a < 0; a++ {
		labels = append(labels, rune(a))
	}
	return append(labels, []rune(after)...), nil
}

// simplified takes the diagonal of repeated labels, and drops axes of size 1, which broadcast.
func (x labelled) simplified() labelled {
	var labels []rune
	var perm, merged, sizes []int
	for a, label := range x.labels {
		if slices.Contains(x.labels[:a], label) {
			continue
		}
		length := 1
		for b := a; b < len(x.labels); b++ {
			if x.labels[b] == label {
				perm, length = append(perm, b), length*x.shape[a]
			}
		}
		if length > 1 {
			labels, merged, sizes = append(labels, label), append(merged, length), append(sizes, x.shape[a])
		}
	}
	y := Reshape(permuted(x.Value, perm), merged...)
	for a, size := range sizes {
		if merged[a] > size {
			y = Slice(y, a, 0, size, (merged[a]-1)/(size-1))
		}
	}
	return labelled{y, labels}
}

func permuted(x *Value, perm []int) *Value {
	if slices.IsSorted(perm) {
		return x
	}
	return Transpose(x, perm...)
}

// summed adds up the axes whose labels are not needed.
func (x labelled) summed(needed []rune) labelled {
	var axes, shape []int
	var labels []rune
	for a, size := range x.shape {
		if slices.Contains(needed, x.labels[a]) {
			labels, shape = append(labels, x.labels[a]), append(shape, size)
		} else {
			axes = append(axes, a)
		}
	}
	if len(axes) == 0 {
		return x
	}
	return labelled{Reshape(ReduceSum(x.Value, axes...), shape...), labels}
}

// arranged gives an axis for each group of labels. Those that x lacks have size 1.
func (x labelled) arranged(sizes map[rune]int, groups ...[]rune) *Value {
	var perm []int
	shape := slices.Repeat([]int{1}, len(groups))
	for i, group := range groups {
		for _, label := range group {
			if a := slices.Index(x.labels, label); a >= 0 {
				perm, shape[i] = append(perm, a), shape[i]*sizes[label]
			}
		}
	}
	return Reshape(permuted(x.Value, perm), shape...)
}

func oneEach(labels []rune) [][]rune { return slices.Collect(slices.Chunk(labels, 1)) }

// contract multiplies two operands, and sums over the labels that are no longer needed.
func contract(a, b labelled, needed []rune, sizes map[rune]int) labelled {
	a, b = a.summed(slices.Concat(needed, b.labels)), b.summed(slices.Concat(needed, a.labels))
	var batch, rows, inner []rune
	for _, label := range a.labels {
		switch {
		case !slices.Contains(b.labels, label):
			rows = append(rows, label)
		case slices.Contains(needed, label):
			batch = append(batch, label)
		default:
			inner = append(inner, label)
		}
	}
	columns := slices.DeleteFunc(slices.Clone(b.labels), func(label rune) bool { return slices.Contains(a.labels, label) })
	var y *Value
	if len(inner) > 0 && a.dtype.IsFloat() && a.dtype != F64 {
		leading := oneEach(batch)
		y = MatMul(a.arranged(sizes, append(leading, rows, inner)...), b.arranged(sizes, append(leading, inner, columns)...))
	} else if y = Mul(a.arranged(sizes, batch, rows, columns, inner), b.arranged(sizes, batch, rows, columns, inner)); len(inner) > 0 {
		y = ReduceSum(y, -1)
	}
	labels := slices.Concat(batch, rows, columns)
	return labelled{Reshape(y, lists.Map(labels, func(label rune) int { return sizes[label] })...), labels}
}
