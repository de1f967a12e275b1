package compiler

import (
	"fmt"

	"npulab/npu/precision"
	"npulab/npu/tile"
)

// level is the form that a pass leaves.
type level int

const (
	graphLevel   level = iota // compilation.sunk, or Program.Graph before there is one
	tileLevel                 // Program.Tiles
	programLevel              // the rest of Program
)

// pass is one step of a compilation. One that is not required only saves cycles.
type pass struct {
	name     string
	level    level
	required bool
	run      func(*compilation) error
	does     string
}

var passes = []pass{
	{"expand", graphLevel, true, expand, "writes composite operators as primitives"},
	{"fold-constants", graphLevel, false, foldConstants, "computes once, on the way into the program, what depends on no input"},
	{"cast", graphLevel, true, castToDevice, "writes in the roundings that the device's types force"},
	{"fuse-attention", graphLevel, false, fuseAttention, "joins product, softmax and product by an online softmax, so that the scores are never stored"},
	{"split-sums", graphLevel, true, splitSums, "writes a very long float sum as a sum of partial sums, so that it keeps its digits"},
	{"sink-views", graphLevel, false, sinkViews, "moves reshapes and transposes below the operators that can finish a product"},
	{"fuse-elementwise", graphLevel, false, fuseElementwise, "joins chains of element-wise operators"},
	{"fuse-epilogues", graphLevel, false, fuseEpilogues, "finishes a product's tiles before they leave the core"},
	{"tile", tileLevel, true, tileGraph, "turns each group of fused operators into loops over the smallest tiles that fill its unit"},
	{"search-tiles", tileLevel, false, searchTiles, "searches tile sizes, loop orders and matrix units"},
	{"pack-weights", tileLevel, false, packWeights, "stores weights in the blocks that are read"},
	{"map-units", tileLevel, true, eachKernel((*compilation).mapUnits), "gives a matrix or a vector unit to each operation that has none"},
	{"use-simt", tileLevel, false, useSIMT, "takes gathers from the host to a vector unit's threads"},
	{"fuse-registers", tileLevel, false, eachKernel((*compilation).mergeMaps), "makes one instruction of an expression, whose parts then stay in registers"},
	{"spread-cores", tileLevel, false, eachKernel((*compilation).spread), "deals independent blocks to the cores"},
	{"keep-on-chip", tileLevel, false, keepOnChip, "keeps activations on chip between kernels, where there is room and it pays"},
	{"place", programLevel, true, placeKernels, "gives each tile its memory and that memory's layout, and inserts the moves"},
	{"share-rows", programLevel, false, eachRoutine((*compilation).shareRows), "shares each tile's rows among the vector units that one matrix unit feeds"},
	{"pipeline", programLevel, false, eachRoutine((*compilation).skewLoops), "starts a loop's next product while the vector unit works on the last"},
	{"multi-buffer", programLevel, false, eachRoutine((*compilation).multiBuffer), "gives buffers more slots, so that filling overlaps use"},
	{"plan-memory", programLevel, true, planMemory, "gives addresses, shared by what is never live at once"},
	{"synchronize", programLevel, true, eachRoutine((*compilation).serialize), "makes each statement wait for the one before it"},
	{"minimal-waits", programLevel, false, eachRoutine((*compilation).synchronize), "keeps only the waits that the data needs"},
	{"check", programLevel, true, check, "looks for races, deadlocks and bad accesses"},
}

// eachKernel makes a pass of an edit, which leaves alone the kernels that were placed by hand.
func eachKernel(edit func(*compilation, *tile.Kernel) error) func(*compilation) error {
	return func(c *compilation) error {
		for _, k := range c.Tiles.Kernels {
			if k.Manual {
				continue
			}
			if err := edit(c, k); err != nil {
				return fmt.Errorf("kernel %s: %w", k.Name, err)
			}
		}
		return nil
	}
}

// eachRoutine does the same for routines.
func eachRoutine(edit func(*compilation, *placed)) func(*compilation) error {
	return func(c *compilation) error {
		for i, r := range c.Routines {
			if k := c.kernelOf(i); !k.Manual {
				edit(c, &placed{Routine: r, kernel: k})
			}
		}
		return nil
	}
}

// kernelOf returns the kernel that a routine was placed from. One that a user's pass added counts as placed by hand.
func (c *compilation) kernelOf(routine int) *tile.Kernel {
	if routine < len(c.Tiles.Kernels) {
		return c.Tiles.Kernels[routine]
	}
	return &tile.Kernel{Manual: true}
}

func expand(c *compilation) (err error) {
	c.Graph, err = plainAttention(c.Model)
	if err == nil {
		err = c.keepF32()
	}
	if stock := c.Device.StockType; err == nil && stock != 0 {
		c.Graph, err = precision.Narrow(c.Graph, stock, precision.ByDevice, c.keepsF32)
	}
	if err == nil {
		c.Graph, err = scaleOnArray(c.machine, c.Graph)
	}
	if err == nil {
		c.Graph, err = c.Graph.Primitives()
	}
	if err == nil {
		c.Graph, err = c.machine.InOwnFloats(c.Graph)
	}
	c.sunk = c.Graph
	return err
}

func check(c *compilation) error {
	if !c.allowOverflow {
		if err := c.CheckFit(); err != nil {
			return err
		}
	}
	return c.Check()
}
