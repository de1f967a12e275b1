package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"npulab/internal/lists"
	"npulab/internal/spell"
)

//go:generate go test -run TestPythonOptionsAreTheFlags -update

// isForPython leaves out the flags that say what to print or write, since a result does that itself.
// A sweep's folder stays, as it lets a sweep go on after an interrupt.
func isForPython(cmd *cobra.Command, flag string) bool {
	return flag == "out" && cmd.Flags().Lookup("shard") != nil || !slices.Contains([]string{"out", "json", "plot", "roofline", "profile", "timeline", "step", "emit", "list-passes", "eval"}, flag)
}

func keywordOf(flag string) string { return strings.ReplaceAll(flag, "-", "_") }

// setFlags gives a command Python's keywords.
func setFlags(cmd *cobra.Command, options map[string]json.RawMessage) error {
	flags := map[string]*pflag.Flag{}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if isForPython(cmd, f.Name) {
			flags[keywordOf(f.Name)] = f
		}
		if f.Name == "out" {
			delete(f.Annotations, cobra.BashCompOneRequiredFlag)
		}
	})
	for _, keyword := range slices.Sorted(maps.Keys(options)) {
		f := flags[keyword]
		if f == nil {
			return fmt.Errorf("%s has no option %q%s", cmd.Name(), keyword, spell.HintOrList(keyword, slices.Sorted(maps.Keys(flags))))
		}
		// Messages as transformers takes them would be read as the text of their JSON.
		if given := options[keyword]; keyword == "prompt" && json.Unmarshal(given, new(string)) != nil && json.Unmarshal(given, new([]string)) != nil {
			return errors.New("prompt takes a string, or a list with one for each of the user's turns; give a system message as system")
		}
		values := flagValues(options[keyword])
		if _, repeats := f.Value.(pflag.SliceValue); !repeats && len(values) != 1 {
			return fmt.Errorf("%s takes one value, not %s", keyword, options[keyword])
		}
		for _, value := range values {
			if f.Value.Type() == "stringSlice" && options[keyword][0] == '[' { // which is read as CSV, but an item may hold a comma
				value = `"` + strings.ReplaceAll(value, `"`, `""`) + `"`
			}
			if err := cmd.Flags().Set(f.Name, value); err != nil {
				return err
			}
		}
	}
	return checkFlags(cmd, nil)
}

// flagValues gives one value for each item of a list, and NAME=VALUE for each of a dict, in its order.
func flagValues(option json.RawMessage) (values []string) {
	var items []json.RawMessage
	if json.Unmarshal(option, &items) == nil {
		return lists.Map(items, optionText)
	}
	dict := json.NewDecoder(strings.NewReader(string(option)))
	if start, _ := dict.Token(); start != json.Delim('{') {
		return []string{optionText(option)}
	}
	for dict.More() {
		var value json.RawMessage
		name, _ := dict.Token() // it has been read as JSON already
		_ = dict.Decode(&value)
		if json.Unmarshal(value, &items) != nil {
			items = []json.RawMessage{value}
		}
		values = append(values, fmt.Sprint(name, "=", strings.Join(lists.Map(items, optionText), ",")))
	}
	return values
}

func optionText(option json.RawMessage) (text string) {
	if json.Unmarshal(option, &text) != nil {
		return string(option)
	}
	return text
}
