package main

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"npulab/internal/spell"
	"npulab/npu/compiler"
)

// passSettings is what a command tells the compiler about its passes.
type passSettings struct {
	Without    []string
	VerifyEach bool
	KeepF32    []string
	// Pins are each written OPERATOR:MAPPING.
	Pins []string
	pins []compiler.Option
}

// passFlags adds the flags that steer the compiler. It wraps the command's Args and RunE.
func passFlags(cmd *cobra.Command, s *passSettings) {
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
			return streams{Out: cmd.OutOrStdout()}.print(compiler.Passes().String() + "\n")
		}
		return run(cmd, args)
	}
}

func keepF32Flag(flags *pflag.FlagSet, patterns *[]string) {
	flags.StringArrayVar(patterns, "keep-f32", nil, "use float32 for the operators that match `PATTERN`, in which * is any text; repeat for others")
}

func (s *passSettings) compilerOptions(ctx context.Context, more ...compiler.Option) []compiler.Option {
	if s.VerifyEach {
		more = append(more, compiler.VerifyEach())
	}
	return append(append(more, s.pins...), compiler.WithContext(ctx), compiler.Without(s.Without...), compiler.KeepF32(s.KeepF32...))
}

// checkPasses finds a wrong name before the model is loaded, and on behalf of all boards.
func (s *passSettings) checkPasses() error {
	var optional []string
	for _, p := range compiler.Passes() {
		if !p.Required {
			optional = append(optional, p.Name)
		}
	}
	for _, name := range s.Without {
		if name = strings.TrimSpace(name); !slices.Contains(optional, strings.ToLower(name)) {
			return usagef("--without: %q is not a pass that can be switched off%s", name, cmp.Or(spell.Hint(name, optional), "; see --list-passes"))
		}
	}
	for _, pin := range s.Pins {
		colon := strings.LastIndexByte(pin, ':') // an operator's name may have them too
		if colon < 0 {
			return usagef("--pin: write %q as OPERATOR:MAPPING, such as conv1:m=128,n=64,order=nmk", pin)
		}
		mapping, err := compiler.ParseMapping(pin[colon+1:])
		if err != nil {
			return usagef("--pin: %v", err)
		}
		s.pins = append(s.pins, compiler.Pin(pin[:colon], mapping))
	}
	return nil
}
