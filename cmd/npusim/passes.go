package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"npulab/cmd/internal/commands"
)

// passFlags adds the flags that steer the compiler. It wraps the command's Args and RunE.
func passFlags(cmd *cobra.Command, s *commands.Steering, console commands.Console) {
	flags := cmd.Flags()
	flags.StringSliceVar(&s.Without, "without", nil, "switch the compiler's `PASSES` off; put commas between them")
	flags.BoolVar(&s.VerifyEach, "verify-each", false, "verify the IR after each pass")
	flags.StringArrayVar(&s.Pins, "pin", nil, "fix an operator's mapping, as `OPERATOR:m=128,n=64,order=nmk,dataflow=os`; repeat for others")
	keepF32Flag(flags, &s.KeepF32)
	list := flags.Bool("list-passes", false, "list the compiler's passes, and do nothing else")

	checkArgs, run := cmd.Args, cmd.RunE
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *list { // then no flag is required
			flags.VisitAll(func(f *pflag.Flag) { delete(f.Annotations, cobra.BashCompOneRequiredFlag) })
		}
		return checkArgs(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *list {
			return commands.ListPasses(console)
		}
		return run(cmd, args)
	}
}

func keepF32Flag(flags *pflag.FlagSet, patterns *[]string) {
	flags.StringArrayVar(patterns, "keep-f32", nil, "use float32 for the operators that match `PATTERN`, in which * is any text; repeat for others")
}

func allowOverflowFlag(flags *pflag.FlagSet, allow *bool) {
	flags.BoolVar(allow, "allow-overflow", false, "give the results even if an accumulator, a 16-bit float or a calibrated scale could not hold the values")
}
