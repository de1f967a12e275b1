package chips

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"npulab/npu"
	"npulab/npu/fabric"
	"npulab/npu/parallel"
)

// A Backend runs one chip's program or graph. It must pass on the context, through which the chip reaches the others.
type Backend func(ctx context.Context, chip *Chip, feed npu.Feed) (npu.Feed, error)

// Run gives each chip its part of the step's inputs, runs the stages in turn, and puts the outputs together.
func (s *Step) Run(ctx context.Context, feed npu.Feed, run Backend) (npu.Feed, error) {
	width := s.Split.Width()
	if len(s.Chips) != s.Split.Chips() {
		return nil, errors.New("the step was compiled only to be timed")
	}
	// What a chip gives goes to the chips of later stages that have its place.
	given := make([]npu.Feed, width)
	parts, values := map[string][]parallel.Part{}, map[string][]*npu.Tensor{}
	for stage := range slices.Chunk(s.Chips, width) {
		outputs, err := runStage(ctx, stage, feed, given, run)
		if err != nil {
			return nil, err
		}
		for place, chip := range stage {
			for name, part := range chip.Outputs {
				parts[name], values[name] = append(parts[name], part), append(values[name], outputs[place][name])
			}
			maps.Copy(outputs[place], given[place])
			given[place] = outputs[place]
		}
	}
	joined := npu.Feed{}
	for name := range parts {
		var err error
		if joined[name], err = parallel.Join(parts[name], values[name]); err != nil {
			return nil, fmt.Errorf("the output %q: %w", name, err)
		}
	}
	return joined, nil
}

func runStage(ctx context.Context, stage []*Chip, feed npu.Feed, given []npu.Feed, run Backend) ([]npu.Feed, error) {
	exchange, outputs := fabric.NewExchange(len(stage)), make([]npu.Feed, len(stage))
	errs, panics := make([]error, len(stage)), make([]any, len(stage))
	var running sync.WaitGroup
	for place, chip := range stage {
		running.Go(func() {
			ctx, leave := exchange.Join(ctx, chip.Number)
			defer leave()
			defer func() { panics[place] = recover() }() // as of a user's kernel, for the caller to see
			inputs, err := chip.inputs(feed, given[place])
			if err == nil {
				outputs[place], err = run(ctx, chip, inputs)
			}
			if err != nil {
				errs[place] = fmt.Errorf("chip %d: %w", chip.Number, err)
			}
		})
	}
	running.Wait()
	if i := slices.IndexFunc(panics, func(p any) bool { return p != nil }); i >= 0 {
		panic(panics[i])
	}
	return outputs, firstCause(errs)
}

// firstCause prefers the error of a chip that failed by itself to those of the chips that it left waiting.
func firstCause(errs []error) (first error) {
	for _, err := range errs {
		if first == nil || err != nil && errors.Is(first, fabric.ErrAbandoned) {
			first = err
		}
	}
	return first
}

func (c *Chip) inputs(feed, sent npu.Feed) (_ npu.Feed, err error) {
	inputs := npu.Feed{}
	for _, in := range c.Graph.Inputs() {
		name := in.Name()
		if part, ok := c.Inputs[name]; !ok {
			inputs[name] = sent[name]
		} else if inputs[name], err = part.Of(feed[name]); err != nil {
			return nil, fmt.Errorf("the input %q: %w", name, err)
		}
	}
	return inputs, nil
}
