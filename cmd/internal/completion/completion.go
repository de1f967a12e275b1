// Package completion gives a command that parses its own flags the shell completion that npusim has from cobra.
package completion

import (
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Requested reports whether the arguments ask for a shell's script, or are that script's question.
func Requested(args []string) bool {
	return len(args) > 0 && slices.Contains([]string{"completion", cobra.ShellCompRequestCmd, cobra.ShellCompNoDescRequestCmd}, args[0])
}

// Answer serves such a request. The operands function completes what is not a flag.
func Answer(flags *pflag.FlagSet, args []string, operands cobra.CompletionFunc) error {
	root := &cobra.Command{Use: flags.Name(), Run: func(*cobra.Command, []string) {}, ValidArgsFunction: operands, SilenceErrors: true, SilenceUsage: true}
	root.Flags().AddFlagSet(flags)
	root.SetArgs(args)
	return root.Execute()
}
