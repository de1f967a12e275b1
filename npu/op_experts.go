package npu

import (
	"fmt"
	"slices"
)

// The operators of a mixture of experts. Their shapes are fixed, whatever the routing.
func init() {
	register(KindTensor,
		&Op{Name: "Experts", Class: Simple, Sparse: true, inputs: 2, shape: expertsShape, Tensors: pickExperts},
		&Op{Name: "SortChoices", needs: Attrs{"experts": anInt, "groups": anInt, "blocks": anInt, "rows": anInt}, Class: Simple, inputs: 1,
			shape: sortChoicesShape, Tensors: sortChoices, Steps: func(shapes []Shape, attrs Attrs) int {
				return shapes[0].Len() + 2*shapes[1].Len() + attrs.Int("experts") // a counting sort
			}},
	)
}

// Experts picks from a stack w, [E, ...], one entry for each of the integer ids, [G, B], and gives [G, B, ...]. The stack is
// G groups of E/G, and each row of ids counts within its own group, as in [Gather]. A compiled product reads its picks where they lie.
func Experts(w, ids *Value) *Value { return apply("Experts", nil, w, ids) }

// Stack returns the stack that v is picked from, if it is the result of [Experts], and otherwise v.
func (v *Value) Stack() *Value {
	if v.op.Name == "Experts" {
		return v.inputs[0]
	}
	return v
}

func expertsShape(in []*Value, _ Attrs) (DType, Shape, error) {
	w, ids := in[0], in[1]
	if err := checkChoices(ids, "ids", "[groups, blocks]"); err != nil {
		return 0, nil, err
	}
	if len(w.shape) == 0 || w.shape[0]%ids.shape[0] != 0 {
		return 0, nil, fmt.Errorf("the first axis of the stack %v must be a multiple of the %d groups of ids", w.shape, ids.shape[0])
	}
	return w.dtype, slices.Concat(ids.shape, w.shape[1:]), nil
}

func checkChoices(v *Value, name, axes string) error {
	if v.dtype.IsFloat() || v.dtype == Bool || len(v.shape) != 2 {
		return fmt.Errorf("the %s must be integers of shape %s, not %v%v", name, axes, v.dtype, v.shape)
	}
	return nil
}

func pickExperts(out *Tensor, in []*Tensor, _ Attrs) error {
	w, n := in[0], in[0].shape[1:].Len()
	picks, err := Picks(in[1].Float64s(), in[1].shape[0], w.shape[0])
	for i, pick := range picks {
		copyElements(out, i*n, w, pick*n, n)
	}
	return err
}

// Picks returns the places in a stack of the given size that [Experts] takes, for so many groups of ids.
func Picks(ids []float64, groups, size int) ([]int, error) {
	picks, each := make([]int, len(ids)), size/groups
	for i, id := range ids {
		index, err := resolveIndex(id, each)
		if err != nil {
			return nil, err
		}
		picks[i] = i/(len(ids)/groups)*each + index
	}
	return picks, nil
}

// Blocks is room for tokens' choices of experts: in each group of experts, Count blocks of Rows rows. A block serves one expert.
type Blocks struct{ Experts, Groups, Count, Rows int }

// SortChoices sorts choices of experts, [tokens, k], into blocks. It gives in I32 each block's expert, [groups, count], as [Experts]
// takes it; each row's token, [groups, count, rows]; and each choice's row, counted through all blocks, [tokens, k].
//
// Spare rows repeat the last one before them, and spare blocks its expert. The run fails if the blocks are too few.
func SortChoices(choices *Value, b Blocks) (ids, tokens, rows *Value) {
	all := apply("SortChoices", Attrs{"experts": b.Experts, "groups": b.Groups, "blocks": b.Count, "rows": b.Rows}, choices)
	if all == nil {
		return nil, nil, nil
	}
	start := 0
	next := func(shape ...int) *Value {
		n := Shape(shape).Len()
		start += n
		return Reshape(Slice(all, 0, start-n, n, 1), shape...)
	}
	return next(b.Groups, b.Count), next(b.Groups, b.Count, b.Rows), next(choices.shape...)
}

func blocksOf(attrs Attrs) Blocks {
	return Blocks{attrs.Int("experts"), attrs.Int("groups"), attrs.Int("blocks"), attrs.Int("rows")}
}

func sortChoicesShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	const mostExperts, mostRows = 1 << 24, 1 << 30
	b := blocksOf(attrs)
	switch {
	case min(b.Experts, b.Groups, b.Count, b.Rows) < 1 || b.Experts > mostExperts || b.Experts%b.Groups != 0:
		return 0, nil, fmt.Errorf("%d experts cannot be %d equal groups with %d blocks of %d rows", b.Experts, b.Groups, b.Count, b.Rows)
	case float64(b.Groups)*float64(b.Count)*float64(b.Rows) > mostRows || in[0].shape.Len() > mostRows:
		return 0, nil, fmt.Errorf("%v choices in %d times %d blocks of %d rows are over the limit of 2^30", in[0].shape, b.Groups, b.Count, b.Rows)
	}
	return I32, Shape{b.Groups*b.Count*(1+b.Rows) + in[0].shape.Len()}, checkChoices(in[0], "choices", "[tokens, k]")
}

func sortChoices(out *Tensor, in []*Tensor, attrs Attrs) error {
	b, k := blocksOf(attrs), in[0].shape[1]
	experts, err := Picks(in[0].Float64s(), 1, b.Experts)
	if err != nil {
		return err
	}
	choosers := make([][]int, b.Experts)
	for choice, expert := range experts {
		choosers[expert] = append(choosers[expert], choice)
	}
	all, blocks, room := make([]Word, out.Len()), b.Groups*b.Count, b.Count*b.Rows
	ids, tokens, rows := all[:blocks], all[blocks:], all[blocks*(1+b.Rows):]
	for group, members := range slices.Collect(slices.Chunk(choosers, b.Experts/b.Groups)) {
		row, end := group*room, (group+1)*room
		var id, token Word
		fill := func() { ids[row/b.Rows], tokens[row], row = id, token, row+1 }
		for expert, choices := range members {
			if len(choices) > end-row {
				return fmt.Errorf("the tokens' choices overflow %d blocks of %d rows; a step with EvenRouting is for timing, so leave that out to run it", b.Count, b.Rows)
			}
			for _, choice := range choices {
				id, token, rows[choice] = Word(expert), Word(choice/k), Word(row)
				fill()
			}
			for row%b.Rows != 0 {
				fill()
			}
		}
		for row < end {
			fill()
		}
	}
	out.dtype.Store(out.data, 0, all)
	return nil
}
