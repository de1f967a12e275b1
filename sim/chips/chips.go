// Package chips compiles, times and runs a step of a language model that package parallel has divided among chips.
// Most users want package llm, with its option Chips.
package chips

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/internal/simd"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/machine"
	"npulab/npu/parallel"
	"npulab/npu/program"
	"npulab/sim"
)

// System is some chips of one kind. The steps that it compiles share their weights. Goroutines may share it.
type System struct {
	device  *devices.Device
	builder parallel.Builder
	options []compiler.Option
}

// New returns the system of a device's Chips. If it only times, it reads no weights, and compiles one chip of each set that work alike.
func New(device *devices.Device, onlyTimes bool, opts ...compiler.Option) (*System, error) {
	m, err := machine.New(device)
	if err != nil {
		return nil, err
	}
	return &System{device: device, builder: parallel.Builder{ShapesOnly: onlyTimes, Carried: held(m)}, options: opts}, nil
}

// Step is a step that has been compiled for each chip.
type Step struct {
	Split parallel.Split
	// Chips are in the order of their numbers.
	Chips []*Chip
	// Profile follows the slowest chip of each stage; see [sim.Chain].
	Profile *sim.Profile
}

// Chip is one chip's program.
type Chip struct {
	*parallel.Chip
	Program *program.Program
	Session *sim.Session
	// StandsFor is how many chips work as this one does, and were not compiled, itself included.
	StandsFor int
}

// Compile makes and times the programs of a plan.
func (s *System) Compile(ctx context.Context, plan *parallel.Plan) (*Step, error) {
	if plan.Chips() != max(s.device.Chips, 1) {
		return nil, fmt.Errorf("%v is %d chips, but the device has %d", plan.Split, plan.Chips(), s.device.Chips)
	}
	places := lists.Map(lists.Range(0, plan.Width()), func(place int) parallel.Alike { return parallel.Alike{Place: place, Count: 1} })
	if s.builder.ShapesOnly {
		places = plan.Places()
	}
	step := &Step{Split: plan.Split}
	for _, alike := range places {
		built, err := s.builder.Build(ctx, plan, alike.Place)
		if err != nil {
			return nil, err
		}
		for _, chip := range built {
			step.Chips = append(step.Chips, &Chip{Chip: chip, StandsFor: alike.Count})
		}
	}
	slices.SortFunc(step.Chips, func(a, b *Chip) int { return a.Number - b.Number })
	if err := each(ctx, step.Chips, func(chip *Chip) error { return s.compile(ctx, chip) }); err != nil {
		return nil, err
	}
	var stages []*sim.Profile
	for stage := range slices.Chunk(step.Chips, len(places)) {
		stages = append(stages, slowest(stage))
	}
	step.Profile = sim.Chain(stages, plan.Width())
	return step, nil
}

func each[T any](ctx context.Context, items []T, do func(T) error) error {
	const nanosecondsToCompile = 1e7
	errs := make([]error, len(items))
	simd.Each(ctx, len(items), nanosecondsToCompile, func(i int) { errs[i] = do(items[i]) })
	return cmp.Or(append(errs, ctx.Err())...)
}

func (s *System) compile(ctx context.Context, chip *Chip) (err error) {
	if chip.Program, err = compiler.Compile(chip.Graph, s.device, append([]compiler.Option{compiler.WithContext(ctx)}, s.options...)...); err == nil {
		chip.Session, err = sim.NewSession(chip.Program, sim.WithContext(ctx), sim.JustCompiled())
	}
	return err
}

// slowest returns the profile of the chip for which a stage's others wait, with the most that any needs of each memory.
func slowest(stage []*Chip) *sim.Profile {
	profiles := lists.Map(stage, func(chip *Chip) *sim.Profile { return chip.Session.Profile() })
	p := *slices.MaxFunc(profiles, func(a, b *sim.Profile) int { return cmp.Compare(a.TotalCycles, b.TotalCycles) })
	p.Memories = slices.Clone(p.Memories)
	for _, other := range profiles {
		for i, m := range other.Memories {
			p.Memories[i].PeakBytes = max(p.Memories[i].PeakBytes, m.PeakBytes)
		}
		if p.Fits {
			p.Fits, p.Shortages = other.Fits, other.Shortages
		}
	}
	return &p
}
