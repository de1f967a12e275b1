// Package devices describes accelerators as data: memories, units and groups
// of cores. The built-in devices are files of the format that users write;
// docs/devices.md explains each field.
//
// All times are in cycles of the one clock. Other clock domains become
// fractional rates.
package devices

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"npulab/npu"
)

// formatVersion 2 added a vector unit's MaxPostSteps and Carriers, 3 fixed point, MX and sparsity,
// 4 where tensors may lie, and products on a vector unit, 5 copies by indices, atomic ones, and carriers that broadcast, and 6 links between chips.
const formatVersion = 6

// Device is an accelerator with its host. Its fields may be edited; the
// compiler validates it and works on a copy.
type Device struct {
	FormatVersion int    `yaml:"format_version"`
	Name          string `yaml:"name"`
	Description   string `yaml:"description,omitempty"`
	// Validation is a claim; [Device.Validated] says whether it still holds.
	Validation *Validation `yaml:"validation,omitempty"`
	ClockMHz   float64     `yaml:"clock_mhz"`
	// LaunchCycles is paid once for each run of a program.
	LaunchCycles int `yaml:"launch_cycles,omitempty"`
	// CallCycles is paid for each call of a routine: the cores synchronize, and are given their next kernel.
	CallCycles int `yaml:"call_cycles,omitempty"`
	// TokenLatency is the time that a signal takes from one unit to another.
	TokenLatency int `yaml:"token_latency,omitempty"`
	// TokensPerPair limits a routine's semaphores (tokens) from one unit to another of its group. Zero is no limit.
	TokensPerPair int     `yaml:"tokens_per_pair,omitempty"`
	StaticWatts   float64 `yaml:"static_watts,omitempty"`
	// GlobalMemory names the memory that holds inputs, outputs, and all else that has no other place.
	GlobalMemory string `yaml:"global_memory"`
	// WeightMemory, if set, names the memory that holds the weights instead, such as flash.
	WeightMemory string `yaml:"weight_memory,omitempty"`
	// StockType, if set, is the float type that built-in operators take and give, whatever the model's.
	StockType npu.DType `yaml:"stock_type,omitempty"`
	// Process, such as 7nm, names the preset that gives all the figures of energy and area that the file leaves out.
	Process string `yaml:"process,omitempty"`
	Chip    *Chip  `yaml:"chip,omitempty"`
	// Links join chips like this one, and Chips is how many a language model is spread over. Other models run on one.
	Links []Link `yaml:"links,omitempty"`
	Chips int    `yaml:"chips,omitempty"`

	Memories map[string]*Memory `yaml:"memories"`
	Units    map[string]*Unit   `yaml:"units"`
	Groups   map[string]*Group  `yaml:"groups,omitempty"`
}

// Group is a set of identical cores. What it declares exists once in each.
type Group struct {
	Count int `yaml:"count"`
	// TokenLatency, if set, is the time of a signal into or out of the group,
	// and Tokens limits how many tokens of a routine do that.
	TokenLatency int `yaml:"token_latency,omitempty"`
	Tokens       int `yaml:"tokens,omitempty"`

	Memories map[string]*Memory `yaml:"memories,omitempty"`
	Units    map[string]*Unit   `yaml:"units,omitempty"`
	Groups   map[string]*Group  `yaml:"groups,omitempty"`
}

// Memory is an address space that software manages.
type Memory struct {
	Size Size `yaml:"size"`
	// Bandwidth is shared by all units that touch the memory. Zero leaves only their own rates.
	Bandwidth Rate `yaml:"bandwidth,omitempty"`
	// Latency delays an access's result, but not the unit's next instruction.
	Latency int `yaml:"latency,omitempty"`
	// WriteLatency, if set, is that of a write, which may be acknowledged before it lands.
	WriteLatency *int `yaml:"write_latency,omitempty"`
	// Burst is the least that an access moves: each contiguous row is rounded up to it.
	Burst Size `yaml:"burst,omitempty"`
	// Align is the multiple at which buffers start.
	Align Size `yaml:"align,omitempty"`
	// Lifetime is how long the memory keeps its contents: for an instruction, a call or a run. By default they outlast a run.
	Lifetime Lifetime `yaml:"lifetime,omitempty" flags:"fifo=instruction,tiles_only=call"`
	// Multicast, in a memory of which each core has a copy, is the rate at which a unit can write to all of the copies at once.
	Multicast Rate `yaml:"multicast,omitempty"`
	// Cache stands in front of the global memory.
	Cache *Cache `yaml:"cache,omitempty,flow"`
	// Fractal is the blocked form that an on-chip memory keeps matrices in.
	Fractal   *Fractal `yaml:"fractal,omitempty,flow"`
	PJPerByte float64  `yaml:"pj_per_byte,omitempty"`
	// PJAtSize, if set, is the size at which PJPerByte holds; see [Memory.PJ].
	PJAtSize Size   `yaml:"pj_at_size,omitempty"`
	Block    *Block `yaml:"block,omitempty"`
}

// Lifetime is how long an on-chip memory keeps its contents.
type Lifetime string

// The lifetimes.
const (
	OneInstruction Lifetime = "instruction" // a FIFO, whose tile is loaded again for each use
	OneCall        Lifetime = "call"        // a unit's own buffer, which holds only tiles
	OneRun         Lifetime = "run"         // it keeps tensors between layers, but no weights between runs
)

// IsFIFO reports whether a tile in the memory feeds only one instruction.
func (m *Memory) IsFIFO() bool { return m.Lifetime == OneInstruction }

// Cache is a hardware cache that all cores share. Every access uses its
// bandwidth and energy, and those that miss use the memory's too.
type Cache struct {
	Size      Size `yaml:"size"`
	Bandwidth Rate `yaml:"bandwidth,omitempty"`
	// Latency, if set, is that of a hit. A miss then takes the memory's besides.
	Latency   *int    `yaml:"latency,omitempty"`
	PJPerByte float64 `yaml:"pj_per_byte,omitempty"`
}

// Fractal pads a matrix and cuts it into blocks of Lines lines of LineBytes bytes each.
type Fractal struct {
	// Order is that of the blocks and then that inside one: z for row-major, n for column-major.
	Order     string `yaml:"order"`
	Lines     int    `yaml:"lines"`
	LineBytes Size   `yaml:"line_bytes"`
}

// Unit is an in-order queue of instructions, and what it can do.
type Unit struct {
	// Startup is what each instruction costs the unit besides its work.
	Startup int `yaml:"startup,omitempty"`
	// Latency delays an instruction's result, but not the next instruction.
	Latency int `yaml:"latency,omitempty"`
	// PJPerOp is the energy of one MAC, or of one operator on one element.
	PJPerOp float64 `yaml:"pj_per_op,omitempty"`
	// PJPerCycle is what each of the unit's cells takes in a cycle in which the unit is busy, whether the cell has work or not.
	PJPerCycle float64 `yaml:"pj_per_cycle,omitempty"`
	// Area is that of a cell: one multiplier of a matrix unit, one lane of a vector unit, or all of any other.
	Area Resources `yaml:"area,omitempty,flow"`

	Copy   []Route `yaml:"copy,omitempty"`
	Matrix *Matrix `yaml:"matrix,omitempty"`
	Vector *Vector `yaml:"vector,omitempty"`
	Host   *Host   `yaml:"host,omitempty"`
}

// Route is a path along which a unit copies tiles. A copy gathers, pads and
// transposes as it goes.
type Route struct {
	From string `yaml:"from"`
	To   string `yaml:"to"`
	Rate Rate   `yaml:"rate"`
	// RowCycles is paid for each contiguous row read or written in a memory that has bursts.
	RowCycles float64 `yaml:"row_cycles,omitempty"`
	// Requests is how many bursts may be in flight, each for the latency of its memory. Zero is no limit.
	Requests int `yaml:"requests,omitempty"`
	// Converts lets the copy change the element type.
	Converts bool `yaml:"converts,omitempty"`
	// LineBuffer lets the copy read once what the windows of a convolution in one tile share.
	LineBuffer bool `yaml:"line_buffer,omitempty"`
	// IndexCycles is the time to read an index on chip and make a descriptor of it. With zero, the copy cannot follow indices or a mask.
	IndexCycles float64 `yaml:"index_cycles,omitempty"`
	// Atomic lists the types in which the copy can add to what it would overwrite, or keep the larger or the smaller.
	Atomic []npu.DType `yaml:"atomic,omitempty,flow"`
}

// Dataflow says which operand of an M×K by K×N product stays on the array.
type Dataflow string

// The dataflows.
const (
	WeightStationary Dataflow = "ws" // K on the rows, N on the columns; M streams
	InputStationary  Dataflow = "is" // K on the rows, M on the columns; N streams
	OutputStationary Dataflow = "os" // M on the rows, N on the columns; K streams
)

// UnmarshalText accepts any letter case.
func (f *Dataflow) UnmarshalText(text []byte) error {
	*f = Dataflow(strings.ToLower(string(text)))
	return nil
}

// Matrix is an array of multipliers. A product is cut into parts that fit the
// array, which SCALE-Sim calls folds. Each costs load + stream + fill cycles.
type Matrix struct {
	Rows     int      `yaml:"rows"`
	Cols     int      `yaml:"cols"`
	Dataflow Dataflow `yaml:"dataflow"`
	// Switchable lets a pin choose another dataflow for an operator.
	Switchable bool `yaml:"switchable,omitempty"`
	// LoadCycles puts the stationary operand in place. It defaults to Rows, or 0 if that is the output.
	LoadCycles *int `yaml:"load_cycles,omitempty"`
	// FillCycles is the skew through the array. It defaults to Rows + Cols - 2.
	FillCycles *int `yaml:"fill_cycles,omitempty"`
	// LoadOverlaps says that the next fold loads while this one computes.
	LoadOverlaps bool `yaml:"load_overlaps"`
	// StreamWidth is how many steps of the streamed axis enter in a cycle. It defaults to 1.
	StreamWidth int `yaml:"stream_width,omitempty"`
	// MaxStream limits the streamed axis of one instruction; 1 makes a GEMV unit.
	MaxStream int `yaml:"max_stream,omitempty"`
	// PadsChannels says that a convolution takes each position of its window apart, with the channels in whole blocks of K.
	PadsChannels bool `yaml:"pads_channels,omitempty"`
	// Pixels is the height and the width of the patch of a convolution's results that the array works on at once.
	Pixels []int `yaml:"pixels,omitempty,flow"`
	// Schedule is what the unit's sequencer, or its maker's library, leaves to no search.
	Schedule *Schedule `yaml:"schedule,omitempty,flow"`

	// Sparsity, such as 2:4, lets the array skip the zeros of weights that have that pattern. It implies Decompresses.
	Sparsity npu.Sparsity `yaml:"sparsity,omitempty"`
	// Decompresses lets weights of any N:M pattern lie in global memory without their zeros, and be expanded as they are loaded.
	Decompresses bool `yaml:"decompresses,omitempty"`

	// MaxGroup limits how much of K shares a scale, for a pair that is Stepwise or has an Input.
	MaxGroup int `yaml:"max_group,omitempty"`
	// GroupCycles is paid for each group of scales, as when each is an instruction.
	GroupCycles int `yaml:"group_cycles,omitempty"`
	// DrainWidth is how many sums can leave in a cycle after each product or group, while the next is summed. Zero is no limit.
	DrainWidth float64 `yaml:"drain_width,omitempty"`
	// ChainsGroups lets the groups of a sum stream through an output-stationary array with no gap, so that it fills only once.
	ChainsGroups bool `yaml:"chains_groups,omitempty"`

	// AccumulatorBits is the width of an integer sum, which wraps unless it Saturates. It defaults to 32.
	AccumulatorBits int  `yaml:"accumulator_bits,omitempty"`
	Saturates       bool `yaml:"saturates,omitempty"`
	// Rounding is how sums become a pair's Result: nearest_even (the default), nearest_away or toward_zero.
	Rounding string `yaml:"rounding,omitempty"`

	// A, B and Acc name the memories of the activations, the weights with their scales, and the sums.
	A   string `yaml:"a"`
	B   string `yaml:"b"`
	Acc string `yaml:"acc"`
	// AScales and BScales name the memories of the scales, when both operands have MX scales. They default to A and B.
	AScales string `yaml:"a_scales,omitempty"`
	BScales string `yaml:"b_scales,omitempty"`

	Types []MatrixType `yaml:"types"`
}

// Schedule fixes part of how each product is done, as far as the memories have room. A zero fixes nothing.
type Schedule struct {
	// M, N and K are a tile's sizes, or all of an axis that is shorter.
	M int `yaml:"m,omitempty"`
	N int `yaml:"n,omitempty"`
	K int `yaml:"k,omitempty"`
	// Pixels takes the place of M in a convolution.
	Pixels int `yaml:"pixels,omitempty"`
	// Sums, with M, gives a tile as many columns as make so many results.
	Sums int `yaml:"sums,omitempty"`
	// An operand of at most PreloadA or PreloadB bytes is loaded whole before the array starts.
	PreloadA Size `yaml:"preload_a,omitempty"`
	PreloadB Size `yaml:"preload_b,omitempty"`
	// Dense says that the array takes no depthwise convolution that a vector unit can.
	Dense bool `yaml:"dense,omitempty"`
}

// RoundingMode reads the field Rounding.
func (m *Matrix) RoundingMode() (mode npu.Rounding, err error) {
	if m.Rounding != "" {
		err = mode.UnmarshalText([]byte(m.Rounding))
	}
	return mode, err
}

// MatrixType is a pair of operand types that an array multiplies.
type MatrixType struct {
	A npu.DType `yaml:"a"`
	B npu.DType `yaml:"b"`
	// Result is the float type that sums are rounded to as they leave the accumulator, if any.
	Result npu.DType `yaml:"result,omitempty"`
	// Stepwise keeps the running sum in Result: it is rounded as each group of scales is added.
	Stepwise bool `yaml:"stepwise,omitempty"`
	// Input is the float type in which the unit takes activations, to quantize them to A by itself.
	Input npu.DType `yaml:"input,omitempty"`
	// MXBlock, if set, lets the operands have a scale of e8m0 for each so many terms, which costs no cycles.
	MXBlock int `yaml:"mx_block,omitempty"`
	// RowPacking and ColPacking scale the array for this pair, as when one
	// multiplier holds two narrow weights. They default to 1.
	RowPacking float64 `yaml:"row_packing,omitempty"`
	ColPacking float64 `yaml:"col_packing,omitempty"`
}

// Costs gives the cycles that a lane spends on an element, by operator name
// ("Exp") or, for operators not named, by [npu.Class] ("simple").
type Costs map[string]float64

// Further keys of [Costs].
const (
	MultiplyAdd = "Dot"       // one term of a product's sum
	ByScalar    = "by_scalar" // a simple operator of which one operand is a literal number, and so is never read
)

// Vector runs element-wise operators and reductions on tiles in one memory.
type Vector struct {
	Memory string      `yaml:"memory"`
	Lanes  int         `yaml:"lanes"`
	Types  []npu.DType `yaml:"types,flow"`
	// Cycles also says what the unit can do: it lacks an operator that has no cost.
	Cycles Costs `yaml:"cycles,flow"`
	// Converts lists types that it has no arithmetic for, but can cast to and from.
	Converts []npu.DType `yaml:"converts,omitempty,flow"`
	// LaneBits, if set, is the width of a lane: it takes as many narrower elements as fit.
	LaneBits int `yaml:"lane_bits,omitempty"`
	// Unfused says that an instruction is one operator, from memory to memory.
	Unfused bool `yaml:"unfused,omitempty"`
	// Pipelined says that an instruction's operators are stages that work side by side, so the slowest sets its rate.
	Pipelined bool `yaml:"pipelined,omitempty"`
	// MaxElements, if set, is the most that an instruction takes. Each row of a
	// reduction or of an operator in RowScalar is then an instruction of its own.
	MaxElements int `yaml:"max_elements,omitempty"`
	// RowScalar names operators whose second operand must be one number for each row.
	RowScalar []string `yaml:"row_scalar,omitempty,flow"`
	// AccessCycles is what a lane spends to read an operand or to write the result, beside its arithmetic.
	AccessCycles float64 `yaml:"access_cycles,omitempty"`
	// SIMT lets the unit run gathers as threads, straight on global memory.
	SIMT *SIMT `yaml:"simt,omitempty,flow"`
	// Requantization says that the unit rescales integers in fixed point, and how it rounds: double, single or short.
	// Without it, a device does so only if it has no floats, and rounds twice.
	Requantization npu.Requantization `yaml:"requantization,omitempty"`
	// PostProcessing keeps the unit to the operators that follow a product. Integers can always follow one, since an array passes them on unchanged.
	PostProcessing bool `yaml:"post_processing,omitempty"`
	// Parameters, if set, keeps a post-processing unit to requantizing a product's sums where they lie, in Memory.
	// It names the memory of the unit's other operands, which are constants for each channel.
	Parameters string `yaml:"parameters,omitempty"`
	// MaxPostSteps limits how many operators, reshapes included, it follows the sums through. Zero is no limit.
	MaxPostSteps int `yaml:"max_post_steps,omitempty"`
	// Prebuilt says that the unit runs a vendor's kernels, one for each operator of the model.
	Prebuilt bool `yaml:"prebuilt,omitempty"`
	// Carriers are the prebuilt kernels whose place a user's kernel can take. It takes that of the first that suits it.
	Carriers []Carrier `yaml:"carriers,omitempty"`
	// Programmable says that the unit runs users' kernels. Without such a unit they go to the host.
	Programmable bool         `yaml:"programmable,omitempty"`
	KernelRates  *KernelRates `yaml:"kernel_rates,omitempty,flow"`
}

// Carrier is a stock operator on certain types. A user's kernel of those types gets its layout, chunks and waits.
type Carrier struct {
	// Name is the operator's in OpenVINO IR.
	Name string `yaml:"name"`
	// Op is the element-wise operator of ours that does like work, on the one operand or on each pair in turn.
	Op string `yaml:"op"`
	// In has the type of each operand.
	In  []npu.DType `yaml:"in,flow"`
	Out npu.DType   `yaml:"out"`
	// Broadcast says that the last operand is a `row`, which is repeated for each of the result's, or a `scalar`.
	Broadcast string `yaml:"broadcast,omitempty"`
}

// The values of a carrier's Broadcast.
const (
	BroadcastRow    = "row"
	BroadcastScalar = "scalar"
)

// KernelRates replace a vector unit's own figures for users' kernels. One that is left out stays.
type KernelRates struct {
	Lanes  int         `yaml:"lanes,omitempty"`
	Types  []npu.DType `yaml:"types,omitempty,flow"`
	Cycles Costs       `yaml:"cycles,omitempty,flow"`
}

// SIMT is a vector unit's threads. They move whole lines, at a rate for each copy of the unit.
type SIMT struct {
	Rate Rate `yaml:"rate"`
	Line Size `yaml:"line"`
}

// Host is a CPU. It runs any operator, of any type, straight on global memory.
type Host struct {
	// Rate is how fast it reads and writes global memory.
	Rate         Rate    `yaml:"rate"`
	MACsPerCycle float64 `yaml:"macs_per_cycle"`
	// OpsPerCycle is the rate of element-wise work that costs 1 in Cycles.
	OpsPerCycle float64 `yaml:"ops_per_cycle"`
	Cycles      Costs   `yaml:"cycles,flow"`
}

// Of returns an operator's cost, and whether it has one.
func (c Costs) Of(op *npu.Op) (float64, bool) {
	if cost, ok := c[op.Name]; ok {
		return cost, true
	}
	if cost, ok := c[npu.DoubleRounding.Op().Name]; ok && op.IntegerTernary != nil { // it stands for each rounding
		return cost, true
	}
	cost, ok := c[string(op.Class)]
	return cost, ok
}

// String returns the device's current values as a device file.
func (d *Device) String() string {
	var b strings.Builder
	encoder := yaml.NewEncoder(&b)
	encoder.SetIndent(2)
	if err := encoder.Encode(d); err != nil {
		return fmt.Sprintf("# %v", err)
	}
	return b.String()
}
