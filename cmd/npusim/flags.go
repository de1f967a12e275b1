package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const boardUsage = "the `BOARD`: a name from 'npusim devices', or a YAML file"

// usageError is a fault in the command line itself, found without opening a file.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// A job is the work of one command. Flags fill its exported fields.
type job interface {
	run(context.Context, streams) error
}

// newCommand has cmd run the job. It takes no operands unless it has Args.
func newCommand(j job, cmd *cobra.Command) (*cobra.Command, *pflag.FlagSet) {
	if cmd.Args == nil {
		cmd.Args = operands(0)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return j.run(cmd.Context(), streams{cmd.OutOrStdout(), cmd.ErrOrStderr()})
	}
	return cmd, cmd.Flags()
}

// finish keeps a command's flags in the order of their declaration, and marks those that must be given.
func finish(cmd *cobra.Command, required ...string) *cobra.Command {
	cmd.Flags().SortFlags = false
	for _, name := range required {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
	return cmd
}

// operands stores the arguments that are not flags, of which some must be given.
func operands(least int, into ...*string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least || len(args) > 0 && len(into) > 0 && args[0] == "":
			return usagef("an argument is missing or empty; the form is: %s", cmd.UseLine())
		case len(args) > len(into):
			return usagef("unexpected argument %q; the form is: %s", args[len(into)], cmd.UseLine())
		}
		for i, arg := range args {
			*into[i] = arg
		}
		return nil
	}
}

func allowOverflowFlag(flags *pflag.FlagSet, allow *bool) {
	flags.BoolVar(allow, "allow-overflow", false, "give the results even if an accumulator, a 16-bit float or a calibrated scale could not hold the values")
}
