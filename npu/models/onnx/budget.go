package onnx

import "npulab/npu"

// A few bytes of a file can ask for a long table or an unrolled recurrence, so
// all that loading makes and computes is paid for from one budget, in bytes.
const (
	baseBudget    = 256 << 20
	budgetPerByte = 4 // of the model's files, so that weights can be unpacked

	nodeCost  = 1 << 10 // of a node of the graph
	visitCost = 256     // of looking at one again
)

// A graph compares each new input or output with those that it has. Inputs may be weights, so they get more room.
const maxInputs, maxOutputs = 1 << 15, 1 << 13

// afford refuses the model unless cost is left in the budget.
func (b *builder) afford(cost int) {
	if budget := baseBudget + budgetPerByte*(b.fileSize+b.external.total); b.spent+int64(cost) > budget {
		refuse("the model's tables, constant arithmetic and unrolled steps are over the loading budget of %d MiB; "+
			"use shorter sequences or smaller shapes, or store computed tables as weights", budget>>20)
	}
}

func (b *builder) spend(cost int) {
	b.afford(cost)
	b.spent += int64(cost)
}

// payFor charges the budget for the new nodes and constants that v depends on. They are
// made first, so one ONNX node can exceed the budget, but only within its operator's own limits.
func (b *builder) payFor(v *npu.Value) {
	if b.paid[v] {
		return
	}
	b.paid[v] = true
	if b.spend(nodeCost); v.Data() != nil {
		b.spend(len(v.Data().Bytes()))
	}
	for _, in := range v.Inputs() {
		b.payFor(in)
	}
}
