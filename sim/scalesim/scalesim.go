// Package scalesim reads SCALE-Sim's config and topology files, and writes its reports.
//
// The config becomes a device, and each layer a program that follows SCALE-Sim's order
// of folds. The figures are those of the engine running that program. docs/scalesim.md
// says which of them equal SCALE-Sim's.
package scalesim

import (
	"context"
	"errors"
	"fmt"

	"npulab/internal/lists"
	"npulab/internal/progress"
)

// Option changes how [Run] works.
type Option func(*settings)

type settings struct{ ctx context.Context }

// WithContext stops the run when ctx ends.
func WithContext(ctx context.Context) Option { return func(s *settings) { s.ctx = ctx } }

// Run simulates each layer alone, from a cold start.
func Run(c *Config, layers []Layer, opts ...Option) (*Report, error) {
	s := settings{ctx: context.Background()}
	lists.Configure(&s, opts)
	if err := c.validate(); err != nil {
		return nil, err
	}
	if len(layers) == 0 {
		return nil, errors.New("there are no layers")
	}
	task := progress.Start(s.ctx, "simulate layers", len(layers))
	defer task.Done()
	report, seen := &Report{Config: *c}, map[Layer]Row{}
	for _, l := range layers {
		if !c.Sparse {
			l.Sparsity, l.badSparsity = 0, ""
		} else if l.badSparsity != "" {
			return nil, fmt.Errorf("layer %q of the topology, %s", l.Name, l.badSparsity)
		}
		sizes := l
		sizes.Name = ""
		row, ok := seen[sizes]
		if !ok {
			var err error
			if row, err = simulate(s.ctx, c, l); err != nil {
				return nil, fmt.Errorf("layer %q: %w", l.Name, err)
			}
			seen[sizes] = row
		}
		row.Name = l.Name
		report.Rows = append(report.Rows, row)
		task.Add(1)
	}
	return report, nil
}
