package commands

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/sim/sweep"
	"npulab/viz"
)

// What a sweep leaves in its folder.
const (
	resultsName = "results.csv"
	paretoName  = "pareto.png"
)

// Sweep is "npusim sweep".
type Sweep struct {
	Model
	Edits
	Boards    []string
	Schemes   []string // in place of Quant
	Data      string
	ClassAxis string
	RankBy    []string
	Shard     string // I/N
	Out       string
	JSON      bool

	classes quant.Option
}

// Run times the points that are not yet in the folder, and writes the table and the plot.
func (s *Sweep) Run(ctx context.Context, console Console) error {
	space, opts, err := s.checkUsage()
	if err != nil {
		return err
	}
	if err := claimSweep(s.Out); err != nil {
		return err
	}
	g, err := s.loadFloat(ctx)
	if err != nil {
		return err
	}
	more, err := s.readData(ctx, g)
	if err != nil {
		return err
	}
	// A point makes much garbage and keeps little, so collecting less often trades a few hundred megabytes for time.
	if os.Getenv("GOGC") == "" {
		defer debug.SetGCPercent(debug.SetGCPercent(1000))
	}
	results, err := sweep.Run(g, space, slices.Concat(opts, more, []sweep.Option{sweep.KeepIn(s.Out), sweep.WithContext(ctx)})...)
	if err != nil {
		return err
	}
	return saveSweep(ctx, console, results, s.Out, s.JSON)
}

func (s *Sweep) checkUsage() (space sweep.Space, opts []sweep.Option, err error) {
	for i, board := range s.Boards {
		if s.Boards[i] = strings.TrimSpace(board); s.Boards[i] == "" {
			return space, nil, Usagef("--boards has an empty name")
		}
	}
	if len(s.Boards) == 0 {
		return space, nil, Usagef("--boards is empty")
	}
	if space, err = s.space(s.Boards...); err != nil {
		return space, nil, err
	}
	for _, name := range s.Schemes {
		scheme, err := quant.ParseScheme(strings.TrimSpace(name))
		if err != nil {
			return space, nil, Usagef("--quant: %w", err)
		}
		if space.Quant = append(space.Quant, scheme); scheme != quant.None {
			s.Quant = scheme.String()
			if err := s.parseQuant(); err != nil {
				return space, nil, err
			}
		}
	}
	if err := checkObjectives(s.RankBy, s.Data != ""); err != nil {
		return space, nil, err
	}
	opts = append(opts, sweep.RankBy(s.RankBy...))
	if s.classes, err = parseClassAxis(s.ClassAxis, "--data", s.Data); err != nil {
		return space, nil, err
	}
	if s.Shard != "" {
		first, second, _ := strings.Cut(s.Shard, "/")
		i, _ := strconv.Atoi(strings.TrimSpace(first))
		n, _ := strconv.Atoi(strings.TrimSpace(second))
		if i < 1 || i > n {
			return space, nil, Usagef("--shard %q: write I/N with I from 1 to N, as in --shard 1/4", s.Shard)
		}
		opts = append(opts, sweep.Shard(i, n))
	}
	return space, opts, s.parse()
}

// checkObjectives tries --rank-by on results with no points.
func checkObjectives(names []string, scored bool) error {
	var empty sweep.Results
	if scored {
		empty.AccuracyIs = "some measure"
	}
	if err := empty.Rank(names...); err != nil {
		return Usagef("--rank-by: %w", err)
	}
	return nil
}

// readData returns the options that hold --calib and --data.
func (s *Sweep) readData(ctx context.Context, g *npu.Graph) ([]sweep.Option, error) {
	recipe, err := s.calibrated(ctx, s.Spec, g)
	opts := []sweep.Option{sweep.QuantizeWith(recipe...)}
	if err != nil || s.Data == "" {
		return opts, err
	}
	data, err := models.ReadArrays(s.Data)
	return append(opts, sweep.Accuracy(data, s.classes)), err
}

// Merge is "npusim sweep merge".
type Merge struct {
	Dirs   []string
	RankBy []string // the sweep's own if empty
	Out    string   // the first of Dirs if empty
	JSON   bool
}

// Run writes the table and the plot of the whole sweep.
func (m *Merge) Run(ctx context.Context, console Console) error {
	if m.Out == "" {
		if len(m.Dirs) != 1 {
			return Usagef("--out is missing; it may be left out only when all shards wrote to one folder")
		}
		m.Out = m.Dirs[0]
	}
	if err := cmp.Or(checkObjectives(m.RankBy, true), claimSweep(m.Out)); err != nil {
		return err
	}
	results, err := sweep.Merge(m.Dirs...)
	if err != nil {
		return err
	}
	if len(m.RankBy) == 0 {
		m.RankBy = results.RankedBy
	}
	if err := results.Rank(m.RankBy...); err != nil {
		return err
	}
	if err := os.MkdirAll(m.Out, 0o777); err != nil {
		return fmt.Errorf("cannot make the sweep's folder: %w", err)
	}
	return saveSweep(ctx, console, results, m.Out, m.JSON)
}

func claimSweep(dir string) error {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil
	}
	return claimOutputs(file{"the table", filepath.Join(dir, resultsName)}, file{"the plot", filepath.Join(dir, paretoName)})
}

func saveSweep(ctx context.Context, console Console, results *sweep.Results, dir string, asJSON bool) error {
	table, plot := filepath.Join(dir, resultsName), filepath.Join(dir, paretoName)
	err := writing(ctx, func(context.Context) error {
		if err := results.SaveCSV(table); err != nil {
			return err
		}
		return viz.Pareto(results).Save(plot)
	})
	if err != nil {
		return err
	}
	return console.report(results, fmt.Sprintf("wrote %s and %s\n", table, plot), asJSON)
}
