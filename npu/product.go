package npu

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Product describes a matrix product of activations A by weights B: all but its sizes. A graph's [Dot], a
// matmul of the tile IR and a device's matrix unit are each described by one.
type Product struct {
	A, B Factor
	// Group is how many terms of a sum share a scale, or zero if there are no scales.
	Group int
	// Quantizes makes I8 of float activations first: each group of each row is divided by its largest magnitude over 127.
	Quantizes bool
	Accumulator
}

// Factor is one side of a [Product].
type Factor struct {
	Type DType
	// Scale is the type of its scales, or zero if it has none. One of F32, F16 or BF16, which only B may have, multiplies
	// the sum of its group. One of E8M0 multiplies each element, which it does not round.
	Scale DType
	// Sparsity, which only B may have, lets a unit skip zeros. The compiler sets it for weights that come from [Prune].
	Sparsity Sparsity
}

// DotType returns the type in which [Dot] sums products of a by b, or zero if it does not take them.
// Weights have 8 bits or fewer, or the float type of the activations. Integer activations need integer weights.
func DotType(a, b DType) DType {
	switch left, right := a.format(), b.format(); {
	case !left.signed || !right.signed, right.bits > 8 && (a != b || !left.float):
		return 0
	case left.float && left.bits <= 32:
		return F32
	case right.float || left.bits > 16:
		return 0
	case left.bits > 8:
		return I64
	}
	return I32
}

// Sum returns the type in which the terms of a group are summed, or zero if the operands cannot be multiplied.
func (p Product) Sum() DType {
	if p.Quantizes {
		return DotType(I8, p.B.Type)
	}
	return DotType(p.A.Type, p.B.Type)
}

// Type returns the type of the product.
func (p Product) Type() DType {
	switch {
	case p.Stepwise:
		return p.Result
	case p.B.Scale != 0:
		return F32
	}
	return p.Sum()
}

// Of returns the product on operands of the given types, in the order in which [Product.Dot] takes them.
func (p Product) Of(operands ...DType) Product {
	var types [4]DType
	copy(types[:], operands)
	p.A.Type, p.B.Type, p.B.Scale, p.A.Scale = types[0], types[1], types[2], types[3]
	return p
}

// Microscaled reports whether the product is in an MX format: its scales are powers of two, and leave the sum in one piece.
func (p Product) Microscaled() bool { return p.B.Scale == E8M0 }

// ScalesSums reports whether each group's sum is multiplied by a scale, as it is unless there are none or the format is MX.
func (p Product) ScalesSums() bool { return p.B.Scale != 0 && !p.Microscaled() }

// Exact returns the product without a matrix unit's departures from exact sums.
func (p Product) Exact() Product {
	p.Quantizes, p.Accumulator = false, Accumulator{}
	return p
}

// Within drops the accumulator's limit if no sum of so many terms can reach it.
func (p Product) Within(terms int) Product {
	activation := int64(127)
	if !p.Quantizes {
		activation = 1 << (p.A.Type.Bits() - 1)
	}
	terms = min(terms, cmp.Or(p.Group, terms))
	if p.Bits == 0 || p.Bits == 64 || int64(terms) <= p.Largest()/(activation<<(p.B.Type.Bits()-1)) {
		p.Bits, p.Saturates = 0, false
	}
	return p
}

// Check says what makes no sense in the description.
func (p Product) Check() error {
	switch scaled := p.B.Scale != 0; {
	case DotType(p.A.Type, p.B.Type) == 0:
		return fmt.Errorf("cannot multiply %v by %v; Cast both to one float type, or use weights of 8 bits or fewer: signed integers by i8, i16 or floats, and floats by floats", p.A.Type, p.B.Type)
	case scaled && !allWithin([]int{p.Group}, 1):
		return fmt.Errorf("the group size must be positive, not %d", p.Group)
	case p.Microscaled() && !p.B.Type.IsMinifloat(), p.A.Scale != 0 && (p.A.Scale != E8M0 || !p.Microscaled() || !p.A.Type.IsMinifloat()):
		return errors.New("scales of e8m0 go with elements of e4m3, e5m2 or e2m1, and the activations have scales only if both sides have those")
	case p.A.Sparsity != 0:
		return errors.New("only the weights of a product can have a sparsity")
	case p.Bits != 0 && (p.Bits < 2 || p.Bits > 64):
		return fmt.Errorf("the accumulator must have from 2 to 64 bits, not %d", p.Bits)
	case (p.Result != 0 || p.Stepwise) && !slices.Contains(Floats(), p.Result):
		return fmt.Errorf("sums can be rounded to f32, f16 or bf16, not %v", p.Result)
	case (p.Stepwise || p.Quantizes) && !p.ScalesSums():
		return errors.New("only a product with scales can be stepwise, or quantize its activations")
	}
	return nil
}

// Substitutes lists the operand types in which a matrix unit might run the product, the best first.
// Weights stay as narrow as they can. Integer activations stay exact, and float ones beside narrow weights get 16 bits if they can.
func (p Product) Substitutes() [][2]DType {
	a, b := p.A.Type, p.B.Type
	pairs := [][2]DType{{a, b}}
	add := func(a, b DType) {
		if pair := [2]DType{a, b}; DotType(a, b) != 0 && !slices.Contains(pairs, pair) {
			pairs = append(pairs, pair)
		}
	}
	switch {
	case !a.IsFloat():
		for _, left := range a.holders(16) {
			for _, right := range b.holders(8) {
				add(left, right)
			}
		}
	case b.Bits() > 8:
		for _, t := range Floats() {
			add(t, t)
		}
	default:
		lefts := slices.Concat(a.holders(16), slices.SortedStableFunc(slices.Values(Floats()), narrowerFirst))
		for _, right := range b.holders(8) {
			for _, left := range lefts {
				add(left, right)
			}
		}
		for _, t := range lefts {
			if t.Holds(b) {
				add(t, t)
			}
		}
	}
	return pairs
}

func narrowerFirst(a, b DType) int { return a.Bits() - b.Bits() }

// holders lists the types of at most so many bits that hold every value of t: its own kind first, and then the narrowest.
func (t DType) holders(bits int) []DType {
	all := slices.DeleteFunc(DTypes(), func(h DType) bool { return h.Bits() > bits || !h.Holds(t) })
	slices.SortStableFunc(all, func(a, b DType) int {
		return cmp.Or(int(truth(a.IsFloat())-truth(b.IsFloat())), narrowerFirst(a, b))
	})
	return all
}
