package ref

import (
	"math/big"
	"slices"

	"npulab/npu"
)

// plain evaluates primitives an element at a time, straight from their
// definitions. It shares nothing with the evaluator, which is held to its bits.
type plain map[*npu.Value][]float64

// element takes an index that may have more axes than v, and broadcasts.
func (p plain) element(v *npu.Value) func(index []int) float64 {
	values, shape := p.values(v), v.Shape()
	return func(index []int) float64 {
		flat := 0
		for a, i := range index[len(index)-len(shape):] {
			flat = flat*shape[a] + i%shape[a]
		}
		return values[flat]
	}
}

func eachIndex(shape []int, visit func(index []int)) {
	index := make([]int, len(shape))
	for flat := range npu.Shape(shape).Len() {
		for a, size := range slices.Backward(shape) {
			index[a], flat = flat%size, flat/size
		}
		visit(index)
	}
}

func (p plain) values(v *npu.Value) []float64 {
	switch {
	case p[v] != nil:
	case v.Data() != nil:
		p[v] = v.Data().Float64s()
	case v.Op().Name == "Reshape":
		p[v] = p.values(v.Inputs()[0])
	default:
		define, values := p.definition(v), []float64(nil)
		eachIndex(v.Shape(), func(index []int) { values = append(values, v.DType().Round(define(index))) })
		p[v] = values
	}
	return p[v]
}

// definition returns a function that may overwrite its index.
func (p plain) definition(v *npu.Value) func(index []int) float64 {
	var in []func([]int) float64
	var shapes []npu.Shape
	for _, x := range v.Inputs() {
		in, shapes = append(in, p.element(x)), append(shapes, x.Shape())
	}
	op, attrs := v.Op(), v.Attrs()
	axis := attrs.Int("axis")
	return func(i []int) float64 {
		switch {
		case op.Kind == npu.KindReduce:
			terms, sum := slices.Clone(shapes[0]), op.Identity
			for a := range terms {
				if !slices.Contains(attrs.Ints("axes"), a) {
					terms[a] = 1
				}
			}
			round, lanes, n := v.DType().Accumulator().Round, [8]float64{}, 0
			eachIndex(terms, func(j []int) {
				for a := range j {
					j[a] += i[a]
				}
				if op.Name != "ReduceSum" {
					sum = round(op.Binary(sum, in[0](j)))
					return
				}
				lane := n % 8
				if terms.Len()-n/128*128 < 32 {
					lane = 0
				}
				lanes[lane] = round(lanes[lane] + in[0](j))
				if n++; n%128 == 0 || n == terms.Len() {
					for half := 4; half > 0; half /= 2 {
						for l := range half {
							lanes[l] = round(lanes[l] + lanes[l+half])
						}
					}
					sum, lanes = round(sum+lanes[0]), [8]float64{}
				}
			})
			return sum
		case op.Kind == npu.KindDot:
			return plainDot(in, i, shapes[0][len(i)-1], v.Product().Group, v.Inputs()[0].DType().IsFloat())
		case op.Ternary != nil:
			return op.Ternary(in[0](i), in[1](i), in[2](i))
		case op.Binary != nil:
			return op.Binary(in[0](i), in[1](i))
		case op.Unary != nil:
			return op.Unary(in[0](i))
		}
		part := 0
		switch op.Name {
		case "Concat":
			for ; i[axis] >= shapes[part][axis]; part++ {
				i[axis] -= shapes[part][axis]
			}
		case "Transpose":
			for to, place := range slices.Clone(i) {
				i[attrs.Ints("perm")[to]] = place
			}
		case "Slice":
			i[axis] = attrs.Int("start") + i[axis]*attrs.Int("step")
		case "Unfold":
			i = slices.Concat(i[:axis], []int{i[axis]*attrs.Int("stride") + i[axis+1]*attrs.Int("dilation")}, i[axis+2:])
		case "Pad":
			for a := range i {
				if i[a] -= attrs.Ints("pads")[a]; i[a] < 0 || i[a] >= shapes[0][a] {
					return attrs.Float("value")
				}
			}
		}
		return in[part](i)
	}
}

func plainDot(in []func([]int) float64, index []int, depth, group int, inFloats bool) float64 {
	left, right, last := slices.Clone(index), slices.Clone(index), len(index)-1
	var sum float32
	var exact float64
	for k := range depth {
		left[last], right[last-1] = k, k
		term, before := in[0](left)*in[1](right), exact
		if exact += term; inFloats {
			exact, _ = new(big.Float).SetPrec(24).Add(big.NewFloat(before), big.NewFloat(term)).Float64()
		}
		if group > 0 && ((k+1)%group == 0 || k == depth-1) {
			right[last-1] = k / group
			sum, exact = sum+float32(float32(exact)*float32(in[2](right))), 0
		}
	}
	if group > 0 {
		return float64(sum)
	}
	return exact
}
