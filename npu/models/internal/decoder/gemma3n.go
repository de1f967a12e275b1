package decoder

import (
	"fmt"
	"math"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
)

// streams describes what Gemma 3n adds: several residual streams (AltUp), a
// low-rank branch beside attention (LAuReL), and an embedding for each layer.
// Its count is 0 in other models.
type streams struct {
	count, laurelRank      int
	layerVocab, layerWidth int
	scaleCorrected         bool
}

func readStreams(s settings) streams {
	if _, ok := s.fields["altup_num_inputs"]; !ok {
		return streams{}
	}
	return streams{
		count: s.count("altup_num_inputs", 1, maxStreams), laurelRank: s.size("laurel_rank", 0),
		layerVocab: s.size("vocab_size_per_layer_input", 0), layerWidth: s.size("hidden_size_per_layer_input", 0),
		scaleCorrected: s.flag("altup_correct_scale"),
	}
}

// shareCaches has each late layer read the cache of the last early one with its window.
func (c *config) shareCaches(s settings) {
	owners := len(c.layers) - s.count("num_kv_shared_layers", 0, len(c.layers))
	lastOwner := map[int]int{}
	for i, l := range c.layers {
		if i < owners {
			lastOwner[l.window] = i
		}
		owner, ok := lastOwner[l.window]
		if !ok {
			s.fail("num_kv_shared_layers leaves layer %d no earlier layer of its type to share with", i)
		}
		c.layers[i].cacheOwner = owner
	}
}

func (c *config) readSparsity(s settings) {
	const key = "activation_sparsity_pattern"
	for i := range c.layers {
		sparsity := s.item(key, i, len(c.layers)).number(key, 0)
		if !s.has(key) && i < 10 && len(c.layers) > 10 {
			sparsity = 0.95
		}
		if sparsity >= 1 {
			s.fail("%s must be below 1, not %v", key, sparsity)
		}
		c.layers[i].sparsity = sparsity
	}
}

// sparsify zeroes the given share of each row, taking the row to be normally distributed.
func (b *builder) sparsify(name string, x *npu.Value, share float64) *npu.Value {
	if share == 0 {
		return x
	}
	return b.within(name, "Sparsity", func() *npu.Value {
		x = wide(x)
		centred := npu.Sub(x, npu.ReduceMean(x, -1))
		return b.rounded(npu.ReLU(npu.Sub(centred, times(npu.Sqrt(meanSquare(centred)), math.Sqrt2*math.Erfinv(2*share-1)))))
	})
}

// meanSquare is in F32, since squares soon outgrow F16.
func meanSquare(x *npu.Value) *npu.Value {
	x = wide(x)
	return npu.ReduceMean(npu.Mul(x, x), -1)
}

// streamLayers is all the layers. Streams are [tokens, streams, hidden], and only the first is computed on.
func (b *builder) streamLayers(x *npu.Value) *npu.Value {
	inputs := b.layerInputs(x)
	all := b.projectStreams("altup_projections", slices.Repeat([]*npu.Value{x}, b.streams.count))
	for i := range b.layers {
		all = b.streamLayer(i, all, npu.Reshape(npu.Slice(inputs, 1, i, 1, 1), -1, b.streams.layerWidth))
	}
	each := lists.Map(lists.Range(0, b.streams.count), func(j int) *npu.Value { return b.stream(all, j) })
	return b.within("altup_mean", "ReduceMean", func() *npu.Value {
		return npu.Reshape(npu.ReduceMean(b.projectStreams("altup_unembed_projections", each), 1), -1, b.hidden)
	})
}

func (b *builder) stream(all *npu.Value, j int) *npu.Value {
	return npu.Reshape(npu.Slice(all, 1, j, 1, 1), -1, b.hidden)
}

// projectStreams stacks the streams, all but the first projected and brought to the first's magnitude.
func (b *builder) projectStreams(name string, each []*npu.Value) *npu.Value {
	return b.within(name, "AltUp", func() *npu.Value {
		target := npu.Sqrt(meanSquare(each[0]))
		for j, x := range each {
			if j > 0 {
				x = b.linear(fmt.Sprintf("%s.%d", name, j-1), x, b.hidden, false)
				x = b.rounded(npu.Mul(wide(x), npu.Div(target, npu.Sqrt(npu.Max(meanSquare(x), b.g.Scalar(npu.F32, 1e-5))))))
			}
			each[j] = npu.Reshape(x, -1, 1, b.hidden)
		}
		return npu.Concat(1, each...)
	})
}

// layerInputs returns each layer's own embedding of the tokens, [tokens, layers, layerWidth].
func (b *builder) layerInputs(x *npu.Value) *npu.Value {
	s, layers := b.streams, len(b.layers)
	projected := b.linear("per_layer_model_projection", x, layers*s.layerWidth, false)
	return b.within("embed_tokens_per_layer", "Embedding", func() *npu.Value {
		projected = npu.Reshape(times(projected, 1/math.Sqrt(float64(b.hidden))), -1, layers, s.layerWidth)
		ids := npu.Where(npu.Less(b.ids, b.g.Scalar(npu.I64, float64(s.layerVocab))), b.ids, b.g.Scalar(npu.I64, 0))
		rows := npu.Reshape(b.lookUp("embed_tokens_per_layer.weight", s.layerVocab, layers*s.layerWidth, ids), -1, layers, s.layerWidth)
		return times(npu.Add(b.norm("per_layer_projection_norm", projected), timesRounded(rows, math.Sqrt(float64(s.layerWidth)))), 1/math.Sqrt2)
	})
}

func (b *builder) streamLayer(i int, all, input *npu.Value) *npu.Value {
	n := b.streams.count
	predicted := b.within(layerName(i, "altup.predict"), "AltUp", func() *npu.Value {
		mixing := npu.Reshape(b.coefficients(i, "prediction_coefs", b.stream(all, 0), n*n), -1, n, n)
		return npu.Add(npu.MatMul(mixing, all), all)
	})
	first := b.stream(predicted, 0)
	normed := b.norm(layerName(i, "attn_norm"), first)
	low := b.linear(layerName(i, "laurel.linear_left"), normed, b.streams.laurelRank, false)
	laurel := b.norm(layerName(i, "laurel.post_laurel_norm"), b.linear(layerName(i, "laurel.linear_right"), low, b.hidden, false))
	attended := b.attention(i, normed)
	x := b.within(layerName(i, "attn_residual"), "Add", func() *npu.Value {
		return times(npu.Add(npu.Add(first, attended), npu.Add(normed, laurel)), 1/math.Sqrt2)
	})
	x = b.feedForward(i, x, x)
	return b.within(layerName(i, "altup.correct"), "AltUp", func() *npu.Value {
		gains := npu.Reshape(npu.Add(b.coefficients(i, "correction_coefs", x, n), b.g.Scalar(b.dtype, 1)), -1, n, 1)
		corrected := npu.Add(npu.Mul(npu.Reshape(npu.Sub(x, first), -1, 1, b.hidden), gains), predicted)
		allButFirst := slices.Repeat([]float64{1}, n)
		allButFirst[0] = 0
		added := npu.Reshape(b.gateLayerInput(i, b.stream(corrected, 0), input), -1, 1, b.hidden)
		return npu.Add(corrected, npu.Mul(added, npu.Reshape(b.constant("", b.dtype, allButFirst), n, 1)))
	})
}

// coefficients are those by which the router mixes the streams.
func (b *builder) coefficients(i int, part string, x *npu.Value, count int) *npu.Value {
	x = times(b.norm(layerName(i, "altup.router_norm"), x), 1/float64(b.hidden))
	return b.linear(layerName(i, "altup."+part), npu.Tanh(b.linear(layerName(i, "altup.modality_router"), x, b.streams.count, false)), count, false)
}

func (b *builder) gateLayerInput(i int, x, input *npu.Value) *npu.Value {
	if b.streams.scaleCorrected {
		x = npu.Mul(x, b.weight(layerName(i, "altup.correct_output_scale"), b.hidden))
	}
	gate := b.linear(layerName(i, "per_layer_input_gate"), x, b.streams.layerWidth, false)
	y := b.linear(layerName(i, "per_layer_projection"), b.activate(layerName(i, "per_layer_act"), gate, input), b.hidden, false)
	return b.norm(layerName(i, "post_per_layer_input_norm"), y)
}
