package main

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/triton"
	"npulab/sim"
)

type tritonJob struct {
	runJob
	passSettings
	Files, Grids, Names, Aliases []string
	Board                        string
}

func tritonCommand() *cobra.Command {
	var job tritonJob
	cmd, flags := newCommand(&job, &cobra.Command{
		Use:   "triton FILE.ttir... --grid X[,Y[,Z]] --args ARGS.npz --board BOARD --out Y.npz",
		Short: "Run a Triton kernel, and give its cycles by line",
		Long: `Compile a Triton kernel's IR for a board, and run it. Arrays and scalars go by the
names of its arguments, and the result has each array that it stores to. Of several
files, such as one kernel with other block sizes, it times each and runs the fastest.`,
		Example: `  npusim triton add.ttir --grid 98 --args args.npz --board ascend-a2 --out y.npz --profile p.json
  npusim triton bm64.ttir bm128.ttir --grid 16,8 --grid 8,8 --args args.npz --board ascend-950 --out y.npz`,
		Args: func(cmd *cobra.Command, args []string) error {
			job.Files = args
			return operands(1, new(string))(cmd, args[:min(len(args), 1)])
		},
	})
	flags.StringArrayVar(&job.Grids, "grid", nil, "the number of programs, as `X[,Y[,Z]]`; repeat for each file, if they differ")
	flags.StringVar(&job.Input, "args", "", "read the arguments from `ARGS.npz`")
	flags.StringVar(&job.Board, "board", "", boardUsage)
	flags.StringVarP(&job.Out, "out", "o", "", "write the arrays that it stores to, to `Y.npz`")
	flags.StringVar(&job.Profile, "profile", "", "write the profile, with the cycles of each line, to `P.json`")
	flags.StringVar(&job.Artifact, "artifact", "", "also write the compiled kernel, as an `ARTIFACT`")
	flags.StringArrayVar(&job.Aliases, "alias", nil, "make a pointer point into another's array, as `OUT=X` or OUT=X+ELEMENTS; repeat for others")
	allowOverflowFlag(flags, &job.AllowOverflow)
	passFlags(cmd, &job.passSettings)
	return finish(cmd, "grid", "args", "board", "out")
}

// tritonForPython takes the files, and a name for each, as options.
func tritonForPython() *cobra.Command {
	var job tritonJob
	cmd, flags := newCommand(&job, &cobra.Command{Use: "triton"})
	for name, list := range map[string]*[]string{"files": &job.Files, "grids": &job.Grids, "names": &job.Names, "aliases": &job.Aliases} {
		flags.StringArrayVar(list, name, nil, "")
	}
	flags.StringVar(&job.Input, "input", "", "")
	flags.StringVar(&job.Board, "board", "", "")
	passFlags(cmd, &job.passSettings)
	return finish(cmd, "board")
}

var aliasPattern = regexp.MustCompile(`^([^=+]+)=([^=+]+)(?:\+(\d{1,18}))?$`)

func (t *tritonJob) launches() (launches []*triton.Launch, _ error) {
	if len(t.Grids) != 1 && len(t.Grids) != len(t.Files) {
		return nil, usagef("give one --grid, or one for each of the %d files, not %d", len(t.Files), len(t.Grids))
	}
	for i, path := range t.Files {
		text := t.Grids[i%len(t.Grids)]
		var grid []int
		for part := range strings.SplitSeq(text, ",") {
			size, err := strconv.Atoi(strings.TrimSpace(part))
			if grid = append(grid, size); err != nil || size < 1 || len(grid) > 3 {
				return nil, usagef("--grid takes one to three positive numbers, such as 16,8, not %q", text)
			}
		}
		kernel, err := triton.Load(path)
		if err != nil {
			return nil, err
		}
		launch := kernel.Launch(grid...)
		if i < len(t.Names) {
			launch.Name = t.Names[i]
		}
		for _, alias := range t.Aliases {
			parts := aliasPattern.FindStringSubmatch(alias)
			if parts == nil {
				return nil, usagef("--alias takes OUT=X or OUT=X+ELEMENTS, not %q", alias)
			}
			offset, _ := strconv.Atoi(parts[3]) // 0 if there is none
			launch.Alias(parts[1], parts[2], offset)
		}
		launches = append(launches, launch)
	}
	return launches, nil
}

func (t *tritonJob) run(ctx context.Context, console streams) error {
	if err := cmp.Or(t.checkPasses(), claimOutputs(file{"--out", t.Out}, file{"--profile", t.Profile}, file{"--artifact", t.Artifact})); err != nil {
		return err
	}
	console = console.avoiding(t.Out, t.Profile, t.Artifact)
	launches, err := t.launches()
	if err != nil {
		return err
	}
	board, err := devices.Get(t.Board)
	if err != nil {
		return err
	}
	args, err := readArrays(ctx, "input", t.Input)
	if err != nil {
		return err
	}
	compiled, best, options, tuned := &runnable{byLine: true}, launches[0], t.compilerOptions(ctx), ""
	if len(launches) > 1 {
		if compiled.tuning, err = triton.Tune(board, args, launches, triton.WithContext(ctx), triton.CompileWith(options...)); err != nil {
			return err
		}
		best, tuned = compiled.tuning.Best, compiled.tuning.String()+"\n\n"
	}
	g, feed, err := best.Graph(args)
	if err != nil {
		return err
	}
	p, err := compiler.Compile(g, board, options...)
	if err != nil {
		return err
	}
	if compiled.Artifact, compiled.source = (&program.Artifact{Backend: program.NPUSim, Program: p, Graph: p.Graph}), best.Name; kept(ctx, compiled) {
		return nil
	}
	result, err := t.evaluate(ctx, compiled, program.NPUSim, feed)
	if err == nil {
		result.Profile, err = compiled.profile(ctx)
	}
	if err == nil {
		err = writing(ctx, func(ctx context.Context) error { return t.save(ctx, compiled, result) })
	}
	if err != nil {
		return err
	}
	return console.print(fmt.Sprint(tuned, t.summary(compiled.ports(), program.NPUSim, 1, result), "\n", result.Profile.Why, "\n"))
}

func (t *tritonJob) save(ctx context.Context, compiled *runnable, result *sim.Result) error {
	if t.Artifact != "" {
		if err := compiled.Save(ctx, t.Artifact); err != nil {
			return err
		}
	}
	return t.write(result)
}
