package decoder

import (
	"math"
	"slices"

	"npulab/npu"
	"npulab/npu/layout"
)

// mixtureTraits are the parts of a mixture of experts that no field sets.
type mixtureTraits struct {
	sigmoid      bool // a router's scores are sigmoids, and not a softmax
	normalized   bool // a token's weights add up to 1
	corrected    bool // the choice goes by the scores plus a bias, in F32
	weighsInputs bool // the weights scale what goes into the experts, and not what comes out
	biased       bool // the router and the experts have biases
	alwaysShared bool // there is one shared expert, as wide as the others
	// A stack of stored matrices is [experts, inputs, outputs] if stackedInputsFirst,
	// and has the outputs of the gate and of the up projection by turns if alternating.
	stackedInputsFirst, alternating bool
}

// experts describes a mixture of experts. Its count is 0 in a dense model.
type experts struct {
	mixtureTraits
	count, active int
	inner, shared int  // the widths of an expert, and of the one that every token uses
	sharedGate    bool // that one has a weight of its own
	// A token chooses within its activeSets best of so many sets of experts.
	sets, activeSets int
	scale            float64 // of the weights
	// limit, if it is not 0, clamps the operands of an activation that is (up + 1) · gate · sigmoid(slope · gate).
	limit, slope float64
}

func readExperts(s settings, traits mixtureTraits) experts {
	e := experts{mixtureTraits: traits, count: s.count("num_experts", 0, maxExperts)}
	if e.count == 0 {
		return e
	}
	e.active, e.inner = s.count("num_experts_per_tok", 1, e.count), s.size("moe_intermediate_size", s.size("intermediate_size", 0))
	e.shared = s.count("shared_expert_intermediate_size", 0, maxSize)
	if e.sharedGate = e.shared > 0; e.alwaysShared {
		e.shared = e.inner
	} else if !e.sharedGate {
		e.shared = e.inner * s.count("n_shared_experts", 0, maxExperts)
	}
	e.normalized, e.scale = e.normalized || s.flag("norm_topk_prob"), s.number("routed_scaling_factor", 1)
	e.limit, e.slope = s.number("swiglu_limit", 0), s.number("swiglu_alpha", 0)
	e.sets, e.activeSets = s.size("n_group", 1), s.size("topk_group", 1)
	if e.count%e.sets != 0 || e.activeSets > e.sets || e.active > e.count/e.sets*e.activeSets || e.sets > 1 && e.count < 2*e.sets {
		s.fail("%d of %d experts cannot be chosen within topk_group = %d of n_group = %d equal groups of two or more", e.active, e.count, e.activeSets, e.sets)
	}
	return e
}

// Experts returns the number of experts in each mixture, or 0 in a dense model.
func (m *Model) Experts() int {
	if !slices.ContainsFunc(m.layers, func(l layer) bool { return l.routed }) {
		return 0
	}
	return m.experts.count
}

// maxExperts is far above any real model's.
const maxExperts = 1 << 12

// routes reports whether a layer has a mixture in place of one MLP.
func (e experts) routes(s settings, layer int) bool {
	listed := func(key string) bool { return slices.Contains(s.list(key), any(float64(layer))) }
	if s.has("moe_layers") {
		return e.count > 0 && listed("moe_layers")
	}
	return e.count > 0 && (layer+1)%s.size("decoder_sparse_step", 1) == 0 && !listed("mlp_only_layers") && layer >= s.count("first_k_dense_replace", 0, maxSize)
}

// blockOverhead is what reading a block's weights counts as, in rows. It balances spare rows against weights that are read again.
const blockOverhead = 32

// blocks returns the room for the choices of so many tokens.
func (e experts) blocks(tokens, groups int, even bool) npu.Blocks {
	each := e.count / groups
	if even {
		choices := busiest(tokens*e.active, groups)
		return npu.Blocks{Experts: e.count, Groups: groups, Count: min(choices, each), Rows: layout.CeilDiv(choices, each)}
	}
	// All choices may fall in one group, and each expert that has any may leave all but one row of its last block spare.
	choices := tokens * min(e.active, each)
	best := npu.Blocks{Experts: e.count, Groups: groups, Count: choices, Rows: 1}
	for rows := 2; rows < 2*tokens; rows *= 2 {
		b := best
		b.Rows = min(rows, tokens)
		b.Count = min(each*layout.CeilDiv(tokens, b.Rows), (choices+min(each, choices)*(b.Rows-1))/b.Rows)
		if b.Count*(b.Rows+blockOverhead) < best.Count*(best.Rows+blockOverhead) {
			best = b
		}
	}
	return best
}

// busiest returns how many of n choices the busiest of some groups has on average, if each falls at random. The other groups' chips wait for that one.
func busiest(n, groups int) int {
	p, mean := 1/float64(groups), 0.0
	if groups == 1 {
		return n
	}
	logFactorial := func(k int) float64 { x, _ := math.Lgamma(float64(k + 1)); return x }
	// The groups' counts are taken as independent binomials.
	for k, atMost := 0, 0.0; k < n && atMost < 1-1e-9; k++ {
		atMost += math.Exp(logFactorial(n) - logFactorial(k) - logFactorial(n-k) + float64(k)*math.Log(p) + float64(n-k)*math.Log1p(-p))
		mean += 1 - math.Pow(atMost, float64(groups))
	}
	return max(int(math.Round(mean)), layout.CeilDiv(n, groups))
}

// mixture takes each row of x through the experts that the router chooses for it.
func (b *builder) mixture(i int, x *npu.Value) *npu.Value {
	name, e, tokens := layerName(i, "mlp"), b.experts, b.Batch*b.Tokens
	room := e.blocks(tokens, b.ExpertGroups, b.EvenRouting)
	choices, weights := b.route(i, x)
	var ids, rows *npu.Value
	sorted := b.within(name+".dispatch", "Route", func() *npu.Value {
		source := x
		if e.weighsInputs { // each choice is then a token of its own
			source, choices = npu.Reshape(npu.Mul(npu.Reshape(x, tokens, 1, b.hidden), weights), -1, b.hidden), npu.Reshape(choices, -1, 1)
		}
		if room.Groups > 1 || room.Rows > 1 {
			var owners *npu.Value
			ids, owners, rows = b.sortChoices(choices, room)
			if owners == nil { // there is one token
				return npu.Broadcast(source, room.Groups, room.Count, 1, b.hidden)
			}
			return npu.Gather(source, owners, 0)
		}
		// With a block for each choice there is nothing to sort.
		ids, source = npu.Reshape(choices, 1, -1), npu.Reshape(source, tokens, -1, b.hidden)
		return npu.Reshape(npu.Broadcast(source, tokens, e.active, b.hidden), 1, room.Count, 1, b.hidden)
	})
	results := b.expertMLP(i, sorted, ids)
	y := b.within(name+".combine", "Combine", func() *npu.Value {
		y := npu.Reshape(results, -1, b.hidden)
		if rows != nil {
			y = npu.Gather(y, rows, 0)
		}
		if y = npu.Reshape(y, tokens, e.active, b.hidden); !e.weighsInputs {
			y = npu.Mul(y, weights)
		}
		if e.active > 1 {
			y = npu.ReduceSum(y, 1)
		}
		return npu.Reshape(y, tokens, b.hidden)
	})
	if e.shared == 0 {
		return y
	}
	shared := b.mlp(name+".shared_expert", x, layer{inner: e.shared})
	if e.sharedGate {
		gate := b.within(name+".shared_expert_gate", "Route", func() *npu.Value {
			return npu.Sigmoid(npu.MatMul(x, b.column(name+".shared_expert_gate.weight")))
		})
		shared = b.within(name+".shared_expert_sum", "Add", func() *npu.Value { return npu.Mul(shared, gate) })
	}
	return b.add(name+".shared_expert_sum", y, shared)
}

// expertMLP takes each block of x, [groups, blocks, rows, hidden], through its expert.
func (b *builder) expertMLP(i int, x, ids *npu.Value) *npu.Value {
	name, e := layerName(i, "mlp.experts."), b.experts
	linear := func(part, kind string, x *npu.Value, outputs int) *npu.Value {
		return b.within(name+part, kind, func() *npu.Value {
			y := npu.MatMul(x, npu.Experts(b.expertMatrices(i, part, width(x), outputs), ids))
			if e.biased {
				return npu.Add(y, npu.Experts(b.expertBiases(i, part, outputs), ids))
			}
			return y
		})
	}
	gate, up := linear("gate_proj", "MatMul", x, e.inner), linear("up_proj", "MatMul", x, e.inner)
	if e.limit == 0 {
		return linear("down_proj", "Experts", b.activate(name+"act", gate, up), b.hidden)
	}
	return linear("down_proj", "Experts", b.within(name+"act", "Activation", func() *npu.Value {
		number := func(v float64) *npu.Value { return b.g.Scalar(b.dtype, v) }
		gate, up = npu.Min(gate, number(e.limit)), npu.Min(npu.Max(up, number(-e.limit)), number(e.limit))
		return npu.Mul(npu.Mul(gate, npu.Sigmoid(times(gate, e.slope))), npu.Add(up, number(1)))
	}), b.hidden)
}

// column returns a matrix with one output, which a GGUF file may hold as a vector.
func (b *builder) column(name string) *npu.Value {
	if b.weights.has(name) && len(b.weights.tensors[b.weights.translate(name)].Shape) == 1 {
		return npu.Reshape(b.weight(name, b.hidden), b.hidden, 1)
	}
	return b.matrix(name, b.hidden, 1)
}
