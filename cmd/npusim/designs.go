package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"npulab/npu/devices"
	"npulab/sim/sweep"
)

// boardEdits are the flags that change a board.
type boardEdits struct {
	Systolic []string
	Set      []string // each PATH=V1,V2
}

// space finds the faults of usage, and returns the designs of the boards.
func (e *boardEdits) space(boards ...string) (sweep.Space, error) {
	space := sweep.Space{Boards: boards}
	for _, text := range e.Systolic {
		rows, cols, both := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "x")
		side, err := strconv.Atoi(rows)
		if err != nil || side < 1 || both && cols != rows {
			return space, usagef("--systolic %q: give the side of a square array, such as 16; for another shape, use --set units.array.matrix.cols=32", text)
		}
		space.Systolic = append(space.Systolic, side)
	}
	for _, text := range e.Set {
		path, list, _ := strings.Cut(text, "=")
		field := sweep.Field{Path: strings.TrimSpace(path), Values: splitValues(list)}
		if field.Path == "" || slices.Contains(field.Values, "") {
			return space, usagef("--set %q: write a field's path and its values, as in --set memories.weights.size=128KiB,256KiB", text)
		}
		space.Set = append(space.Set, field)
	}
	return space, nil
}

// editedBoard returns a board with one value for each field that --set names.
func editedBoard(name string, set []string) (*devices.Device, error) {
	space, err := (&boardEdits{Set: set}).space()
	if err != nil {
		return nil, err
	}
	board, err := devices.Get(name)
	if err != nil {
		return nil, err
	}
	for _, field := range space.Set {
		if len(field.Values) > 1 {
			return nil, usagef("--set %s takes one value here", field.Path)
		}
		if err := board.Set(field.Path, field.Values[0]); err != nil {
			return nil, fmt.Errorf("cannot set %w", err)
		}
	}
	return board, nil
}

// splitValues cuts at the commas that lie outside brackets, since a value may be a YAML list or mapping.
func splitValues(list string) (values []string) {
	depth, start := 0, 0
	for i, c := range list {
		switch {
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		case c == ',' && depth == 0:
			values, start = append(values, strings.TrimSpace(list[start:i])), i+1
		}
	}
	return append(values, strings.TrimSpace(list[start:]))
}
