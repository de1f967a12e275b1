package sim_test

import (
	"slices"
	"strings"
	"testing"

	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/sim"
	"npulab/test/synth"
)

func TestReasonsAgreeWithTheProfile(t *testing.T) {
	for seed := range 12 {
		p, _ := synth.Program(t, seed)
		profile, r := must(sim.Time(p)), must(sim.Why(p))
		critical, lineBusy := int64(0), int64(0)
		for _, s := range r.CriticalPath {
			critical += s.Cycles
		}
		for _, l := range r.Lines {
			lineBusy += l.Busy
		}
		for _, u := range profile.Units {
			busy, stalled := u.BusyCycles, u.StallCycles
			for _, s := range r.Units {
				switch {
				case s.Unit != u.Name || s.Cause == "idle":
				case s.Token != "":
					stalled -= s.Cycles
				default:
					busy -= s.Cycles
				}
			}
			if lineBusy -= u.BusyCycles; busy != 0 || stalled != 0 {
				t.Errorf("seed %d: %s is off by %d busy and %d stalled cycles", seed, u.Name, busy, stalled)
			}
		}
		if critical != profile.TotalCycles || lineBusy != 0 {
			t.Errorf("seed %d: the path has %d cycles of %d, and the lines are off by %d", seed, critical, profile.TotalCycles, lineBusy)
		}
	}
}

// Making one part of a device slow must bring that part to the top.
func TestReasonsFindWhatIsSlow(t *testing.T) {
	p, _, productLine, expLine := exponentOfProduct("systolic")
	for _, c := range []struct{ old, slow, cause, on, line, shown string }{
		{"transcendental: 4", "transcendental: 4000", "work", "", expLine, "waiting for vector to set"},
		{"bandwidth: 192B/cycle", "bandwidth: 1B/cycle", "bandwidth", "dram", productLine, "behind other units' traffic to dram"},
		{"latency: 100", "latency: 100000", "latency", "", productLine, "in the latency of"},
	} {
		d := must(devices.Parse("slow", []byte(strings.Replace(p.Device.String(), c.old, c.slow, 1))))
		r := must(sim.Why(must(compiler.Compile(p.Model, d))))
		if top := r.CriticalPath[0]; top.Cause != c.cause || top.On != c.on || r.Lines[0].Line != c.line || !strings.Contains(r.String(), c.shown) {
			t.Errorf("with %s:\n%v", c.slow, r)
		}
		if !slices.IsSortedFunc(r.Lines, func(a, b sim.LineCycles) int { return int(b.Critical - a.Critical) }) {
			t.Errorf("with %s the lines are out of order", c.slow)
		}
	}
}
