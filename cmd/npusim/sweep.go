package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"npulab/npu/quant"
	"npulab/sim/sweep"
	"npulab/viz"
)

// What a sweep leaves in its folder.
const (
	resultsName = "results.csv"
	paretoName  = "pareto.png"
)

type sweepJob struct {
	model
	boardEdits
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

func sweepCommand() *cobra.Command {
	var job sweepJob
	cmd, flags := newCommand(&job, &cobra.Command{
		Use:   "sweep --spec MODEL --boards A,B --out DIR",
		Short: "Find the best boards and sizes in latency, area and energy",
		Long: `Time a model on every combination of the lists, on all cores. It writes
DIR/results.csv, with a row for each point, and the plot DIR/pareto.png. A point
that is infeasible keeps its row, with the reason. After a kill, the same command
goes on from where it was. For tokens/s, see 'npusim sweep llm'.`,
		Example: `  npusim sweep --spec net.onnx --boards xc7z020,xczu7ev --systolic 8,16,32 --quant w8a8 --out out
  npusim sweep --spec net.onnx --boards systolic --set clock_mhz=500,1000 --set memories.ifmap.size=32KiB,1MiB --out out
  parallel npusim sweep --spec net.onnx --boards systolic --systolic 8,16,32,64 --shard {}/4 --out out ::: 1 2 3 4
  npusim sweep merge out`,
	})
	flags.StringVar(&job.Spec, "spec", "", "the `MODEL`, as for 'npusim profile'")
	spaceFlags(flags, &job)
	flags.StringVar(&job.Data, "data", "", "add each scheme's accuracy on the samples in `X.npz`, against its array \"labels\" or the float model")
	classAxisFlag(flags, &job.ClassAxis)
	resultFlags(flags, &job, "latency,area,energy")
	portFlags(flags, &job.model)
	dtypeFlag(flags, &job.model)
	recipeFlags(flags, &job.quantization)
	cmd.AddCommand(llmSweepCommand(), mergeCommand())
	return finish(cmd, "spec", "boards", "out")
}

func spaceFlags(flags *pflag.FlagSet, job *sweepJob) {
	flags.StringSliceVar(&job.Boards, "boards", nil, "a `LIST` of names from 'npusim devices', or of YAML files")
	flags.StringSliceVar(&job.Systolic, "systolic", nil, "a `LIST` of sides for each board's largest array (default: as it is)")
	flags.StringArrayVar(&job.Set, "set", nil, "try values of a device's field, as `PATH=V1,V2`; repeat for other fields")
	flags.StringSliceVar(&job.Schemes, "quant", nil, "a `LIST` of none (the default), w8a8, w4a8, w4a16, w8a16, fp8, mxfp8 and mxfp4")
}

func resultFlags(flags *pflag.FlagSet, job *sweepJob, rankedBy string) {
	rankFlag(flags, &job.RankBy, rankedBy)
	flags.StringVar(&job.Shard, "shard", "", "time only part `I/N` of the points, for 'npusim sweep merge' to join")
	flags.StringVarP(&job.Out, "out", "o", "", "write to the folder `DIR`")
	flags.BoolVar(&job.JSON, "json", false, "print the points as JSON")
}

func rankFlag(flags *pflag.FlagSet, objectives *[]string, byDefault string) {
	flags.StringSliceVar(objectives, "rank-by", nil, "find the front of a `LIST` of "+strings.Join(sweep.Objectives(), ", ")+" (default: "+byDefault+")")
}

// run times the points that are not yet in the folder, and writes the table and the plot.
func (s *sweepJob) run(ctx context.Context, console streams) error {
	space, opts, err := s.checkUsage(nil)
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
	recipe, err := s.calibrated(ctx, s.Spec, g)
	if err != nil {
		return err
	}
	if s.Data != "" {
		data, err := readArrays(ctx, "data", s.Data)
		if err != nil {
			return err
		}
		opts = append(opts, sweep.Accuracy(data, s.classes, metricOf(ctx)))
	} else if metricOf(ctx) != nil {
		return usagef("a metric needs data")
	}
	return s.finish(ctx, console, append(opts, sweep.QuantizeWith(recipe...)), func(opts ...sweep.Option) (*sweep.Results, error) {
		return sweep.Run(g, space, opts...)
	})
}

// finish runs the sweep in its folder, and reports it.
func (s *sweepJob) finish(ctx context.Context, console streams, opts []sweep.Option, run func(...sweep.Option) (*sweep.Results, error)) error {
	// A point makes much garbage and keeps little, so collecting less often trades a few hundred megabytes for time.
	if os.Getenv("GOGC") == "" {
		defer debug.SetGCPercent(debug.SetGCPercent(1000))
	}
	results, err := run(append(opts, sweep.KeepIn(s.Out), sweep.WithContext(ctx))...)
	if err != nil || s.Out == "" && kept(ctx, results) {
		return err
	}
	return saveSweep(ctx, console, results, s.Out, s.JSON)
}

func (s *sweepJob) checkUsage(workload *sweep.Workload) (space sweep.Space, opts []sweep.Option, err error) {
	for i, board := range s.Boards {
		if s.Boards[i] = strings.TrimSpace(board); s.Boards[i] == "" {
			return space, nil, usagef("--boards has an empty name")
		}
	}
	if len(s.Boards) == 0 {
		return space, nil, usagef("--boards is empty")
	}
	if space, err = s.space(s.Boards...); err != nil {
		return space, nil, err
	}
	for _, name := range s.Schemes {
		scheme, err := quant.ParseScheme(strings.TrimSpace(name))
		if err != nil {
			return space, nil, usagef("--quant: %w", err)
		}
		if space.Quant = append(space.Quant, scheme); scheme != quant.None {
			s.Quant = scheme.String()
			if err := s.parseQuant(); err != nil {
				return space, nil, err
			}
		}
	}
	if err := checkObjectives(s.RankBy, s.Data != "", workload); err != nil {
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
			return space, nil, usagef("--shard %q: write I/N with I from 1 to N, as in --shard 1/4", s.Shard)
		}
		opts = append(opts, sweep.Shard(i, n))
	}
	return space, opts, s.parse()
}

// checkObjectives tries --rank-by on results with no points.
func checkObjectives(names []string, scored bool, workload *sweep.Workload) error {
	empty := sweep.Results{Workload: workload}
	if scored {
		empty.AccuracyIs = "some measure"
	}
	if err := empty.Rank(names...); err != nil {
		return usagef("--rank-by: %w", err)
	}
	return nil
}

type mergeJob struct {
	Dirs   []string
	RankBy []string // the sweep's own if empty
	Out    string   // the first of Dirs if empty
	JSON   bool
}

func mergeCommand() *cobra.Command {
	var job mergeJob
	cmd, flags := newCommand(&job, &cobra.Command{
		Use:   "merge DIR...",
		Short: "Join the shards of a sweep",
		Long:  "Join the shards of a sweep into the table and the plot that it gives when run whole.",
		Example: `  npusim sweep merge out
  npusim sweep merge shard-* --out whole`,
		Args: func(cmd *cobra.Command, args []string) error {
			job.Dirs = args
			return operands(1, new(string))(cmd, args[:min(len(args), 1)]) // any number may follow the first
		},
	})
	flags.StringVarP(&job.Out, "out", "o", "", "write to the folder `DIR` (default: the shards' one folder)")
	flags.BoolVar(&job.JSON, "json", false, "print the points as JSON")
	rankFlag(flags, &job.RankBy, "as the sweep was")
	return finish(cmd)
}

// run writes the table and the plot of the whole sweep.
func (m *mergeJob) run(ctx context.Context, console streams) error {
	if m.Out == "" {
		if len(m.Dirs) != 1 {
			return usagef("--out is missing; it may be left out only when all shards wrote to one folder")
		}
		m.Out = m.Dirs[0]
	}
	if err := cmp.Or(checkObjectives(m.RankBy, true, new(sweep.Workload)), claimSweep(m.Out)); err != nil {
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

func saveSweep(ctx context.Context, console streams, results *sweep.Results, dir string, asJSON bool) error {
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
	return console.report(ctx, results, fmt.Sprintf("wrote %s and %s\n", table, plot), asJSON)
}
