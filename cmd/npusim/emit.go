package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/fileio"
	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/program"
)

// emit writes the text of a level in place of an artifact, and its weights in a file that the text names.
func (c *compileJob) emit(ctx context.Context, console streams) error {
	level, levels := strings.ToLower(c.Emit), []string{"graph", "tiles", "program"}
	if !slices.Contains(levels, level) {
		return usagef("--emit: unknown level %q%s", c.Emit, spell.HintOrList(c.Emit, levels))
	}
	if c.Board == "" && level != "graph" {
		return usagef("--board is missing (built in: %s); only --emit graph needs none", strings.Join(devices.Names(), ", "))
	}
	textConsole := console
	console = console.avoiding(c.Out)
	weightsPath := c.Out + ".npz"
	if info, err := os.Stat(c.Out); err == nil && !info.Mode().IsRegular() || console != textConsole {
		weightsPath = "" // a stream has nothing beside it
	}
	if err := claimOutputs(file{"--out", c.Out}, file{"the weights' file", weightsPath}); err != nil {
		return err
	}
	text, weigh, err := c.levelText(ctx, level)
	if err != nil {
		return err
	}
	var weights npu.Feed
	if weightsPath != "" {
		if weights, err = weigh(ctx); err != nil && !errors.Is(err, program.ErrNoWeights) {
			return err
		}
	}
	if err := writing(ctx, func(context.Context) error { return writeText(c.Out, text+"\n", weightsPath, weights) }); err != nil {
		return err
	}
	if len(weights) == 0 {
		return console.print(fmt.Sprintf("wrote %s: the %s, with no weights\n", c.Out, level))
	}
	return console.print(fmt.Sprintf("wrote %s: the %s\nwrote %s: its weights\n", c.Out, level, weightsPath))
}

type weigher = func(context.Context) (npu.Feed, error)

func (c *compileJob) levelText(ctx context.Context, level string) (string, weigher, error) {
	a, err := c.build(ctx, program.NPUSim, compiler.AllowOverflow())
	switch {
	case err != nil:
		return "", nil, err
	case level == "program":
		return a.Program.String(), a.Program.Weights, nil
	case level == "tiles" && a.Program.Tiles != nil:
		return a.Program.Tiles.String(), a.Program.Weights, nil
	case level == "graph" && a.Graph != nil:
		return a.Graph.String(), graphWeigher(a.Graph), nil
	}
	return "", nil, fmt.Errorf("%s is below the level of the %s, and the compiler only goes down", c.Spec, level)
}

func graphWeigher(g *npu.Graph) weigher {
	return func(context.Context) (npu.Feed, error) {
		if g.ShapesOnly() {
			return nil, program.ErrNoWeights
		}
		weights := npu.Feed{}
		for _, v := range g.Nodes() {
			if data := v.Data(); data != nil && data.Len() > 1 { // the text has the others
				weights[v.Name()] = data
			}
		}
		return weights, nil
	}
}

func writeText(path, text, weightsPath string, weights npu.Feed) error {
	if len(weights) == 0 {
		return fileio.WriteBytes(path, "IR text", []byte(text))
	}
	text = strings.Replace(text, "\n", "\nweights "+strconv.Quote(filepath.Base(weightsPath))+"\n", 1)
	return writeBoth(path, "IR text", []byte(text), weightsPath, func() error { return models.WriteArrays(weightsPath, weights) })
}
