package usercode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
)

// sampleSize is how many elements a kernel is tried and counted on. It is odd, to have a tail.
const sampleSize = 1021

// sample is inputs on which a kernel has run, and its first output.
type sample struct {
	in   [][]float64
	out  []float64
	rows int
}

// sample runs the kernel on the user's values, or on normal ones. If it fails on
// those, it may be meant for positive numbers or for fractions, and is tried on each.
func (k *kernel) sample(ctx context.Context, shapes []npu.Shape, counts map[string]float64) (*sample, error) {
	random := rand.New(rand.NewPCG(1, 1))
	if len(k.Sample) > 0 {
		return k.runOn(ctx, shapes, counts, func(i int) float64 { return float64(k.Sample[i%len(k.Sample)]) })
	}
	s, err := k.runOn(ctx, shapes, counts, func(int) float64 { return random.NormFloat64() })
	if err == nil || errors.Is(err, errTooSlow) {
		return s, err
	}
	for _, least := range []float64{1, 0} {
		clear(counts)
		if s, again := k.runOn(ctx, shapes, counts, func(int) float64 { return least + random.Float64() }); again == nil {
			return s, nil
		}
	}
	return nil, err
}

func (k *kernel) runOn(ctx context.Context, shapes []npu.Shape, counts map[string]float64, value func(int) float64) (*sample, error) {
	s, in, out := &sample{rows: sampleSize}, make([]npu.Shape, len(k.In)), make([]npu.Shape, 1)
	if shapes != nil {
		var err error
		if out, err = k.OutputRows(shapes); err != nil {
			return nil, err
		}
		s.rows, in = max(sampleSize/longest(shapes, out), 1), shapes
	}
	for i, o := range k.In {
		values := make([]float64, s.rows*in[i].Len())
		for j := range values {
			values[j] = cmp.Or(o.DType, npu.F32).Round(value(j + 7*i))
		}
		s.in = append(s.in, values)
	}
	s.out = make([]float64, s.rows*out[0].Len())
	return s, k.evaluate(ctx, 0, s.out, s.in, shapes, counts)
}

func longest(in, out []npu.Shape) int {
	n := 1
	for _, shape := range slices.Concat(in, out) {
		n = max(n, shape.Len())
	}
	return n
}

// try runs a kernel that claims to be element-wise, whole and in two parts.
// One that is not would give results that depend on the tiling.
func (k *kernel) try(ctx context.Context) error {
	s, err := k.sample(ctx, nil, nil)
	if err != nil {
		return err
	}
	for output := range k.Out {
		whole, parts := make([]float64, s.rows), make([]float64, s.rows)
		for _, span := range [][2]int{{0, s.rows}, {0, 300}, {300, s.rows}} {
			out := parts[span[0]:span[1]]
			if len(out) == s.rows {
				out = whole
			}
			in := lists.Map(s.in, func(values []float64) []float64 { return values[span[0]:span[1]] })
			if err := k.evaluate(ctx, output, out, in, nil, nil); err != nil {
				return err
			}
		}
		if !slices.EqualFunc(whole, parts, func(x, y float64) bool { return x == y || math.IsNaN(x) && math.IsNaN(y) }) {
			return errors.New(`its results depend on more than the same element of each input, so tiling would change them; ` +
				`if it works on whole rows, give it a signature such as "f32[n] -> f32[n]"`)
		}
	}
	return nil
}

func (k *kernel) work(rows []npu.Shape) (npu.Work, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	key := fmt.Sprint(rows)
	work, known := k.costs[key]
	if !known {
		var err error
		if work, err = k.measure(rows); err != nil {
			return work, blame(k.Name, err)
		}
		k.costs[key] = work
	}
	return work, nil
}

func (k *kernel) measure(rows []npu.Shape) (work npu.Work, err error) {
	switch {
	case k.Cost > 0 && rows == nil:
		return npu.Work{Declared: k.Cost}, nil
	case k.Cost > 0:
		out, err := k.OutputRows(rows)
		return npu.Work{Declared: k.Cost * float64(longest(rows, out))}, err
	case k.Form == FormAsIs:
		return work, fmt.Errorf("it runs as it is (%s), so its operations cannot be counted; to compile it, register it with custom.Cost(cycles an element)", k.Untranslated)
	}
	counts := map[string]float64{}
	s, err := k.sample(context.Background(), rows, counts)
	if err != nil {
		return work, err
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if counts[name] > 0 {
			work.Counted = append(work.Counted, npu.Count{Name: name, Times: counts[name] / float64(s.rows)})
		}
	}
	if work.Counted == nil { // it still moves the element
		work.Counted = []npu.Count{{Name: string(npu.Simple), Times: 1}}
	}
	return work, nil
}
