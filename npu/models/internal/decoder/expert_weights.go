package decoder

import (
	"cmp"
	"fmt"
	"slices"

	"npulab/npu"
	"npulab/npu/ref"
)

// A checkpoint holds a layer's experts in one of three ways:
//
//	apart   experts.N.gate_proj.weight, a matrix for each, as most are published
//	fused   experts.gate_up_proj and experts.down_proj, two stacks, as transformers keeps them
//	split   experts.gate_proj.weight, a stack for each part, as in a GGUF file and in a model of shapes only

// mixtralParts are the names of the parts in Mixtral's own checkpoints.
var mixtralParts = map[string]string{"gate_proj": "w1", "up_proj": "w3", "down_proj": "w2"}

// sharedExpertIn returns the parts of a naming whose shared expert is in the given module.
func sharedExpertIn(module string) map[string]string {
	parts := map[string]string{}
	for part := range mixtralParts {
		parts["mlp.shared_expert."+part] = module + "." + part
	}
	return parts
}

// routerName returns the name of a layer's router among the weights.
func (b *builder) routerName(i int) string {
	if name := layerName(i, "block_sparse_moe.gate"); b.weights.has(name + ".weight") {
		return name
	}
	return layerName(i, "mlp.router")
}

// apartForms are the names that checkpoints give to one part of an expert, whose number is left open.
func apartForms(part string) []string {
	return []string{"mlp.experts.%d." + part, "feed_forward.experts.%d." + part, "block_sparse_moe.experts.%d." + mixtralParts[part]}
}

// apartName returns the name of one expert's matrix, or "" if the checkpoint has stacks.
func (b *builder) apartName(i int, part string, expert int) string {
	for _, form := range apartForms(part) {
		if form = layerName(i, form+".weight"); b.weights.has(fmt.Sprintf(form, 0)) {
			return fmt.Sprintf(form, expert)
		}
	}
	return ""
}

// fusedName returns the name of the stack that holds a part, and how many parts it holds.
func fusedName(i int, part string) (name string, parts int) {
	if part == "down_proj" {
		return layerName(i, "mlp.experts.down_proj"), 1
	}
	return layerName(i, "mlp.experts.gate_up_proj"), 2
}

// unfused takes a part's outputs from an axis of its fused stack.
func (e experts) unfused(stack *npu.Value, part string, axis, outputs int) *npu.Value {
	second := slices.Index([]string{"gate_proj", "up_proj"}, part)
	switch {
	case second < 0:
		return stack
	case e.alternating:
		return npu.Slice(stack, axis, second, outputs, 2)
	}
	return npu.Slice(stack, axis, second*outputs, outputs, 1)
}

// expertMatrices returns one part of all of a layer's experts, as [experts, inputs, outputs].
func (b *builder) expertMatrices(i int, part string, inputs, outputs int) *npu.Value {
	e, split := b.experts, layerName(i, "mlp.experts."+part+".weight")
	if t := b.ready[split]; t != nil {
		return b.g.Const(split, t)
	}
	var stack *npu.Value
	switch fused, parts := fusedName(i, part); {
	case b.weights == nil || b.weights.has(split):
		stack = npu.Transpose(b.narrow(split, e.count, outputs, inputs), 0, 2, 1)
	case b.apartName(i, part, 0) != "":
		each := make([]*npu.Value, e.count)
		for expert := range each {
			each[expert] = b.narrow(b.apartName(i, part, expert), outputs, inputs)
			if b.packing.reordered { // Each has an order of its own, so it needs an axis of its own.
				each[expert] = npu.Reshape(each[expert], 1, outputs, inputs)
			}
		}
		stack = npu.Transpose(npu.Reshape(npu.Concat(0, each...), e.count, outputs, inputs), 0, 2, 1)
	case e.stackedInputsFirst:
		stack = e.unfused(b.narrow(fused, e.count, inputs, parts*outputs), part, 2, outputs)
	default:
		stack = npu.Transpose(e.unfused(b.narrow(fused, e.count, parts*outputs, inputs), part, 1, outputs), 0, 2, 1)
	}
	if stack = b.rounded(stack); b.ready == nil || b.err != nil {
		return stack
	}
	t, err := ref.Eval(stack, b.refOpts...)
	b.ready[split], b.err = t, cmp.Or(b.err, err)
	return b.g.Const(split, t)
}

// expertBiases returns those of one part, as [experts, 1, outputs].
func (b *builder) expertBiases(i int, part string, outputs int) (stack *npu.Value) {
	e := b.experts
	if split := layerName(i, "mlp.experts."+part+".bias"); b.weights == nil || b.weights.has(split) {
		stack = b.weight(split, e.count, outputs)
	} else {
		fused, parts := fusedName(i, part)
		stack = e.unfused(b.weight(fused+"_bias", e.count, parts*outputs), part, 1, outputs)
	}
	return npu.Reshape(stack, e.count, 1, outputs)
}
