package fabric

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"npulab/npu"
	"npulab/npu/devices"
)

// level has links of so many bytes a cycle.
func level(topology devices.Topology, count, dimensions int, rate float64, latency int) devices.Link {
	return devices.Link{Topology: topology, Count: count, Dimensions: dimensions, Rate: devices.Rate{Bytes: rate}, Latency: latency, PJPerByte: 1}
}

// network has a cycle of a nanosecond.
func network(chips int, links ...devices.Link) *Network {
	return New(&devices.Device{ClockMHz: 1000, Chips: chips, Links: links})
}

func among(span, count, stride int) npu.Attrs {
	return npu.Attrs{"first": 0, "span": span, "count": count, "stride": stride, "axis": 0, "split": 0}
}

// How to Scale Your Model (sharding.md) gathers bf16[2048, 8192] over four TPU v5e chips in a line, and measures 680 us.
func TestAllGatherIsNearItsMeasuredTime(t *testing.T) {
	c := network(4, level(devices.Ring, 16, 1, 45, 1000)).Cost("AllGather", among(4, 4, 1), 2*2048*8192/4)
	if us := (c.Transfer + c.Latency) / 1e3; math.Abs(us/680-1) > 0.2 {
		t.Errorf("it takes %g us", us)
	}
}

func TestCostsAreTheTextbookOnes(t *testing.T) {
	for _, c := range []struct {
		op           string
		link         devices.Link
		chips        int
		pieces, hops float64 // on the busiest link, and on the longest way
	}{
		{"AllGather", level(devices.FullMesh, 8, 1, 1, 1), 8, 1, 1},
		{"AllGather", level(devices.Switched, 8, 1, 1, 1), 8, 7, 1},
		{"AllGather", level(devices.Line, 8, 1, 1, 1), 8, 7, 7},
		{"AllGather", level(devices.Ring, 8, 1, 1, 1), 8, 3.5, 4},
		{"AllGather", level(devices.Ring, 16, 1, 1, 1), 8, 7, 7},
		{"AllGather", level(devices.Ring, 4, 2, 1, 1), 16, 15. / 4, 4},
		{"AllReduce", level(devices.Ring, 8, 1, 1, 1), 8, 2 * 3.5 / 8, 8},
		{"AllToAll", level(devices.Ring, 8, 1, 1, 1), 8, 1, 4},
		{"AllToAll", level(devices.Line, 8, 1, 1, 1), 8, 2, 7},
	} {
		if got := network(c.chips, c.link).Cost(c.op, among(c.chips, c.chips, 1), 1); got.Transfer != c.pieces || got.Latency != c.hops {
			t.Errorf("%s on %d of %+v: %+v", c.op, c.chips, c.link, got)
		}
	}
	// Between servers, each piece crosses the switch once for each other server.
	if got := network(32, level(devices.FullMesh, 8, 1, 100, 1), level(devices.Switched, 4, 1, 1, 10)).Cost("AllGather", among(32, 32, 1), 1); got.Transfer != 3 || got.Latency != 11 || got.Bytes != 31 {
		t.Errorf("on four servers: %+v", got)
	}
}

// inward returns the bytes a cycle of all the links into a chip, from the topologies' definitions.
func inward(n *Network) (rate float64) {
	for _, a := range n.axes {
		links := map[devices.Topology]int{devices.FullMesh: a.size - 1, devices.Switched: 1, devices.Line: 2, devices.Ring: 2}[a.Topology]
		rate += float64(min(links, a.size-1)) * a.Rate.Bytes
	}
	return rate
}

func TestNoCollectiveBeatsItsLinks(t *testing.T) {
	r, topologies := rand.New(rand.NewPCG(1, 2)), []devices.Topology{devices.FullMesh, devices.Switched, devices.Line, devices.Ring}
	for range 300 {
		d := &devices.Device{ClockMHz: 1000}
		for range 1 + r.IntN(2) {
			d.Links = append(d.Links, level(topologies[r.IntN(4)], 2+r.IntN(4), 1+r.IntN(2), float64(1+r.IntN(9)), 5))
		}
		d.Chips = 2 + r.IntN(min(d.MostChips(), 40)-1)
		count := 2 + r.IntN(d.Chips-1)
		stride := 1 + r.IntN(d.Chips/count)
		n, others := New(d), float64(count-1)
		for op, received := range map[string]float64{"AllGather": others, "AllToAll": others / float64(count), "AllReduce": 2 * others / float64(count)} {
			if c := n.Cost(op, among(count*stride, count, stride), 1); c.Transfer < received/inward(n)-1e-9 || c.Latency < 5 || c.Bytes < received-1e-9 {
				t.Fatalf("%s among %d, %d apart, on %d chips with %+v: %+v", op, count, stride, d.Chips, d.Links, c)
			}
		}
	}
}

// exchange runs a collective on the first chips of four, in groups of two that are two apart. Chip i has [i, 10+i].
func exchange(t *testing.T, op string, chips int) (results [4][]float64, errs [4]error) {
	e := NewExchange(chips)
	var running sync.WaitGroup
	for chip := range chips {
		running.Go(func() {
			ctx, leave := e.Join(t.Context(), chip)
			defer leave()
			x, _ := npu.FromValues(npu.F32, []float64{float64(chip), float64(10 + chip)}, 2)
			out, _ := npu.Zeros(npu.F32, map[string]int{"AllGather": 4, "AllToAll": 2, "AllReduce": 2}[op])
			errs[chip] = npu.LookupOp(op).Evaluate(ctx, "a", out, []*npu.Tensor{x}, among(4, 2, 2))
			results[chip] = out.Float64s()
		})
	}
	running.Wait()
	return results, errs
}

func TestCollectivesMoveTheirBytes(t *testing.T) {
	for op, want := range map[string][4][]float64{
		"AllGather": {{0, 10, 2, 12}, {1, 11, 3, 13}, {0, 10, 2, 12}, {1, 11, 3, 13}},
		"AllToAll":  {{0, 2}, {1, 3}, {10, 12}, {11, 13}},
		"AllReduce": {{2, 22}, {4, 24}, {2, 22}, {4, 24}},
	} {
		if got, errs := exchange(t, op, 4); errors.Join(errs[:]...) != nil || !slices.EqualFunc(got[:], want[:], slices.Equal) {
			t.Errorf("%s gives %v, with %v", op, got, errs)
		}
	}
	if _, errs := exchange(t, "AllGather", 3); errs[0] != nil || !errors.Is(errs[1], ErrAbandoned) {
		t.Errorf("without the last chip, the errors are %v", errs)
	}
}
