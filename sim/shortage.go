package sim

import (
	"fmt"
	"slices"

	"npulab/internal/readable"
	"npulab/npu/devices"
	"npulab/npu/program"
)

// String says what runs out, and where.
func (s Shortage) String() string {
	text := fmt.Sprintf("it needs %.7g %s, of %.7g", s.Needed, s.Name, s.Available)
	if s.Kind == "memory" {
		text = fmt.Sprintf("it needs %v of %s, which has %v", devices.Size(s.Needed), s.Name, devices.Size(s.Available))
	}
	if s.Op != "" {
		text += " (runs out at " + readable.Name(s.Op, nameLength) + ")"
	}
	return text
}

func (s *summary) shortages(p *Profile) (all []Shortage) {
	for _, u := range p.Memories {
		if u.PeakBytes > u.CapacityBytes {
			all = append(all, Shortage{"memory", u.Name, float64(u.PeakBytes), float64(u.CapacityBytes), s.firstToOverflow(u)})
		}
	}
	if p.Area.CheckFit() == nil {
		return all
	}
	limits := p.Area.Limits.Amounts()
	for i, used := range p.Area.Used.Amounts() {
		if used > limits[i] {
			all = append(all, Shortage{"resource", devices.ResourceNames()[i], used, limits[i], s.firstToExhaust(p.Area, i)})
		}
	}
	return all
}

func (s *summary) firstToOverflow(u program.Usage) (op string) {
	demands, cacheBytes := s.demands()
	for i, call := range s.program.Calls {
		needed := int64(s.needs[call.Callee].ends[u.Name])
		if u.Name == s.machine.GlobalMemory {
			needed = demands[i].weights + demands[i].activations + cacheBytes
		}
		if op = call.Sources[0].Name; needed > u.CapacityBytes {
			break
		}
	}
	return op // the last, if only the gaps between tensors make the difference
}

// firstToExhaust builds the design a part at a time, as the operators come to need them.
func (s *summary) firstToExhaust(area *devices.Area, resource int) string {
	left, unbuilt := area.Limits.Amounts()[resource], slices.Clone(area.Parts)
	for _, call := range s.program.Calls {
		unbuilt = slices.DeleteFunc(unbuilt, func(part devices.AreaPart) bool {
			needed := part.Kind == "control" || s.needs[call.Callee].uses(part)
			if needed {
				left -= part.Used.Amounts()[resource]
			}
			return needed
		})
		if left < 0 {
			return call.Sources[0].Name
		}
	}
	return ""
}
