package main

import (
	"github.com/spf13/cobra"

	"npulab/cmd/internal/commands"
)

func traceCommand(console commands.Console) *cobra.Command {
	var job commands.Trace
	cmd := &cobra.Command{
		Use:   "trace P.json",
		Short: "List a saved profile's costliest operators, or write a trace for Perfetto",
		Example: `  npusim trace p.json --top 5
  npusim trace p.json --perfetto trace.json`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			job.Saved = args[0]
			return job.Run(cmd.Context(), console)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&job.Top, "top", 10, "list `N` operators, or all if N is 0")
	flags.StringVar(&job.Perfetto, "perfetto", "", "write the timeline to `OUT.json`, for https://ui.perfetto.dev")
	flags.BoolVar(&job.JSON, "json", false, "print the list as JSON")
	return finish(cmd)
}

func diffCommand(console commands.Console) *cobra.Command {
	var job commands.Diff
	cmd := &cobra.Command{
		Use:     "diff BEFORE.json AFTER.json",
		Short:   "Compare two saved profiles",
		Example: "  npusim profile diff small.json large.json",
		Args:    arguments(2, 2),
		RunE: func(_ *cobra.Command, args []string) error {
			job.Before, job.After = args[0], args[1]
			return job.Run(console)
		},
	}
	cmd.Flags().BoolVar(&job.JSON, "json", false, "print it as JSON")
	return cmd
}
