package program_test

import (
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/tl"
	"npulab/test/kernels"
)

// The memory is so small that the two loops share it.
func TestUnevenLoopsThatShareBuffersGetTheFullVerdict(t *testing.T) {
	g := npu.NewGraph("causal")
	in := func(name string) *npu.Value { return g.Input(name, npu.F32, 1, 500, 16) }
	g.Output("y", tl.Define("causal", kernels.CausalAttention(kernels.Skipping{TwoLoops: true})).With("BN", 24).Apply(in("q"), in("k"), in("v")))
	d, err := devices.Get("systolic")
	if err == nil {
		err = d.Set("memories.ofmap.size", "24KiB")
	}
	if err != nil {
		t.Fatal(err)
	}
	p, err := compiler.Compile(g, d)
	if err == nil {
		err = p.CheckInFull()
	}
	if err != nil {
		t.Fatal(err)
	}
	r, sum := p.Routines[0], 0
	for _, b := range r.Buffers {
		if b.Memory == "ofmap" && b.Slots > 1 {
			sum += b.End() - b.Addr
		}
	}
	if err := p.CheckFit(); err != nil || sum <= 24<<10 {
		t.Fatalf("its double buffers take %d bytes, and need not overlap: %v", sum, err)
	}
	caught := 0
	for id, token := range r.Tokens {
		short, full := damaged(p, 0, (*program.Program).Check, dropToken(id)), damaged(p, 0, (*program.Program).CheckInFull, dropToken(id))
		if (short == nil) != (full == nil) {
			t.Errorf("without token %s, the short walk gives %v, and the full one %v", token.Name, short, full)
		}
		if full != nil {
			caught++
		}
	}
	if caught < len(r.Tokens)*2/3 { // a wait outside a loop may be implied by those inside, if it has iterations
		t.Errorf("only %d of %d tokens are missed", caught, len(r.Tokens))
	}
}
