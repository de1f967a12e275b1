package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"npulab/npu/devices"
	"npulab/sim/sweep"
)

// completeValues lets a shell complete the values of flags, in a command and those below it.
func completeValues(cmd *cobra.Command) {
	boards := wordsOrFiles(devices.Names()...)
	for name, complete := range map[string]cobra.CompletionFunc{
		"board": boards, "boards": boards,
		"quant":    words("none", "w8a8", "w4a8", "w4a16", "w8a16", "fp8", "mxfp8", "mxfp4"),
		"rank-by":  wordsOrFiles(sweep.Objectives()...),
		"backend":  words("npu_sim", "cpu_ref"),
		"emit":     words("graph", "tiles", "program"),
		"kv-cache": words("f32", "f16", "bf16", "i8", "i4"),
	} {
		if cmd.Flags().Lookup(name) != nil {
			cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete))
		}
	}
	if cmd.Name() == "devices" {
		cmd.ValidArgsFunction = boards
	}
	for _, below := range cmd.Commands() {
		completeValues(below)
	}
}

func words(choices ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
}

// wordsOrFiles completes the last item of a list. If no word fits, the shell offers files.
func wordsOrFiles(choices ...string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) (fitting []string, _ cobra.ShellCompDirective) {
		earlier := typed[:strings.LastIndex(typed, ",")+1]
		for _, choice := range choices {
			fitting = append(fitting, earlier+choice)
		}
		return slices.DeleteFunc(fitting, func(s string) bool { return !strings.HasPrefix(s, typed) }), cobra.ShellCompDirectiveDefault
	}
}
