package reading

import (
	"npulab/internal/abort"
	"npulab/npu"
)

const (
	baseBudget    = 256 << 20
	budgetPerByte = 4 // of the model's files, so that weights can be unpacked

	// NodeCost is that of a node of the graph.
	NodeCost  = 1 << 10
	visitCost = 256 // of looking at one again
)

// A graph compares each new input or output with those that it has. Inputs may be weights, so they get more room.
const maxInputs, maxOutputs = 1 << 15, 1 << 13

// CheckPorts refuses a model with no outputs, or with too many inputs or outputs.
func CheckPorts(inputs, outputs int) {
	if outputs == 0 {
		abort.Withf("the model has no outputs")
	}
	if inputs > maxInputs || outputs > maxOutputs {
		abort.Withf("the model has %d inputs and %d outputs, and the limits are %d and %d", inputs, outputs, maxInputs, maxOutputs)
	}
}

// Budget pays for all that loading makes and computes, in bytes, since a few
// bytes of a file can ask for a long table or an unrolled recurrence.
type Budget struct {
	fileBytes func() int64
	spent     int64
	paid      map[*npu.Value]bool
}

// NewBudget returns one that grows with the bytes of the model's files.
func NewBudget(fileBytes func() int64) *Budget {
	return &Budget{fileBytes: fileBytes, paid: map[*npu.Value]bool{}}
}

// Afford refuses the model unless cost is left.
func (b *Budget) Afford(cost int) {
	if budget := baseBudget + budgetPerByte*b.fileBytes(); b.spent+int64(cost) > budget {
		abort.Withf("the model's tables, constant arithmetic and unrolled steps are over the loading budget of %d MiB; "+
			"use shorter sequences or smaller shapes, or store computed tables as weights", budget>>20)
	}
}

// Spend is [Budget.Afford], and takes the cost.
func (b *Budget) Spend(cost int) {
	b.Afford(cost)
	b.spent += int64(cost)
}

// Exempt marks a constant whose bytes have been paid for, and returns it.
func (b *Budget) Exempt(v *npu.Value) *npu.Value {
	b.paid[v] = true
	return v
}

// PayFor charges for the new nodes and constants that v depends on. They are made
// first, so one operator of a file can exceed the budget, but only within its own limits.
func (b *Budget) PayFor(v *npu.Value) {
	if b.paid[v] {
		return
	}
	b.paid[v] = true
	if b.Spend(NodeCost); v.Data() != nil {
		b.Spend(len(v.Data().Bytes()))
	}
	for _, in := range v.Inputs() {
		b.PayFor(in)
	}
}
