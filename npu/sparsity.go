package npu

import (
	"fmt"
	"math"
	"math/bits"
	"strconv"
	"strings"

	"npulab/internal/simd"
)

// Sparsity is the pattern N:M: of each M weights in a row along a sum, at most N are not zero. The zero value is dense.
type Sparsity uint16

const longestPattern = 128

// NewSparsity returns the pattern n:m, which is dense if they are equal.
func NewSparsity(n, m int) (Sparsity, error) {
	switch {
	case n < 1 || n > m || m > longestPattern:
		return 0, fmt.Errorf("a sparsity N:M keeps from 1 to M of each M weights, and M is at most %d; %d:%d is not one", longestPattern, n, m)
	case n == m:
		return 0, nil
	}
	return Sparsity(n<<8 | m), nil
}

// ParseSparsity reads a pattern such as "2:4".
func ParseSparsity(text string) (Sparsity, error) {
	left, right, _ := strings.Cut(text, ":")
	n, err := strconv.Atoi(strings.TrimSpace(left))
	m, also := strconv.Atoi(strings.TrimSpace(right))
	if err != nil || also != nil {
		return 0, fmt.Errorf("write a sparsity as N:M, such as 2:4, not %q", text)
	}
	return NewSparsity(n, m)
}

// N returns how many of each M weights are kept.
func (s Sparsity) N() int { return max(int(s>>8), 1) }

// M returns the length of the pattern.
func (s Sparsity) M() int { return max(int(s&0xff), 1) }

// String returns the form "2:4".
func (s Sparsity) String() string { return fmt.Sprintf("%d:%d", s.N(), s.M()) }

// MarshalText implements [encoding.TextMarshaler].
func (s Sparsity) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Sparsity) UnmarshalText(text []byte) (err error) {
	*s, err = ParseSparsity(string(text))
	return err
}

// Kept returns how many of a sum's terms may not be zero.
func (s Sparsity) Kept(terms int) int { return terms/s.M()*s.N() + min(terms%s.M(), s.N()) }

// Implies reports whether all weights with this pattern have the other too, as 1:2 and 2:8 have 2:4.
func (s Sparsity) Implies(other Sparsity) bool {
	return other == 0 || other.M()%s.M() == 0 && s.Kept(other.M()) <= other.N() || s.M()%other.M() == 0 && s.N() <= other.N()
}

// StoredBits returns the mean bits of a weight when only those that are kept are stored, each with its place among the M.
// If that saves nothing, it is the type's own width.
func (s Sparsity) StoredBits(t DType) float64 {
	return min(float64(t.Bits()), float64(s.N()*(t.Bits()+bits.Len(uint(s.M()-1))))/float64(s.M()))
}

// Keep sets to zero all but the N largest magnitudes in each M of the scores, which lie stride apart. Of equal ones, the first stay.
func (s Sparsity) Keep(scores []float32, stride int) {
	for first := 0; first < len(scores); first += s.M() * stride {
		run := scores[first:min(first+s.M()*stride, len(scores))]
		for {
			count, weakest := 0, 0
			for i := 0; i < len(run); i += stride {
				if run[i] == 0 {
					continue
				}
				if count++; count == 1 || magnitudeBits(run[i]) <= magnitudeBits(run[weakest]) {
					weakest = i
				}
			}
			if count <= s.N() {
				break
			}
			run[weakest] = 0
		}
	}
}

// magnitudeBits orders floats by size, with NaN as the largest.
func magnitudeBits(v float32) uint32 { return math.Float32bits(v) << 1 }

func init() {
	register(KindTensor, &Op{Name: "Prune", needs: Attrs{"axis": anInt, "keep": anInt, "of": anInt}, Class: Simple, inputs: 1, shape: pruneShape, Tensors: prune})
}

// Prune gives w a sparsity along an axis, by setting its smallest elements to zero. If that is the axis that a product
// sums over, and w is a constant, the compiler lets a matrix unit skip those zeros, and stores w without them.
func Prune(w *Value, s Sparsity, axis int) *Value {
	if w != nil && axis < 0 {
		axis += len(w.shape)
	}
	return apply("Prune", Attrs{"axis": axis, "keep": s.N(), "of": s.M()}, w)
}

func pruneShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	w, axis := in[0], attrs.Int("axis")
	if axis < 0 || axis >= len(w.shape) || !w.dtype.format().signed {
		return 0, nil, fmt.Errorf("it takes signed numbers with an axis %d, not %v%v", axis, w.dtype, w.shape)
	}
	_, err := NewSparsity(attrs.Int("keep"), attrs.Int("of"))
	return w.dtype, w.Shape(), err
}

func prune(out *Tensor, in []*Tensor, attrs Attrs) error {
	s, err := NewSparsity(attrs.Int("keep"), attrs.Int("of"))
	w, axis, width := in[0], attrs.Int("axis"), out.dtype.Bits()
	copy(out.data, w.data)
	// A part is whole patterns, of some thousands of elements.
	length, inner := w.shape[axis], w.shape[axis+1:].Len()
	rows := s.M() * max(1, 4096/(s.M()*inner))
	parts := (length + rows - 1) / rows
	some := func(_, lo, hi int) {
		space := make([]float32, 2*min(rows, length)*inner)
		for i := lo; i < hi; i++ {
			first, n := (i/parts*length+i%parts*rows)*inner, min(rows, length-i%parts*rows)*inner
			was, kept := space[:n], space[n:2*n]
			w.dtype.LoadFloat32s(was, w.data, first)
			copy(kept, was)
			for column := range inner {
				s.Keep(kept[column:], inner)
			}
			for j, v := range kept {
				if v == 0 && was[j] != 0 {
					storeBits(out.data, first+j, width, 0)
				}
			}
		}
	}
	if all := w.shape[:axis].Len() * parts; width < 8 { // parts may share a byte
		some(0, 0, all)
	} else {
		simd.For(all, 8*rows*inner, some)
	}
	return err
}
