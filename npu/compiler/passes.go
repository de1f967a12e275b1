package compiler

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
	{"cast", graphLevel, true, castToDevice, "writes in the roundings that the device's types force"},
	{"sink-views", graphLevel, true, sinkViews, "moves reshapes and transposes below the operators that can finish a product"},
	{"tile", tileLevel, true, tileGraph, "turns each group of fused operators into loops over tiles, on the best unit"},
	{"place", programLevel, true, placeKernels, "gives each tile its memory, and inserts the moves between them"},
	{"plan-memory", programLevel, true, planTensors, "gives addresses, shared by what is never live at once"},
	{"check", programLevel, true, check, "looks for races, deadlocks and bad accesses"},
}

func expand(c *compilation) (err error) {
	c.Graph, err = c.Model.Primitives()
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
