package compiler

import (
	"slices"

	"npulab/npu/compiler/internal/fixedpoint"
	"npulab/npu/compiler/internal/lower"
	"npulab/npu/compiler/internal/network"
	"npulab/npu/compiler/internal/rewrite"
	"npulab/npu/compiler/internal/tiler"
)

// level is the form that a pass leaves.
type level int

const (
	graphLevel   level = iota // compilation.graph
	tileLevel                 // Program.Tiles
	programLevel              // the rest of Program
)

func (l level) String() string {
	return [...]string{graphLevel: "graph", tileLevel: "tiles", programLevel: "program"}[l]
}

// pass is one step of a compilation. One that is not required only saves cycles.
type pass struct {
	name, does string
	level      level
	required   bool

	// kernel, if it has a Run, edits each kernel in turn. The search runs it on its candidates too.
	kernel lower.Pass
	// whole, if set, then works on all of the level.
	whole func(*compilation) error
	// announce, if set, tells earlier passes that this one will run.
	announce func(*compilation)
	// redoesPrevious says that this pass discards the result of the one before it. That one
	// then runs only for [Trace] and [VerifyEach], which look at every pass's result.
	redoesPrevious bool

	// off and foreign are set in a compilation's own copy of the list. A foreign pass is a user's.
	off, foreign bool
}

// passes lists the compiler's own passes in order. Each is implemented in a file of its name.
var passes = []pass{
	{name: "fixed-point", level: graphLevel, does: "replaces the floats between a quantized model's integers by requantizations and tables",
		whole: fixedPoint},
	{name: "expand", level: graphLevel, required: true, does: "writes composite operators as primitives",
		whole: expand},
	{name: "fold-constants", level: graphLevel, does: "computes once, on the way into the program, what depends on no input",
		whole: onGraph(rewrite.FoldConstants)},
	{name: "compute-functions", level: graphLevel, does: "writes exp and its kin in the operators that a vector unit has, where they would go to a slower host",
		whole: onGraph(rewrite.ComputeFunctions)},
	{name: "quantize-products", level: graphLevel, does: "takes a quantized model's large products of two activations from the host to an array that rounds them to 8 bits",
		whole: onGraph(rewrite.QuantizeProducts)},
	{name: "cast", level: graphLevel, required: true, does: "writes in the roundings that the device's types force",
		whole: onGraph(rewrite.Cast)},
	{name: "fuse-attention", level: graphLevel, does: "joins product, softmax and product by an online softmax, so that the scores are never stored",
		whole: onGraph(rewrite.FuseAttention)},
	{name: "skip-masked", level: graphLevel, does: "cuts a fused attention into bands of queries, each with only the keys that its mask may show",
		whole: onGraph(rewrite.SkipMasked)},
	{name: "split-sums", level: graphLevel, required: true, does: "writes a very long float sum as a sum of partial sums, so that it keeps its digits",
		whole: onGraph(rewrite.SplitSums)},
	{name: "split-activations", level: graphLevel, does: "writes a few float rows as digits of 8 bits, so that integer weights need not be widened to floats",
		whole: onGraph(rewrite.SplitActivations)},
	{name: "spread-sums", level: graphLevel, does: "shares a sum, or an attention's keys, among cores that its results are too few to fill",
		whole: onGraph(rewrite.SpreadSums)},
	{name: "sink-views", level: graphLevel, does: "moves reshapes and transposes below the operators that can finish a product",
		whole: onGraph(rewrite.SinkViews)},
	{name: "fuse-elementwise", level: graphLevel, does: "joins chains of element-wise operators",
		whole: onGraph(rewrite.FuseElementwise)},
	{name: "fuse-epilogues", level: graphLevel, does: "finishes a product's tiles before they leave the core",
		whole:    onGraph(rewrite.FuseEpilogues),
		announce: func(c *compilation) { c.rewriting.WillFuseEpilogues = true }},
	{name: "fuse-rows", level: graphLevel, does: "joins the reductions and element-wise operators that work on the same rows, as in a norm or a softmax",
		whole: onGraph(rewrite.FuseRows)},
	{name: "unpack-weights", level: graphLevel, does: "stores 4-bit weights as bytes, if a vector unit would have to widen them and the cache holds them all anyway",
		whole: onGraph(rewrite.UnpackWeights)},
	{name: "concat-in-place", level: graphLevel, does: "lets a Concat's operands be written straight into its result",
		announce: func(c *compilation) { c.tiling.JoinsInPlace = true }},
	{name: "map-depthwise", level: graphLevel, does: "offers depthwise convolutions to vector units, and to an array as block-diagonal products",
		announce: func(c *compilation) { c.tiling.MapsDepthwise = true }},
	{name: "reuse-panels", level: graphLevel, does: "lets a product keep an operand in a memory on its way to the array, for all the tiles that use it",
		announce: func(c *compilation) { c.tiling.ReusesPanels = true }},
	{name: "tile", level: tileLevel, required: true, does: "turns each group of fused operators into loops over the smallest tiles that fill its unit",
		whole: tileGraph},
	{name: "keep-weights", level: tileLevel, does: "keeps weights on chip from one run to the next, where there is room",
		whole: planNetwork, announce: func(c *compilation) { c.planning.KeepsWeights = true }},
	{name: "stripe", level: tileLevel, does: "runs chains of layers a few rows at a time, through rolling buffers, if whole tensors do not fit",
		whole: planNetwork, announce: func(c *compilation) { c.planning.Stripes = true }},
	{name: "keep-on-chip", level: tileLevel, does: "keeps activations on chip between kernels, where there is room and it pays",
		whole: planNetwork, announce: func(c *compilation) { c.planning.KeepsActivations, c.tiling.BringsIn = true, !c.planning.OnChip }},
	{name: "search-tiles", level: tileLevel, does: "searches tile sizes, loop orders and matrix units",
		whole:    func(c *compilation) error { return c.searcher.SearchTiles(&c.module.Module) },
		announce: func(c *compilation) { c.tiling.WillSearch, c.searcher.Tunes = true, true }},
	{name: "pack-weights", level: tileLevel, does: "stores weights in the blocks that are read",
		whole:    func(c *compilation) error { return tiler.PackWeights(c.module, c.target.Machine) },
		announce: func(c *compilation) { c.tiling.WillPackWeights = true }},
	{name: "balance-cores", level: tileLevel, does: "reorders the axes of a grid whose programs differ in length, so that the cores finish together",
		whole: func(c *compilation) error { return c.searcher.BalanceCores(c.Tiles, c.lowering(c.pending)) }},
	{name: "map-units", level: tileLevel, required: true, does: "gives a matrix or a vector unit to each operation that has none",
		kernel: lower.Pass{Run: lower.MapUnits}},
	{name: "use-simt", level: tileLevel, does: "takes gathers from the host to a vector unit's threads",
		whole: func(c *compilation) error { return lower.UseSIMT(c.target.Machine, c.Tiles) }},
	{name: "fuse-registers", level: tileLevel, does: "makes one instruction of an expression, whose parts then stay in registers",
		kernel:   lower.Pass{Run: lower.FuseRegisters},
		announce: func(c *compilation) { c.target.FusesRegisters = true }},
	{name: "spread-cores", level: tileLevel, does: "distributes independent blocks over the cores",
		kernel:   lower.Pass{Run: lower.SpreadCores},
		announce: func(c *compilation) { c.tiling.WillSpreadCores, c.planning.Distributes = true, true }},
	{name: "prefetch-weights", level: tileLevel, does: "loads a layer's weights during the layer before",
		whole:    func(c *compilation) error { network.Prefetch(&c.module.Module, c.target.Machine); return nil },
		announce: func(c *compilation) { c.planning.Prefetches = true }},
	{name: "place", level: programLevel, required: true, does: "gives each tile its memory and that memory's layout, and inserts the moves",
		kernel: lower.Pass{Run: lower.Place, Manual: true}, whole: startProgram},
	{name: "share-rows", level: programLevel, does: "shares each tile's rows among the vector units that one matrix unit feeds",
		kernel: lower.Pass{Run: lower.ShareRows}},
	{name: "share-units", level: programLevel, does: "gives an idle unit a share of each operation of a unit that is like it",
		kernel: lower.Pass{Run: lower.ShareUnits}},
	{name: "pipeline", level: programLevel, does: "starts a loop's next product while the vector unit works on the last",
		kernel: lower.Pass{Run: lower.SoftwarePipeline}},
	{name: "multi-buffer", level: programLevel, does: "gives buffers more slots, so that filling overlaps use",
		kernel: lower.Pass{Run: lower.MultiBuffer, Stage: lower.Buffers}},
	{name: "plan-memory", level: programLevel, required: true, does: "gives addresses, shared by what is never live at once",
		kernel: lower.Pass{Run: lower.AssignAddresses, Stage: lower.Buffers, Manual: true},
		whole:  func(c *compilation) error { return lower.PlanMemory(c.target.Machine, c.Program) }},
	{name: "delay-stores", level: programLevel, does: "stores a tile an iteration late, if one queue both loads and stores",
		kernel: lower.Pass{Run: lower.DelayStores, Stage: lower.Waits}},
	{name: "synchronize", level: programLevel, required: true, does: "makes each statement wait for the one before it",
		kernel: lower.Pass{Run: lower.Synchronize, Stage: lower.Waits}},
	{name: "minimal-waits", level: programLevel, does: "keeps only the waits that the data needs",
		kernel: lower.Pass{Run: lower.MinimalWaits, Stage: lower.Waits}, redoesPrevious: true},
	{name: "check", level: programLevel, required: true, does: "looks for races, deadlocks and bad accesses",
		whole: check},
}

func onGraph(run func(*rewrite.Graph) error) func(*compilation) error {
	return func(c *compilation) error { return run(c.graph) }
}

// The functions below take the compilation from one level to the next.

func fixedPoint(c *compilation) error {
	if err := c.startRewriting(); err != nil {
		return err
	}
	return c.graph.Replace(fixedpoint.Lower(c.graph.Graph, c.graph.Machine, c.graph.InF32))
}

func expand(c *compilation) error {
	if err := c.startRewriting(); err != nil {
		return err
	}
	return rewrite.Expand(c.graph)
}

func (c *compilation) startRewriting() error {
	if c.graph != nil {
		return nil
	}
	err := c.selectKeptF32()
	c.graph = &rewrite.Graph{Graph: c.Model, Options: c.rewriting}
	return err
}

func tileGraph(c *compilation) (err error) {
	if c.module, err = tiler.Tile(c.graph, &c.searcher, c.tiling); err == nil {
		c.Graph, c.Tiles = c.graph.Reference, c.module.Module.Module
	}
	return err
}

// planNetwork does the work of three passes, which compete for the same memories. The last of them that is on runs it.
func planNetwork(c *compilation) error {
	if slices.ContainsFunc(c.pending, func(p pass) bool { return !p.off && (p.name == "stripe" || p.name == "keep-on-chip") }) {
		return nil
	}
	return network.Plan(&c.module.Module, &c.searcher, c.planning)
}

func startProgram(c *compilation) error {
	c.Inputs, c.Outputs, c.Calls = slices.Clone(c.Tiles.Inputs), slices.Clone(c.Tiles.Outputs), slices.Clone(c.Tiles.Calls)
	c.Tensors = slices.Clone(c.Tiles.Tensors)
	return c.checkPinsUsed()
}
