package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "write Python's options anew")

// optionClasses are Python's typed options. Their positional arguments are left out.
var optionClasses = []struct {
	name, positional string
	flags            func() *cobra.Command
}{
	{"Load", "spec", loadCommand},
	{"Recipe", "", withFlags(func(cmd *cobra.Command) { recipeFlags(cmd.Flags(), new(quantization)) })},
	{"Pass", "", withFlags(func(cmd *cobra.Command) { passFlags(cmd, new(passSettings)) })},
	{"Quantize", "spec quant class-axis", quantizeCommand},
	{"Accuracy", "quantized original data", accuracyCommand},
	{"Compile", "spec board", compileCommand},
	{"Run", "artifact input", runCommand},
	{"Profile", "spec board all-boards", profileCommand},
	{"Sweep", "spec boards", sweepCommand},
	{"Llm", "spec board", llmCommand},
	{"SweepLlm", "spec boards", llmSweepCommand},
}

const sharedClasses = 3 // the first so many are also the bases of others

func withFlags(add func(*cobra.Command)) func() *cobra.Command {
	return func() *cobra.Command {
		cmd := new(cobra.Command)
		add(cmd)
		return finish(cmd)
	}
}

func pythonType(f *pflag.Flag) string {
	placeholder, _ := pflag.UnquoteUsage(f)
	_, repeats := f.Value.(pflag.SliceValue)
	switch kind := f.Value.Type(); {
	case strings.HasSuffix(placeholder, ".npz"):
		return "Arrays"
	case kind == "bool" || kind == "int":
		return kind
	case repeats && strings.Contains(placeholder, "=") && !strings.Contains(placeholder, ":"):
		return "Pairs"
	case repeats:
		return "Values"
	}
	return "Value"
}

func pythonOptions() string {
	text := "# Code generated from npusim's flags by go generate. DO NOT EDIT.\n# fmt: off\n" +
		"from typing import Annotated, TypedDict\n\nfrom ._types import Arrays, Pairs, Value, Values\n\n\n"
	var shared [][]string
	for i, class := range optionClasses {
		var fields, bases []string
		cmd := class.flags()
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if _, usage := pflag.UnquoteUsage(f); isForPython(cmd, f.Name) && !slices.Contains(strings.Fields(class.positional), f.Name) {
				usage, _, _ = strings.Cut(usage, "; repeat for")
				fields = append(fields, fmt.Sprintf("    %s: Annotated[%s, %q]\n", keywordOf(f.Name), pythonType(f), usage))
			}
		})
		for j, base := range shared {
			if rest := slices.DeleteFunc(slices.Clone(fields), func(f string) bool { return slices.Contains(base, f) }); len(rest)+len(base) == len(fields) {
				fields, bases = rest, append(bases, optionClasses[j].name+"Options")
			}
		}
		if i < sharedClasses {
			shared = append(shared, fields)
		}
		if bases == nil {
			bases = []string{"TypedDict"}
		}
		text += fmt.Sprintf("class %sOptions(%s, total=False):\n%s", class.name, strings.Join(bases, ", "), strings.Join(fields, ""))
	}
	return text
}

func TestPythonOptionsAreTheFlags(t *testing.T) {
	const path = "../../python/npulab/_options.py"
	if *update {
		write(t, path, []byte(pythonOptions()))
	}
	if string(must(os.ReadFile(path))) != pythonOptions() {
		t.Errorf("%s is stale; run go generate ./cmd/npusim", path)
	}
}
