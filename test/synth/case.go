package synth

import (
	"math/rand/v2"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/program"
	"npulab/npu/quant"
)

// Program compiles the random graph of a seed, perhaps quantized, for its random device.
func Program(t testing.TB, seed int, opts ...compiler.Option) (*program.Program, npu.Feed) {
	t.Helper()
	r := Rand(seed)
	g, feed := Graph(r)
	options := pick(r, nil, []quant.Option{quant.Calibrate(feed)})
	scheme := pick(r, quant.None, quant.None, quant.W8A8, quant.W4A8)
	if scheme == quant.W4A8 {
		options = append(options, quant.GroupSize(pick(r, 5, 8, 32, 128)))
	}
	if scheme == quant.None {
		options = nil
	}
	q, err := quant.Quantize(g, scheme, options...)
	if err != nil {
		t.Fatalf("seed %d: %v\n%v", seed, err, g)
	}
	d := Device(r)
	p, err := compiler.Compile(q, d, opts...)
	if err != nil {
		t.Fatalf("seed %d: %v\n%v\n%v", seed, err, q, d)
	}
	return p, feed
}

// SomePasses returns a random subset of the optional passes.
func SomePasses(r *rand.Rand) (names []string) {
	oneIn := pick(r, 2, 6)
	for _, p := range compiler.Passes() {
		if !p.Required && r.IntN(oneIn) == 0 {
			names = append(names, p.Name)
		}
	}
	return names
}
