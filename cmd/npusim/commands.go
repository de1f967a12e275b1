package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"npulab/cmd/internal/commands"
)

const boardUsage = "the `BOARD`: a name from 'npusim devices', or a YAML file"

func modelFlags(flags *pflag.FlagSet, m *commands.Model) {
	flags.StringVar(&m.Spec, "spec", "", "the `MODEL`: an .onnx, .yaml, .gguf or config.json file, a Hugging Face folder, hf:OWNER/NAME, zoo:NAME, or the text of --emit")
	dtypeFlag(flags, m)
	quantFlags(flags, &m.Quantization)
	flags.StringArrayVar(&m.Kernels, "kernel", nil, "supply a custom operator from C or Go source, as `NAME=FILE.c`; repeat for others")
	flags.StringArrayVar(&m.Shapes, "shape", nil, "set an input's open sizes, as `NAME=1x3x224x224`; repeat for other inputs")
}

func dtypeFlag(flags *pflag.FlagSet, m *commands.Model) {
	flags.StringVar(&m.DType, "dtype", "", "the float `TYPE` of weights and activations: f32, f16 or bf16 (default: the model's own)")
}

// finish keeps a command's flags in the order of their declaration, and marks those that must be given.
func finish(cmd *cobra.Command, required ...string) *cobra.Command {
	cmd.Flags().SortFlags = false
	for _, name := range required {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
	return cmd
}

func compileCommand(console commands.Console) *cobra.Command {
	var job commands.Compile
	cmd := &cobra.Command{
		Use:   "compile --spec MODEL --board BOARD --out ARTIFACT",
		Short: "Compile a model for a board, into one file",
		Long: `Compile a model for a board. The artifact holds the board, the program and the
weights: all that 'npusim run' needs. A model that does not fit is refused.`,
		Example: `  npusim compile --spec net.onnx --board pccx-v002 --quant w4a8 --out net.npu
  npusim compile --spec net.onnx --board my.yaml --quant w8a8 --calib samples.npz --out net.npu
  npusim compile --spec net.onnx --backend cpu_ref --shape x=4x16 --out float.npu`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return job.Run(cmd.Context(), console) },
	}
	flags := cmd.Flags()
	modelFlags(flags, &job.Model)
	flags.StringVar(&job.Board, "board", "", boardUsage)
	flags.StringVar(&job.Backend, "backend", "npu_sim", "the `BACKEND` that runs it: npu_sim, or cpu_ref, which needs no board")
	flags.StringVarP(&job.Out, "out", "o", "", "write the `ARTIFACT` here")
	flags.StringVar(&job.Emit, "emit", "", "write the text of a `LEVEL` instead, to edit and give to --spec: graph, tiles or program")
	passFlags(cmd, &job.Steering, console)
	return finish(cmd, "spec", "out")
}

func runCommand(console commands.Console) *cobra.Command {
	var job commands.Run
	cmd := &cobra.Command{
		Use:   "run --artifact ARTIFACT --input X.npz --out Y.npz",
		Short: "Run a compiled model on NumPy arrays",
		Long: `Run a compiled model. Arrays go by the model's own input and output names; a lone
array goes to a lone input whatever its name.`,
		Example: `  npusim run --artifact net.npu --input x.npz --out y.npz --profile p.json
  npusim run --artifact net.npu --input x.npy --out reference.npz --backend cpu_ref`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return job.Run(cmd.Context(), console) },
	}
	flags := cmd.Flags()
	flags.StringVar(&job.Artifact, "artifact", "", "the `ARTIFACT` that 'npusim compile' wrote")
	flags.StringVar(&job.Input, "input", "", "read the inputs from `X.npz`, or from a .npy file")
	flags.StringVarP(&job.Out, "out", "o", "", "write the outputs to `Y.npz`, or a lone one to a .npy file")
	flags.StringVar(&job.Profile, "profile", "", "write the profile to `P.json`")
	flags.StringVar(&job.Backend, "backend", "", "the `BACKEND`: npu_sim or cpu_ref (default: the one compiled for)")
	allowOverflowFlag(flags, &job.AllowOverflow)
	return finish(cmd, "artifact", "input", "out")
}

func profileCommand(console commands.Console) *cobra.Command {
	var job commands.Profile
	run := func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			job.Saved = args[0]
		}
		return job.Run(cmd.Context(), console)
	}
	cmd := &cobra.Command{
		Use:   "profile {--spec MODEL | P.json} {--board BOARD | --all-boards}",
		Short: "Give a model's simulated cycles, traffic and energy",
		Long: `Time a model, or the model of a saved profile. No input data are needed. A model
that does not fit is timed as if it did, and is marked.`,
		Example: `  npusim profile --spec net.onnx --board xc7z020 --quant w8a8
  npusim profile --spec net.onnx --board systolic --json > p.json
  npusim profile p.json --all-boards --quant w4a8
  npusim profile p.json --roofline --board systolic --out roofline.svg
  npusim profile show p.json`,
		Args: arguments(0, 1),
		RunE: run,
	}
	flags := cmd.Flags()
	modelFlags(flags, &job.Model)
	flags.StringVar(&job.Board, "board", "", boardUsage)
	flags.BoolVar(&job.AllBoards, "all-boards", false, "compare every built-in board; a refusal is a row")
	flags.StringSliceVar(&job.Systolic, "systolic", nil, "resize the board's largest array to `N` by N")
	flags.StringArrayVar(&job.Set, "set", nil, "change a field of the board, as `PATH=VALUE`; repeat for other fields")
	flags.BoolVar(&job.Why, "why", false, "add the critical path, each unit's stalls by cause, and the cycles of each line")
	flags.BoolVar(&job.Roofline, "roofline", false, "also plot the roofline, in roofline.png; with --all-boards, roofline-BOARD.png")
	flags.StringVarP(&job.Out, "out", "o", "", "write the roofline to `PLOT` instead: a .png, .svg or .pdf file")
	flags.BoolVar(&job.JSON, "json", false, "print JSON: a profile, or with --all-boards an array of them")
	flags.StringVar(&job.Explain, "explain", "", "instead, print the `OPERATOR`'s mapping, the runners-up, and its accesses at each memory")
	flags.BoolVar(&job.Savings, "savings", false, "instead, print the cycles that each of the compiler's passes saves")
	passFlags(cmd, &job.Steering, console)

	show := &cobra.Command{
		Use:     "show P.json",
		Short:   "Print a saved profile",
		Example: "  npusim profile show p.json",
		Args:    arguments(1, 1),
		RunE:    run,
	}
	show.Flags().BoolVar(&job.JSON, "json", false, "print it as JSON")
	cmd.AddCommand(show, diffCommand(console))
	return finish(cmd)
}

func devicesCommand(console commands.Console) *cobra.Command {
	var job commands.Devices
	cmd := &cobra.Command{
		Use:   "devices [NAME]",
		Short: "List the built-in boards, or print one as YAML to edit",
		Example: `  npusim devices
  npusim devices systolic > my.yaml
  npusim devices --json
  npusim devices --schema > device.schema.json`,
		Args: arguments(0, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				job.Name = args[0]
			}
			return job.Run(console)
		},
	}
	cmd.Flags().BoolVar(&job.JSON, "json", false, "print JSON: a device, or with no NAME an array of them")
	cmd.Flags().BoolVar(&job.Schema, "schema", false, "print the JSON Schema of device files")
	return cmd
}
