package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"npulab/npu/devices"
	"npulab/npu/samples"
	"npulab/sim/vectors"
)

type vectorsJob struct {
	Artifact, Input, Out       string
	Calls, Limit               string
	Instructions, WordBytes    int
	Descriptors, AllowOverflow bool
}

func vectorsCommand() *cobra.Command {
	var job vectorsJob
	cmd, flags := newCommand(&job, &cobra.Command{
		Use:   "vectors --artifact ARTIFACT --input X.npz --out DIR",
		Short: "Write test vectors for a hardware testbench, or check what it did",
		Long: `Run a compiled model on one sample, and write the memories' images, the instructions,
each one's writes and the outputs, as files for $readmemh and for scripts.`,
		Example: `  npusim vectors --artifact net.npu --input x.npz --out vectors
  npusim vectors --artifact net.npu --input x.npz --out layer --calls 1:2 --word-bytes 16`,
	})
	flags.StringVar(&job.Artifact, "artifact", "", "the `ARTIFACT` that 'npusim compile' wrote")
	flags.StringVar(&job.Input, "input", "", "read the inputs from `X.npz`, or from a .npy file")
	flags.StringVarP(&job.Out, "out", "o", "", "write the files to the folder `DIR`")
	flags.Var(count{&job.WordBytes, 1}, "word-bytes", "put `N` bytes in each word of an image (default 4)")
	flags.StringVar(&job.Calls, "calls", "", "export only the calls `FIRST:END`, counted from 0 and without END, or one call")
	flags.Var(count{&job.Instructions, 1}, "instructions", "export only the first `N` instructions")
	flags.StringVar(&job.Limit, "limit", devices.Size(vectors.DefaultLimit).String(), "refuse to write more than this `SIZE`")
	flags.BoolVar(&job.Descriptors, "descriptors", false, "on a pccx board, export the program's own instructions in place of its words")
	allowOverflowFlag(flags, &job.AllowOverflow)
	cmd.AddCommand(vectorsCheckCommand())
	return finish(cmd, "artifact", "input", "out")
}

func parseCalls(text string) (vectors.Option, error) {
	from, to, isRange := strings.Cut(text, ":")
	first, err := strconv.Atoi(cmp.Or(from, "0"))
	end, endErr := first+1, error(nil)
	if isRange {
		end, endErr = strconv.Atoi(cmp.Or(to, strconv.Itoa(math.MaxInt)))
	}
	if err != nil || endErr != nil || first < 0 || end <= first {
		return nil, usagef("--calls %s: give one call, or FIRST:END with END the larger, as in 2:5 for calls 2, 3 and 4", text)
	}
	return vectors.Calls(first, end), nil
}

func (v *vectorsJob) options() ([]vectors.Option, error) {
	var limit devices.Size
	if err := limit.UnmarshalText([]byte(v.Limit)); err != nil {
		return nil, usagef("--limit: %w", err)
	}
	calls, err := parseCalls(cmp.Or(v.Calls, ":"))
	opts := []vectors.Option{calls, vectors.Limit(int64(limit)), vectors.WordBytes(v.WordBytes), vectors.Instructions(cmp.Or(v.Instructions, math.MaxInt))}
	if v.Descriptors {
		opts = append(opts, vectors.Descriptors())
	}
	if v.AllowOverflow {
		opts = append(opts, vectors.AllowOverflow())
	}
	return opts, err
}

// run writes the folder, or leaves it as it was.
func (v *vectorsJob) run(ctx context.Context, console streams) error {
	opts, err := v.options()
	if err != nil {
		return err
	}
	artifact, err := openArtifact(ctx, v.Artifact)
	if err != nil {
		return err
	}
	if artifact.Program == nil {
		return fmt.Errorf("%s has no board, and so no instructions; compile it with --board", v.Artifact)
	}
	feed, err := readArrays(ctx, "input", v.Input)
	if err != nil {
		return err
	}
	stack, err := samples.Of(artifact.Ports(), feed)
	if err == nil && stack.Len() > 1 {
		err = fmt.Errorf("it has %d samples, and vectors are of one run; give one", stack.Len())
	} else if err == nil {
		feed, err = stack.At(0)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", v.Input, err)
	}
	var manifest *vectors.Manifest
	if err := writing(ctx, func(ctx context.Context) (err error) {
		manifest, err = vectors.Export(v.Out, artifact.Program, feed, append(opts, vectors.WithContext(ctx))...)
		return err
	}); err != nil {
		return err
	}
	return console.print(fmt.Sprintf("wrote %v\n", manifest))
}

type vectorsCheckJob struct {
	Dir                     string
	Files                   []string
	Instructions, WordBytes int
	JSON                    bool
}

func vectorsCheckCommand() *cobra.Command {
	var job vectorsCheckJob
	cmd, flags := newCommand(&job, &cobra.Command{
		Use:   "check DIR {[MEMORY[@ADDRESS]=]DUMP... | TRACE}",
		Short: "Name the first instruction that a testbench got wrong",
		Long: `Compare a testbench's dumps, or its trace of writes, with the vectors in DIR.
A dump is what $writememh writes, or raw bytes. It is of global memory unless it
names another, or an output. A line of a trace is MEMORY ADDRESS DATA [STROBES], in hexadecimal.
It exits with 1 if anything differs.`,
		Example: `  npusim vectors check vectors dram.hex
  npusim vectors check vectors dram.hex sums=sums.hex --instructions 120
  npusim vectors check vectors trace.txt`,
		Args: func(cmd *cobra.Command, args []string) error {
			job.Files = args[min(len(args), 1):]
			return operands(2, &job.Dir, new(string))(cmd, args[:min(len(args), 2)])
		},
	})
	flags.Var(count{&job.Instructions, 1}, "instructions", "the testbench ran only the first `N` instructions")
	flags.Var(count{&job.WordBytes, 1}, "word-bytes", "a dump's words have `N` bytes (default: as many as its longest)")
	flags.BoolVar(&job.JSON, "json", false, "print the report as JSON")
	return finish(cmd)
}

// run prints the verdict, and fails unless all that was compared is right.
func (v *vectorsCheckJob) run(ctx context.Context, console streams) error {
	report, err := vectors.Check(v.Dir, v.Files, vectors.WithContext(ctx), vectors.WordBytes(v.WordBytes), vectors.Instructions(cmp.Or(v.Instructions, math.MaxInt)))
	if err == nil {
		err = console.report(ctx, report, "", v.JSON)
	}
	switch {
	case err != nil || report.Passed:
		return err
	case report.Difference != nil:
		return fmt.Errorf("the check has failed at instruction %d", report.Difference.Instruction.Number)
	}
	return errors.New("the check has failed")
}
