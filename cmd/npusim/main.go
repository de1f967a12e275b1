// Npusim compiles, runs and profiles models on simulated NPUs. See docs/commands.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"npulab/internal/fileio"
	"npulab/internal/memory"
	"npulab/internal/spell"
	"npulab/internal/version"
)

const (
	statusFailed      = 1
	statusUsage       = 2
	statusInterrupted = 130 // what a shell reports for Ctrl-C
)

// siblings are the other commands, by name, in the one program of a wheel.
var siblings map[string]func()

func main() {
	if sibling := siblings[strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe")]; sibling != nil {
		sibling()
		return
	}
	if slices.Equal(os.Args[1:], []string{pythonCommand}) {
		if err := servePython(); err != nil {
			die(err)
		}
		os.Exit(0)
	}
	memory.Watch(die)
	os.Exit(run(context.Background(), os.Args[1:], streams{Out: os.Stdout, Err: os.Stderr}))
}

func die(err error) {
	fmt.Fprintln(os.Stderr, "npusim:", err)
	os.Exit(statusFailed)
}

// run returns the exit status.
func run(ctx context.Context, args []string, console streams) int {
	fileio.Reset() // Tests run many commands in one process.
	defer fileio.Reset()
	root := rootCommand()
	root.SetOut(console.Out)
	root.SetErr(console.Err)
	root.SetArgs(append([]string{}, args...)) // given nil, cobra reads os.Args
	cmd, err := execute(console.withProgress(ctx), root)
	if err == nil {
		return 0
	}
	if _, ok := errors.AsType[usageError](err); ok {
		fmt.Fprintf(console.Err, "npusim: %v\nSee '%s --help'.\n", err, cmd.CommandPath())
		return statusUsage
	}
	fmt.Fprintln(console.Err, "npusim:", err)
	if errors.Is(err, errInterrupted) {
		return statusInterrupted
	}
	return statusFailed
}

func execute(ctx context.Context, root *cobra.Command) (_ *cobra.Command, err error) {
	defer memory.BeginGuard().End(&err)
	return root.ExecuteContextC(ctx)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "npusim",
		Short: "Compile, run and profile models on simulated NPUs",
		Long: `npusim compiles, runs and profiles models on simulated NPUs.

It exits with 0 on success, 1 on a failed run or bad input, and 2 on bad usage.`,
		Example: `  npusim devices
  npusim profile --spec net.onnx --quant w4a8 --all-boards
  npusim compile --spec net.onnx --quant w4a8 --board pccx-v002 --out net.npu
  npusim run --artifact net.npu --input x.npz --out y.npz --profile p.json`,
		Version:           version.String(),
		Args:              cobra.ArbitraryArgs,
		RunE:              noSuchCommand,
		PersistentPreRunE: checkFlags,
		// So that a misspelt command is reported, rather than its flags.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		SilenceErrors:      true,
		SilenceUsage:       true,
	}
	root.SetVersionTemplate("npusim {{.Version}}\n")
	root.SetFlagErrorFunc(flagError)
	root.AddCommand(
		compileCommand(), runCommand(), tritonCommand(), profileCommand(), devicesCommand(), traceCommand(), sweepCommand(), scalesimCommand(),
		calibrateCommand(), lockCommand(), llmCommand(), quantizeCommand(), pccxCommand(), exportCommand(), carriersCommand(), vectorsCommand(),
	)
	completeValues(root)
	return root
}

func noSuchCommand(root *cobra.Command, args []string) error {
	var names []string
	for _, cmd := range root.Commands() {
		if cmd.IsAvailableCommand() && cmd.Name() != "completion" {
			names = append(names, cmd.Name())
		}
	}
	if len(args) == 0 {
		return usagef("give a command: %s", strings.Join(names, ", "))
	}
	return usagef("unknown command %q%s", args[0], spell.HintOrList(args[0], names))
}

func flagError(cmd *cobra.Command, err error) error {
	hint := ""
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		var names []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, "--"+f.Name) })
		hint = spell.Hint("--"+unknown.GetSpecifiedName(), names)
	}
	return usagef("%w%s", err, hint)
}

// checkFlags refuses a missing flag, and an empty one, which an unset shell variable leaves.
func checkFlags(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		switch {
		case err != nil:
		case f.Changed && f.Value.String() == "":
			err = usagef("--%s is empty", f.Name)
		case !f.Changed && f.Annotations[cobra.BashCompOneRequiredFlag] != nil:
			err = usagef("--%s is missing", f.Name)
		}
	})
	return err
}
