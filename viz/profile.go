package viz

import (
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/plot/vg"

	"npulab/internal/readable"
	"npulab/sim"
)

// maxUnits keeps a plot, which has a lane or a ceiling for each, to a size that can be shown.
const maxUnits = 256

// checkProfile refuses what no simulation gives, since a profile may come from a file or a cell.
func checkProfile(p *sim.Profile) error {
	if p == nil {
		return errors.New("the profile is nil; sim.Run and sim.Time make one")
	}
	if len(p.Units) > maxUnits {
		return fmt.Errorf("the profile has %d units, and the limit is %d", len(p.Units), maxUnits)
	}
	// The bounds are far outside any device's, and keep products of rates finite.
	isRate := func(v float64) bool { return v >= 1e-18 && v <= 1e18 }
	switch {
	case !isRate(p.ClockMHz):
		return inconsistent("clock_mhz is %v", p.ClockMHz)
	case p.DRAMBytesPerCycle != 0 && !isRate(p.DRAMBytesPerCycle):
		return inconsistent("dram_bytes_per_cycle is %v", p.DRAMBytesPerCycle)
	case p.GlobalBytesPerCycle != 0 && !isRate(p.GlobalBytesPerCycle):
		return inconsistent("global_bytes_per_cycle is %v", p.GlobalBytesPerCycle)
	}
	for _, u := range p.Units {
		if u.PeakMACsPerCycle != 0 && !isRate(u.PeakMACsPerCycle) {
			return inconsistent("unit %q has a peak of %v MACs a cycle", u.Name, u.PeakMACsPerCycle)
		}
	}
	for _, level := range p.Levels {
		if !isRate(level.BytesPerCycle) {
			return inconsistent("memory %q delivers %v bytes a cycle", level.Name, level.BytesPerCycle)
		}
	}
	var cycles int64
	for _, op := range p.Ops {
		if op.Cycles < 0 || op.Cycles > math.MaxInt64-cycles || op.MACs < 0 || op.Bytes < 0 || op.MACs > 0 && op.Cycles == 0 {
			return inconsistent("operator %q has %d cycles, %d MACs and %d bytes", op.Name, op.Cycles, op.MACs, op.Bytes)
		}
		cycles += op.Cycles
	}
	if cycles != p.TotalCycles {
		return inconsistent("its operators take %d cycles, but total_cycles is %d", cycles, p.TotalCycles)
	}
	for _, turn := range p.Turns() {
		if turn.Op < 0 || turn.Op >= len(p.Ops) || turn.Cycles < 0 || turn.Cycles > cycles {
			return inconsistent("its schedule gives %d cycles to operator %d", turn.Cycles, turn.Op)
		}
		cycles -= turn.Cycles
	}
	return nil
}

func inconsistent(format string, args ...any) error {
	return fmt.Errorf("the profile is inconsistent: %w; simulate the model again", fmt.Errorf(format, args...))
}

func title(kind string, p *sim.Profile) string {
	return fmt.Sprintf("Simulated %s of %s on %s%s", kind, readable.Name(p.Model, 40), readable.Name(p.Hardware(), 30), readable.In(p.ComputeType))
}

// globalBandwidth bounds all traffic to global memory, in bytes a second. It is 0 if nothing does.
func globalBandwidth(p *sim.Profile) float64 {
	return max(p.GlobalBytesPerCycle, p.DRAMBytesPerCycle) * hertz(p)
}

func hertz(p *sim.Profile) float64 { return p.ClockMHz * 1e6 }

func seconds(p *sim.Profile) float64 { return float64(p.TotalCycles) / hertz(p) }

// duration has no prefix above a second: nobody reads kiloseconds.
func duration(p *sim.Profile) string {
	if seconds(p) >= 1 {
		return readable.Number(seconds(p)) + " s"
	}
	return readable.SI(seconds(p), "s")
}

// longestName is the width of a name that has no room of its own to fill.
const longestName vg.Length = 115

// operator is what a plot needs in order to name Ops[index].
type operator struct {
	name, kind string
	index      int
}

// label is the operator's name if that fits. Exporters make names of hundreds of characters that
// are alike once cut, so the others go by their type and their number in the profile's table.
func (o operator) label(width vg.Length) string {
	if name := readable.Line(o.name); name != "" && labelText.width(name) <= width {
		return name
	}
	return fmt.Sprintf("%s #%d", labelText.fit(o.kind, 55), o.index)
}

// caveat ends a subtitle.
func caveat(p *sim.Profile) string {
	if p.Fits {
		return ""
	}
	return "; the model does not fit, and is timed as if it did"
}
