package decoder

import (
	"fmt"
	"slices"

	"npulab/npu"
)

// experts describes a mixture of experts. Its count is 0 in a dense model.
type experts struct {
	count, active int
	inner, shared int // the widths of an expert, and of the one that every token uses
}

func readExperts(s settings) experts {
	e := experts{count: s.count("num_experts", 0, maxSize), shared: s.count("shared_expert_intermediate_size", 0, maxSize)}
	if e.count > 0 {
		e.active, e.inner = s.count("num_experts_per_tok", 1, e.count), s.size("moe_intermediate_size", s.size("intermediate_size", 0))
	}
	return e
}

func (e experts) routes(s settings, layer int) bool {
	return e.count > 0 && (layer+1)%s.size("decoder_sparse_step", 1) == 0 && !slices.Contains(s.list("mlp_only_layers"), any(float64(layer)))
}

// mixture has the work and the storage of a mixture of experts, but not its
// values: shapes are fixed, so the tokens' choices are distributed evenly in place of
// the router's. Experts that get none are an output, which keeps them in memory.
func (b *builder) mixture(i int, x *npu.Value) *npu.Value {
	name, e, tokens := layerName(i, "mlp"), b.experts, b.Batch*b.Tokens
	choices := tokens * e.active
	scores := b.linear(name+".router", x, e.count, false)
	y := b.within(name+".route", "Route", func() *npu.Value {
		shares := npu.Reshape(npu.Slice(npu.Softmax(scores, 1), 1, 0, e.active, 1), tokens, e.active, 1)
		dispatched := npu.Reshape(npu.Broadcast(npu.Reshape(x, tokens, 1, b.hidden), tokens, e.active, b.hidden), choices, b.hidden)
		var results []*npu.Value
		first, row := 0, 0
		for _, group := range []struct{ experts, rows int }{{choices % e.count, choices/e.count + 1}, {e.count - choices%e.count, choices / e.count}} {
			switch groupName := fmt.Sprintf("%s.experts.%d-%d", name, first, first+group.experts-1); {
			case group.experts == 0:
			case group.rows == 0:
				idle := layerName(i, "mlp.idle_experts")
				b.g.SetPortRole(idle, npu.IdleExperts)
				b.g.Output(idle, b.g.ShapeOnly(groupName, b.dtype, group.experts, 3, b.hidden, e.inner))
			default:
				rows := npu.Reshape(npu.Slice(dispatched, 0, row, group.experts*group.rows, 1), group.experts, group.rows, b.hidden)
				results = append(results, npu.Reshape(b.expertGroup(groupName, rows, group.experts), -1, b.hidden))
			}
			first, row = first+group.experts, row+group.experts*group.rows
		}
		all := results[0]
		if len(results) > 1 {
			all = npu.Concat(0, results...)
		}
		return npu.Reshape(npu.ReduceSum(npu.Mul(npu.Reshape(all, tokens, e.active, b.hidden), shares), 1), tokens, b.hidden)
	})
	if e.shared == 0 {
		return y
	}
	shared, gate := b.mlp(name+".shared_expert", x, layer{inner: e.shared}), b.linear(name+".shared_expert_gate", x, 1, false)
	return b.within(name+".shared_expert_sum", "Add", func() *npu.Value { return npu.Add(y, npu.Mul(npu.Sigmoid(gate), shared)) })
}

// expertGroup runs x, [experts, rows, hidden], through an MLP for each expert.
func (b *builder) expertGroup(name string, x *npu.Value, experts int) *npu.Value {
	linear := func(part string, x *npu.Value, outputs int) *npu.Value {
		return b.within(name+part, "MatMul", func() *npu.Value {
			return npu.MatMul(x, b.weight(name+part+".weight", experts, width(x), outputs))
		})
	}
	inner := b.activate(name+".act", linear(".gate_proj", x, b.experts.inner), linear(".up_proj", x, b.experts.inner))
	return linear(".down_proj", inner, b.hidden)
}
