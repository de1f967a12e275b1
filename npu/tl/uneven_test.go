package tl_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/ref"
	"npulab/npu/timing"
	"npulab/npu/tl"
	"npulab/sim"
	"npulab/test/kernels"
)

// windowed is causal attention in plain Go.
func windowed(q, k, v *npu.Tensor, window int) *npu.Tensor {
	heads, m, n, width := q.Shape()[0], q.Shape()[1], k.Shape()[1], q.Shape()[2]
	queries, keys, values := q.Float64s(), k.Float64s(), v.Float64s()
	var out []float64
	for h := range heads {
		for i := range m {
			shared, sum, row := h/(heads/k.Shape()[0]), 0.0, make([]float64, width)
			for j := max(i-window+1, 0); j <= min(i, n-1); j++ {
				score := 0.0
				for c := range width {
					score += queries[(h*m+i)*width+c] * keys[(shared*n+j)*width+c]
				}
				weight := math.Exp(score / math.Sqrt(float64(width)))
				for c := range row {
					row[c] += weight * values[(shared*n+j)*width+c]
				}
				sum += weight
			}
			for _, x := range row {
				out = append(out, x/sum)
			}
		}
	}
	return must(npu.FromValues(npu.F32, out, q.Shape()...))
}

func TestCausalAttentionWithSkipping(t *testing.T) {
	for _, c := range []struct {
		how   kernels.Skipping
		dtype npu.DType
		q, k  []int
	}{
		{kernels.Skipping{}, npu.F32, []int{1, 128, 16}, []int{1, 128, 16}},
		{kernels.Skipping{}, npu.F16, []int{2, 201, 8}, []int{1, 150, 8}},
		{kernels.Skipping{TwoLoops: true}, npu.F32, []int{2, 137, 8}, []int{2, 170, 8}},
		{kernels.Skipping{TwoLoops: true}, npu.F16, []int{1, 20, 8}, []int{1, 20, 8}},
		{kernels.Skipping{Window: 70}, npu.F32, []int{1, 211, 8}, []int{1, 211, 8}},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			g, feed := graphOf(tl.Define("causal", kernels.CausalAttention(c.how)).Apply, c.dtype, c.q, c.k, c.k)
			window, tolerance := math.MaxInt, map[npu.DType]float64{npu.F32: 1e-5, npu.F16: 4e-3}[c.dtype]
			if c.how.Window > 0 {
				window = c.how.Window
			}
			want := windowed(feed["x0"], feed["x1"], feed["x2"], window)
			eachDevice(t, func(t *testing.T, d *devices.Device) {
				if off := ref.Compare(simulate(t, g, d, feed)["y"], want).MaxAbs; !(off < tolerance) {
					t.Errorf("it is off by %g", off)
				}
			})
		})
	}
}

func attentionOn(d *devices.Device, kernel func(*tl.Kernel), heads, tokens, width, bm, bn int) *program.Program {
	g := npu.NewGraph("attention")
	in := func(name string) *npu.Value { return g.Input(name, npu.F16, heads, tokens, width) }
	g.Output("y", tl.Define("attention", kernel).With("BM", bm).With("BN", bn).Apply(in("q"), in("k"), in("v")))
	return must(compiler.Compile(g, d))
}

func TestSkippingNearlyHalvesCausalAttention(t *testing.T) {
	eachDevice(t, func(t *testing.T, d *devices.Device) {
		const heads, tokens, width, block = 32, 4096, 64, 64
		profile := func(kernel func(*tl.Kernel)) *sim.Profile {
			return must(sim.Time(attentionOn(d, kernel, heads, tokens, width, block, block)))
		}
		masked, skipping := profile(kernels.Attention(true)), profile(kernels.CausalAttention(kernels.Skipping{}))
		two := profile(kernels.CausalAttention(kernels.Skipping{TwoLoops: true}))
		const blocks = tokens / block
		if want := int64(heads * blocks * (blocks + 1) / 2 * 2 * block * block * width); skipping.MACs != want || two.MACs != want {
			t.Errorf("they count %d and %d MACs, not %d", skipping.MACs, two.MACs, want)
		}
		ratio, second := float64(skipping.TotalCycles)/float64(masked.TotalCycles), float64(two.TotalCycles)/float64(skipping.TotalCycles)
		if t.Logf("skipping takes %.3f of the masked kernel's cycles, and two loops %.3f of one's", ratio, second); ratio < 0.5 || ratio > 0.53 || second > 1.05 {
			t.Fail()
		}
	})
}

func BenchmarkCausalAttentionOf32kTokens(b *testing.B) {
	for _, name := range []string{"ascend-a2", "ascend-950", "systolic"} {
		for _, block := range []int{32, 64} {
			d, kernel := must(devices.Get(name)), kernels.CausalAttention(kernels.Skipping{})
			p := attentionOn(d, kernel, 32, 32768, 64, block, 64)
			b.Run(fmt.Sprint(name, "/BM=", block, "/compile"), func(b *testing.B) {
				for b.Loop() {
					attentionOn(d, kernel, 32, 32768, 64, block, 64)
				}
			})
			b.Run(fmt.Sprint(name, "/BM=", block, "/time"), func(b *testing.B) {
				for b.Loop() {
					b.ReportMetric(float64(len(must(timing.Time(b.Context(), p)).Timeline.Entries)), "entries")
				}
			})
		}
	}
}

// unevenKernel has random loops whose bounds follow those around them. Written out, it is one program with no loops.
type unevenKernel struct {
	k          *tl.Kernel
	unrolled   bool
	x, w       *tl.Tensor
	i          tl.Range
	wide, thin *tl.Tile
}

const unevenRows, unevenColumns = 23, 16

// counted is a loop's block with its number, which a Span lacks.
type counted struct {
	tl.Range
	number tl.Index
}

func (g *unevenKernel) block(seed uint64, open []counted) {
	r := rand.New(rand.NewPCG(seed, 1))
	index := func() tl.Index {
		l := open[r.IntN(len(open))]
		return []tl.Index{l.Start(), l.End(), l.number.Times(3), tl.Int(unevenColumns).Minus(l.End())}[r.IntN(4)].Plus(r.IntN(9) - 5)
	}
	j := open[len(open)-1]
	for range 1 + r.IntN(3) {
		switch choice := r.IntN(6); {
		case len(open) == 1 || choice < 2 && len(open) < 3:
			start, end := tl.Int(r.IntN(3)), index().Min(unevenColumns)
			if r.IntN(2) == 0 {
				start = index().Minus(6).Max(0)
			}
			if r.IntN(2) == 0 {
				g.thin, g.wide = g.thin.Add(g.wide.Max()), g.k.Zeros(npu.F32, g.i, unevenColumns)
			}
			inner := r.Uint64()
			eachBlock(g.k, g.unrolled, start, end, 1+r.IntN(5), func(j counted) { g.block(inner, append(open, j)) })
		case choice < 4:
			g.wide = g.wide.Add(tl.Dot(g.x.Load(g.i, j.Range), g.w.Load(j.Range, tl.All)))
		case choice == 4:
			g.thin = clamp(g.thin.Add(g.x.LoadOr(2, g.i, j.Shift(index())).Sum()).Sub(index().Min(3)))
		default:
			g.thin = g.thin.Add(g.x.LoadOr(1, g.i, index()))
		}
	}
}

// eachBlock is a kernel's loop, or its iterations written out.
func eachBlock(k *tl.Kernel, unrolled bool, start, end tl.Index, step int, body func(counted)) {
	if !unrolled {
		for j := range k.LoopFrom(start, end, step) {
			body(counted{j, j.Iteration()})
		}
		return
	}
	first, _ := start.Constant()
	last, _ := end.Constant()
	for at := first; at < last; at += step {
		body(counted{tl.Span(at, min(step, last-at)), tl.Int((at - first) / step)})
	}
}

func unevenOp(seed int, unrolled bool) *tl.Op {
	return tl.Define("uneven", func(k *tl.Kernel) {
		g := &unevenKernel{k: k, unrolled: unrolled, x: k.Input("x"), w: k.Input("w")}
		y, step := k.OutputLike("y", g.x), 3+seed%5
		program := func(i counted) {
			g.i = i.Range
			g.wide, g.thin = g.x.Load(g.i, tl.All), k.Full(1, npu.F32, g.i, 1)
			g.block(uint64(seed), []counted{i})
			y.Store(g.wide.Add(g.thin), g.i, tl.All)
		}
		if !unrolled {
			i := k.Program(unevenRows, step)
			program(counted{i, i.Iteration()})
		}
		for at := 0; unrolled && at < unevenRows; at += step {
			program(counted{tl.Span(at, min(step, unevenRows-at)), tl.Int(at / step)})
		}
	})
}

func TestUnevenLoopsEqualTheirIterationsWrittenOut(t *testing.T) {
	shapes := [][]int{{unevenRows, unevenColumns}, {unevenColumns, unevenColumns}}
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g, feed := graphOf(unevenOp(seed, false).Apply, npu.F32, shapes...)
			unrolled, _ := graphOf(unevenOp(seed, true).Apply, npu.F32, shapes...)
			if err := unrolled.Err(); err != nil && strings.Contains(err.Error(), "over 5000 operations") {
				t.Skip(err)
			}
			for name, x := range feed {
				feed[name] = must(ref.RandInt(seed, -3, 4, x.Shape()...).Cast(npu.F32))
			}
			if got, want := run(t, g, feed)["y"], run(t, unrolled, feed)["y"]; ref.Compare(got, want).MaxAbs != 0 {
				t.Fatalf("the traced loops differ:\n%v", must(unevenOp(seed, false).Trace(g.Inputs()...)))
			}
			d := must(devices.Get([]string{"ascend-a2", "ascend-950", "systolic"}[seed%3]))
			simulate(t, g, d, feed)
			p := compile(t, g, d)
			want := timedAsStepped(t, p)
			for _, text := range []string{p.String(), p.Tiles.String()} {
				if got := must(timing.Time(t.Context(), must(compiler.CompileText(text, d)))); got.Total != want.Total {
					t.Errorf("it takes %d cycles, and %d from its text:\n%s", want.Total, got.Total, text)
				}
			}
		})
	}
}

// The vector unit's memory shrinks until the kernel no longer fits, so that ever more buffers overlap.
func TestRandomLoopsInSmallMemories(t *testing.T) {
	overlaid := 0
	for seed := range *seeds {
		g, feed := graphOf(randomOp(seed, false).Apply, npu.F32, []int{19, randomColumns}, []int{randomColumns, randomColumns})
		if seed%2 == 1 {
			g, feed = graphOf(unevenOp(seed, false).Apply, npu.F32, []int{unevenRows, unevenColumns}, []int{unevenColumns, unevenColumns})
		}
		d := must(devices.Get([]string{"systolic", "ascend-a2", "ascend-950"}[seed%3]))
		memory := map[bool]string{true: "ofmap", false: "ub"}[seed%3 == 0]
		for p := compile(t, g, d); ; {
			usage := must(p.Usage())
			peak := usage[slices.IndexFunc(usage, func(u program.Usage) bool { return u.Name == memory })].PeakBytes
			path := map[string]string{"ofmap": "memories.ofmap.size", "ub": "groups.core.groups.vec.memories.ub.size"}[memory]
			err := d.Set(path, fmt.Sprint(peak*2/3, "B"))
			if err != nil {
				t.Fatal(err)
			}
			if p, err = compiler.Compile(g, d); err == nil {
				err = p.CheckFit()
			}
			if err != nil {
				if !strings.Contains(err.Error(), "does not fit") {
					t.Errorf("seed %d: %v", seed, err)
				}
				break
			}
			sameBits(t, must(sim.Run(p, feed)).Outputs["y"], run(t, g, feed)["y"])
			buffers := p.Routines[0].Buffers
			for i, a := range buffers {
				if a.Slots > 1 && slices.ContainsFunc(buffers[:i], func(b program.Buffer) bool { return a.Memory == b.Memory && a.Addr < b.End() && b.Addr < a.End() }) {
					overlaid++
				}
			}
		}
	}
	if overlaid == 0 {
		t.Error("no double buffer shares its addresses, so the test shows little")
	}
}

func timedAsStepped(t *testing.T, p *program.Program) *timing.Result {
	t.Helper()
	timer := must(timing.NewTimer(p.Device))
	fast := must(timer.Program(t.Context(), p))
	timer.Stepped = true
	if slow := must(timer.Program(t.Context(), p)); !reflect.DeepEqual(fast.Calls, slow.Calls) {
		t.Fatalf("skipping gives %d cycles and stepping %d, or their counters differ\n%v", fast.Total, slow.Total, p)
	}
	if call := fast.Calls[0]; call.Cycles < call.Work.Bound {
		t.Errorf("it takes %d cycles, below its bound of %d", call.Cycles, call.Work.Bound)
	}
	return fast
}

func TestLoopsInARowShareBuffers(t *testing.T) {
	const size, depth = 128, 512
	parts := func(n int, inProgram bool) *tl.Op {
		return tl.Define("parts", func(k *tl.Kernel) {
			a, b := k.Input("a"), k.Input("b")
			y, columns := k.Output("y", npu.F32, size*n, b.Dim(1)), tl.Span(0, b.Dim(1))
			if inProgram {
				columns = k.Program(b.Dim(1), size)
			}
			for part := range n {
				rows := tl.Span(size*part, size)
				acc := k.Zeros(npu.F32, size, columns)
				for p := range k.Loop(depth, size) {
					acc = acc.Add(tl.Dot(a.Load(rows, p), b.Load(p, columns)))
				}
				y.Store(acc, rows, columns)
			}
		})
	}
	eachDevice(t, func(t *testing.T, d *devices.Device) {
		cycles := func(n, programs int) float64 {
			g := npu.NewGraph("parts")
			g.Output("y", parts(n, programs > 1).Apply(g.Input("a", npu.F16, size*n, depth), g.Input("b", npu.F16, depth, size*programs)))
			p := compile(t, g, d)
			if err := p.CheckFit(); err != nil {
				t.Fatal(err)
			}
			return float64(timedAsStepped(t, p).Calls[0].Cycles)
		}
		for _, programs := range []int{1, 50} {
			const n = 20
			one, many := cycles(1, programs), cycles(n, programs)
			if t.Logf("%d programs: %d loops take %.1f times as long as one", programs, n, many/one); many > 1.25*n*one {
				t.Fail()
			}
		}
		g, feed := graphOf(parts(3, true).Apply, npu.F16, []int{3 * size, depth}, []int{depth, size + 1})
		simulate(t, g, d, feed)
	})
}

func TestUnevenGridsAreReordered(t *testing.T) {
	// Program (a, b, c) sums as many products as the index of the axis that steers says.
	graph := func(steering, width int, atomic bool) (*npu.Graph, npu.Feed) {
		sizes := []int{2, 2, 2}
		sizes[steering] = 16
		return graphOf(tl.Define("sums", func(k *tl.Kernel) {
			x := k.Input("x")
			y := k.ZeroedOutput("y", npu.F32, sizes[0], sizes[1]*16, sizes[2]*16-3)
			axes := []tl.Range{k.Program(y.Dim(0), 1), k.Program(y.Dim(1), 16), k.Program(y.Dim(2), 16)}
			acc := k.Zeros(npu.F32, axes[1], axes[2])
			for p := range k.Loop(axes[steering].Iteration().Times(width/16), 16) {
				acc = acc.Add(tl.Dot(x.Load(axes[1], p), x.Load(axes[2], p).T()))
			}
			store := map[bool]func(any, ...any) *tl.Instruction{false: y.Store, true: y.AtomicAdd}[atomic]
			store(acc.Add(k.Arange(axes[2])).Add(axes[0].Iteration()), axes[0], axes[1], axes[2])
		}).Apply, npu.F16, []int{256, width})
	}
	d := must(devices.Get("ascend-950"))
	cycles := func(g *npu.Graph, opts ...compiler.Option) int64 {
		return must(sim.Time(must(compiler.Compile(g, d, opts...)))).TotalCycles
	}
	for steering := range 3 {
		g, feed := graph(steering, 64, false)
		simulate(t, g, d, feed)
		g, _ = graph(steering, 8192, false)
		if with, without := cycles(g), cycles(g, compiler.Without("balance-cores")); with > without || steering == 2 && with > without*9/10 {
			t.Errorf("axis %d: it takes %d cycles, and %d as written", steering, with, without)
		}
	}
	if g, _ := graph(2, 8192, true); cycles(g) != cycles(g, compiler.Without("balance-cores")) {
		t.Error("programs with atomic stores were reordered")
	}
}
