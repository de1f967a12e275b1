package pccx_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/isa/pccx"
	"npulab/npu/ref"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func nibbles(seed, k, n int) *npu.Tensor {
	values := ref.Randn(seed, k, n).Float64s()
	for i, v := range values {
		values[i] = max(-8, min(7, math.Round(3*v)))
	}
	return must(npu.FromValues(npu.I4, values, k, n))
}

func bf16(t *npu.Tensor) *npu.Tensor { return must(t.Cast(npu.BF16)) }

func newDriver(board string) *pccx.Driver {
	d := must(pccx.NewDriver(must(devices.Get(board))))
	d.Write("x", bf16(ref.Randn(1, 128)))
	d.Write("w", nibbles(2, 128, 64))
	d.Write("f", ref.Randn(3, 64))
	return d
}

// The sum lands in the word before the exponentials, so SCALE's results start 7 elements in.
const softmax = `
.array y bf16 71
MEMSET bank=0 index=0 a=1 b=1 c=128
MEMSET bank=0 index=1 a=1 b=1 c=71
MEMSET bank=1 index=0 a=1 b=64 c=128
.dma x
MEMCPY from=1 to=0 dest=0 shape=0
.weights w =0.0625
GEMV dest=16 src=0 w_scale findemax size=0
CVO EXP src=16 dst=33 length=64 sub_emax
CVO REDUCE_SUM src=33 dst=32 length=64
CVO SCALE src=32 dst=48 length=72 recip_scale
.dma y
MEMCPY from=0 to=1 src=48 shape=1
`

func TestSoftmaxByHand(t *testing.T) {
	g := npu.NewGraph("softmax")
	scores := npu.MatMul(npu.Cast(g.Const("x", bf16(ref.Randn(1, 128))), npu.F32), npu.Cast(g.Const("w", nibbles(2, 128, 64)), npu.F32))
	want := must(ref.Eval(npu.Softmax(npu.Mul(scores, g.Scalar(npu.F32, 0.0625)), 0)))
	for _, board := range []string{"pccx-v002", "pccx-v001"} {
		d := newDriver(board)
		d.Queue(softmax)
		result := must(d.Sync())
		got := must(npu.FromFloat32s(must(d.Read("y")).Float32s()[7:], 64))
		if c := ref.Compare(got, want); c.SQNR < 32 || result.Instructions != 9 || result.BusyCycles["sfu"] != 3*21+64+64+72 {
			t.Errorf("%s:\n%v\n%v", board, c, result)
		}
	}
}

func TestDriverCallsGiveTheGoldenWords(t *testing.T) {
	d := newDriver("pccx-v002")
	d.Memset(1, 63, 1, 16384, 2048)
	d.Memcpy(pccx.HostToL2, 100, 0, 3, 0)
	d.Memcpy(pccx.L2ToHost, 0, 896, 3, 0)
	d.GEMM(512, 300, pccx.WScale, 1, 3, 4)
	d.GEMV(768, 400, pccx.Accm, 2, 9, 4)
	d.GEMV(256, 0, pccx.FindEMax, 0, 1, 0)
	d.CVO(pccx.Exp, 256, 512, 2048, pccx.SubEMax|pccx.Async)
	d.CVO(pccx.Scale, 512, 1024, 257, pccx.RecipScale)
	for _, word := range strings.Fields("37F0001400008000 2800C80000000006 2400000380000006 10100004B0804320 0018000641008920 0008000002000100 4000800080020021 4601000100004050") {
		if !strings.Contains(d.String(), word) {
			t.Errorf("%s is not in\n%v", word, d)
		}
	}
	d.GEMV(0, 0, pccx.Async, 0, 0, 0)
	if _, err := d.Sync(); err == nil || !strings.Contains(err.Error(), "step 9") {
		t.Errorf("a GEMV took the async flag: %v", err)
	}
}

// timeProduct times one instruction, with its activations already in the L2.
func timeProduct(m, n, k, lanes int) int64 {
	d := newDriver("pccx-v002")
	d.Write("x", must(npu.Zeros(npu.BF16, m, k)))
	d.Write("w", must(npu.Zeros(npu.I4, k, n)))
	d.Memset(0, 0, 1, m, k)
	d.Memset(1, 0, m, n, k)
	d.Queue(".dma x")
	d.Memcpy(pccx.HostToL2, 0, 0, 0, 0)
	must(d.Sync())
	d.Queue(".weights w")
	if m == 1 {
		d.GEMV(50000, 0, 0, 0, 0, lanes)
	} else {
		d.GEMM(50000, 0, 0, 0, 0, lanes)
	}
	return must(d.Sync()).Cycles - 400 // the launch
}

func TestCyclesFollowThePortsAndTheEngines(t *testing.T) {
	for _, c := range []struct {
		what           string
		m, n, k, lanes int
		bound          float64
	}{
		{"two ports at 20 B a cycle", 1, 1024, 1024, 0, 1024 * 1024 / 2 / 20},
		{"one core of 32 MACs", 1, 1024, 1024, 4, 1024 * 1024 / 32},
		{"two ports, for few rows", 4, 2048, 2048, 0, 2048 * 2048 / 2 / 20},
		{"32 + rows cycles a tile", 96, 1024, 1024, 0, 32 * 16 * (32 + 96)},
	} {
		if got := float64(timeProduct(c.m, c.n, c.k, c.lanes)); got < c.bound || got > 1.08*c.bound {
			t.Errorf("%+v takes %v cycles", c, got)
		}
	}
}

func TestAsyncOverlapsAndInterlocksWait(t *testing.T) {
	cycles := func(second string) int64 {
		d := newDriver("pccx-v002")
		d.Write("long", must(npu.Zeros(npu.BF16, 8192)))
		d.Queue("MEMSET a=1 b=1 c=8192\n.dma long\nMEMCPY from=1 dest=0")
		must(d.Sync())
		d.Queue(".dma long\n" + second)
		return must(d.Sync()).Cycles
	}
	apart := cycles("MEMCPY from=1 dest=2000 async\nCVO EXP src=0 dst=4000 length=2048")
	for _, serial := range []string{
		"MEMCPY from=1 dest=2000\nCVO EXP src=0 dst=4000 length=2048",
		"MEMCPY from=1 dest=0 async\nCVO EXP src=0 dst=4000 length=2048",
		"CVO EXP src=0 dst=4000 length=2048 async\nMEMCPY from=1 dest=0",
	} {
		if got := cycles(serial); got < apart+8192*2/10 {
			t.Errorf("%q takes %d cycles, and independent work %d", serial, got, apart)
		}
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	for _, c := range [][3]string{
		{".dma x", ".dma z", `:6: ` + "`.dma z`" + `: there is no array "z"`},
		{".dma x", ".dma x[0:200]", "reaches outside [128]"},
		{".dma x", ".dma x[0:64]", "16 words of 8 BF16 values, but its descriptor is 8 words"},
		{".dma x", ".dma f", "holds f32; cast the array first"},
		{".dma x", "", "put a .dma line before it"},
		{".dma y", ".dma y\n.dma y", "no instruction took"},
		{"dest=0", "dest=114687", "the L2 ends at word 114687"},
		{"from=1 to=0", "from=1 to=1", "from the host to the host"},
		{"w =0.0625", "w", "no scales"},
		{"w =0.0625", "x", "weights must be i4"},
		{"w =0.0625", "w x", "one for each of the 64 columns"},
		{"b=64 c=128", "b=128 c=64", "must be K by N"},
		{"a=1 b=64", "a=2 b=64", "a GEMV takes one row"},
		{"size=0", "size=5", "MEMSET bank=1 index=5"},
		{"size=0", "size=0 accm", "word 16 of the L2, which nothing has written"},
		{"size=0", "size=0 lanes=16", "mask of the 4 cores"},
		{"length=72", "length=2049", "at most 2048 elements"},
		{"length=72", "length=1", "nothing to work on"},
		{".dma y", ".host 0", "pccx.Run"},
		{"bf16 71", "bf16 71 at 0x100000000", "past the 4 GiB"},
	} {
		d := newDriver("pccx-v002")
		d.Queue(strings.Replace(softmax, c[0], c[1], 1))
		if _, err := d.Sync(); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q: got %v, want %q", c[1], err, c[2])
		}
	}
	if _, err := pccx.NewDriver(must(devices.Get("systolic"))); err == nil || !strings.Contains(err.Error(), "use pccx-v002") {
		t.Errorf("systolic: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	d := newDriver("pccx-v002")
	d.Queue(softmax)
	if _, err := d.Sync(pccx.WithContext(ctx)); !errors.Is(err, context.Canceled) {
		t.Errorf("after cancelling: %v", err)
	}
}

func FuzzListing(f *testing.F) {
	f.Add(softmax)
	f.Add(".array v bf16 [2:-1, 4:8+1*g0]+9 if 0<=g0-1<3 else 0 at 0\nMEMSET a=2 b=1 c=8\n.dma v[0:2,0:4] pitch=8\nMEMCPY from=1\nMEMCPY dest=7\n0x4000800080020021")
	small := must(devices.Get("pccx-v002"))
	small.Memories["ddr"].Size, small.Memories["l2"].Size = 1<<16, 1<<12
	f.Fuzz(func(t *testing.T, text string) {
		l, err := pccx.Assemble("fuzz", text)
		if err != nil {
			return
		}
		if again, err := pccx.Assemble("again", l.String()); err != nil || again.String() != l.String() {
			t.Fatalf("%v\n%v\n%v", err, l, again)
		}
		d := must(pccx.NewDriver(small))
		d.Write("x", bf16(ref.Randn(1, 128)))
		d.Write("w", nibbles(2, 128, 64))
		d.Queue(text)
		if _, err := d.Sync(); err != nil && strings.Contains(err.Error(), "internal error") {
			t.Fatal(err)
		}
	})
}
