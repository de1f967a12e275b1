package decoder

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"npulab/npu"
)

// TestATruncatedCacheNeverSawTheRest appends random keys and values, and compares with a cache that got only those that stay.
func TestATruncatedCacheNeverSawTheRest(t *testing.T) {
	m, random := must(FromConfig("m", small("llama", ""))), rand.New(rand.NewPCG(1, 2))
	for _, form := range []Step{{}, {Window: 1}, {Window: 4}, {Window: 5, Sinks: 2, CacheType: npu.I4}, {Window: 30, CacheType: npu.I8}} {
		form.Batch, form.Past = 2, 200
		// A token's keys and values follow from its mark.
		add := func(c *Cache, marks []float64) {
			step, outputs := form, npu.Feed{}
			step.Tokens = len(marks)
			must(c.Feed(step, make([]int, 2*len(marks))))
			must(0, c.each(func(layer int, p part, _ reach) error {
				width := p.width(m.config)
				values := make([]float64, 2*m.kvHeads*len(marks)*width)
				for i := range values {
					values[i] = float64((int(marks[i/width%len(marks)])+i%width+i/width/len(marks)+layer)%7 + 1)
				}
				outputs[newName(layer, p.name)] = must(npu.FromValues(p.dtype(c.step), values, 2, m.kvHeads, len(marks), width))
				return nil
			}))
			must(0, c.Append(outputs))
		}
		got, want := m.NewCache(), m.NewCache()
		for range 12 {
			var marks []float64
			for range 2 + random.IntN(9) {
				marks = append(marks, float64(random.IntN(7)))
			}
			cut, stay := random.IntN(len(marks)-1)+1, random.IntN(len(marks))+1
			add(got, marks[:cut])
			add(got, marks[cut:])
			add(want, marks[:stay])
			got.Truncate(want.Len())
			for name, tensor := range want.kept {
				if got.Len() != want.Len() || !bytes.Equal(got.kept[name].Bytes(), tensor.Bytes()) {
					t.Fatalf("%+v: %s differs after %d tokens, or %d", form, name, want.Len(), got.Len())
				}
			}
		}
		add(got, make([]float64, 2*MostUndone))
		if got.Truncate(want.Len()); (got.Len() == 0) != (form.Window > 1) {
			t.Errorf("%+v: %d tokens stay of a cache that went back too far for a ring", form, got.Len())
		}
	}
}
