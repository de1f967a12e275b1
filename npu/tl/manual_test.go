package tl_test

import (
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/ref"
	"npulab/npu/tl"
	"npulab/sim"
)

// exponential is a double-buffered exp, placed by hand on systolic. A slip, if one is
// named, changes one line. The function gives the lines that the error must name.
func exponential(slip string, slots int, lines map[string]string) *tl.Op {
	mark := func(name, line string) { lines[name] = line }
	return tl.Manual("exponential", func(k *tl.Kernel) {
		x := k.Input("x")
		y := k.OutputLike("y", x)
		height, headStart, width, shift := x.Dim(0), slots, tl.Span(0, x.Dim(1)), 0
		switch slip {
		case "too few rows":
			height -= 3
		case "no head start":
			headStart = 0
		case "too much head start":
			headStart++
		case "too few columns":
			width = tl.Span(0, x.Dim(1)-8)
		case "past the end":
			shift = 1
		}
		inFree, inFull := k.Token("in_free", "vector", "load_ifmap", headStart), k.Token("in_full", "load_ifmap", "vector", 0)
		outFree, outFull := k.Token("out_free", "store_ofmap", "vector", slots), k.Token("out_full", "vector", "store_ofmap", 0)
		for i := range k.Loop(height, 16) {
			in, out := k.Buffer("in", "ofmap", slots, npu.F32, i, x.Dim(1)), k.Buffer("out", "ofmap", slots, npu.F32, i, x.Dim(1))
			mark("wait", line(1))
			inFree.Wait()
			in.Next()
			mark("load", line(1))
			in.Store(x.Load(i.Shift(shift), width), tl.All, width).On("load_ifmap")
			if slip != "no wait" {
				inFull.Set()
				inFull.Wait()
			}
			outFree.Wait()
			out.Next()
			mark("exp", line(1))
			out.Store(in.Load().Exp()).On("vector")
			mark("set", line(1))
			inFree.Set()
			outFull.Set()
			outFull.Wait()
			if slip == "wrong slot" {
				mark("next", line(1))
				out.Next()
			}
			mark("store", line(1))
			y.Store(out.Load(), i, tl.All).On("store_ofmap")
			outFree.Set()
		}
	})
}

func TestBufferingByHand(t *testing.T) {
	d, cycles := must(devices.Get("systolic")), map[int]int64{}
	for _, slots := range []int{1, 2} {
		g, feed := graphOf(exponential("", slots, map[string]string{}).Apply, npu.F32, []int{200, 64})
		plain, _ := graphOf(func(in ...*npu.Value) *npu.Value { return npu.Exp(in[0]) }, npu.F32, []int{200, 64})
		sameBits(t, simulate(t, g, d, feed)["y"], run(t, plain, feed)["y"])
		cycles[slots] = must(sim.Time(compile(t, g, d))).TotalCycles
	}
	if 4*cycles[2] > 3*cycles[1] {
		t.Errorf("a second slot should hide the copies, but the cycles are %v", cycles)
	}
}

func TestTheCheckerNamesSlipsByHand(t *testing.T) {
	for _, c := range []struct {
		slip        string
		lines, says []string
		onCPURef    string
	}{
		{"no wait", []string{"load", "exp"}, []string{"race", "in (ofmap+0x"}, ""},
		{"too much head start", []string{"load", "exp"}, []string{"race", "in (ofmap+0x"}, ""},
		{"no head start", []string{"wait", "set"}, []string{"deadlock"}, ""},
		{"wrong slot", []string{"next", "store"}, []string{"nothing has written", "out (ofmap+0x"}, "read before anything writes it"},
		{"too few columns", []string{"load", "exp"}, []string{"only in part", "0:16, 56:64]", "from address 0x"}, "element [0 0 56] of in"},
		{"too few rows", []string{"store"}, []string{"only in part", "197:200, 0:64]", "from address 0x"}, "element [197 0]"},
		{"past the end", []string{"load"}, []string{"out of bounds", "193:201, 0:64] is at dram+0x"}, "out of bounds"},
	} {
		t.Run(c.slip, func(t *testing.T) {
			lines := map[string]string{}
			g, feed := graphOf(exponential(c.slip, 2, lines).Apply, npu.F32, []int{200, 64})
			_, err := compiler.Compile(g, must(devices.Get("systolic")))
			t.Log(err)
			wantError(t, err, c.says...)
			for _, name := range c.lines {
				wantError(t, err, "("+lines[name]+")")
			}
			if _, err = ref.Run(g, feed); c.onCPURef != "" {
				wantError(t, err, c.onCPURef)
			} else if err != nil {
				t.Errorf("cpu_ref ignores tokens, but says: %v", err)
			}
		})
	}
}

func TestTheCheckerNamesGapsInOrdinaryKernels(t *testing.T) {
	gapped := tl.Define("gapped", rowKernel(func(_ *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		y.Store(x.Load(i, tl.Span(0, 4)), i, tl.Span(0, 4))
		y.Store(x.Load(i, tl.Span(5, 5)), i, tl.Span(5, 5))
	}))
	store := line(-3)
	eachDevice(t, func(t *testing.T, d *devices.Device) {
		for _, apply := range []func(...*npu.Value) *npu.Value{
			gapped.Apply, func(in ...*npu.Value) *npu.Value { return npu.Exp(gapped.Apply(in...)) },
		} {
			g, _ := graphOf(apply, npu.F32, []int{700, cols})
			_, err := compiler.Compile(g, d)
			wantError(t, err, "only in part, 6300 elements of 7000", "0:700, 4:5]", store)
		}
	})
}

// A product by hand, over the cores, with a K loop that accumulates.
func TestAProductByHand(t *testing.T) {
	op := tl.Manual("product", func(k *tl.Kernel) {
		a, b := k.Input("a"), k.Input("b")
		c := k.Output("c", npu.F16, a.Dim(0), b.Dim(1))
		i := k.Program(a.Dim(0), 16).Across("core")
		sums, sumsFree := k.Buffer("sums", "l0c", 1, npu.F32, i, b.Dim(1)), k.Token("sums_free", "fix", "cube", 1)
		stageFree, operandsFree := k.Token("stage_free", "mte1", "mte2", 1), k.Token("operands_free", "cube", "mte1", 1)
		handOver := func(name, from, to string) {
			token := k.Token(name, from, to, 0)
			token.Set()
			token.Wait()
		}
		sumsFree.Wait()
		for p := range k.Loop(a.Dim(1), 32) {
			a1, b1 := k.Buffer("a1", "l1", 1, npu.F16, i, p), k.Buffer("b1", "l1", 1, npu.F16, p, b.Dim(1))
			a0, b0 := k.Buffer("a0", "l0a", 1, npu.F16, i, p), k.Buffer("b0", "l0b", 1, npu.F16, p, b.Dim(1))
			stageFree.Wait()
			a1.Store(a.Load(i, p)).On("mte2")
			b1.Store(b.Load(p, tl.All)).On("mte2")
			handOver("staged", "mte2", "mte1")
			operandsFree.Wait()
			a0.Store(a1.Load()).On("mte1")
			b0.Store(b1.Load()).On("mte1")
			stageFree.Set()
			handOver("loaded", "mte1", "cube")
			sums.Store(tl.Dot(a0.Load(), b0.Load())).On("cube").Over(p)
			operandsFree.Set()
		}
		handOver("summed", "cube", "fix")
		c.Store(sums.Load(), i, tl.All).On("fix")
		sumsFree.Set()
	})
	shapes := [][]int{{500, 70}, {70, 40}}
	g, feed := graphOf(op.Apply, npu.F16, shapes...)
	plain, _ := graphOf(func(in ...*npu.Value) *npu.Value { return npu.MatMul(in[0], in[1]) }, npu.F16, shapes...)
	sameBits(t, simulate(t, g, must(devices.Get("ascend-a2")), feed)["y"], run(t, plain, feed)["y"])
}
