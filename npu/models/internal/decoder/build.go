// Package decoder builds the graphs of decoder-only language models, from a
// Hugging Face config and safetensors or from a GGUF file. A family is a row
// of a table, and one builder serves them all.
package decoder

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"npulab/internal/lists"
	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/precision"
	"npulab/npu/ref"
)

// Model is a design and, unless it is shapes only, its weights.
type Model struct {
	Name string
	*config
	weights *checkpoint
}

// Context returns the number of positions that the model was made for.
func (m *Model) Context() int { return m.positions }

// Vocabulary returns the number of logits for a token.
func (m *Model) Vocabulary() int { return m.vocab }

var floatTypes = []npu.DType{npu.F32, npu.F16, npu.BF16}

// DType returns the type of the activations, and of the weights as they are multiplied.
func (m *Model) DType() npu.DType { return m.dtype }

// In returns the model in another of the types F32, F16 and BF16, or as it is for 0.
func (m *Model) In(dtype npu.DType) *Model {
	c := *m.config
	c.dtype = cmp.Or(dtype, c.dtype)
	return &Model{m.Name, &c, m.weights}
}

// HasWeights is false for a model of shapes only.
func (m *Model) HasWeights() bool { return m.weights != nil }

// Windows returns the sizes of the layers' sliding windows, each once.
func (m *Model) Windows() (windows []int) {
	for _, l := range m.layers {
		if l.window > 0 {
			windows = append(windows, l.window)
		}
	}
	return lists.Distinct(windows)
}

// StopTokens returns the ids that end a text.
func (m *Model) StopTokens() []int { return slices.Clone(m.stop) }

func (m *Model) String() string {
	size, cached := m.headSize, fmt.Sprint(m.kvHeads)
	if l := m.latent; l.rank > 0 {
		size, cached = l.plain+l.rotary, fmt.Sprintf("a latent of %d + %d", l.rank, l.rotary)
	}
	text := fmt.Sprintf("%s (%s, %v): %d layers of %d, %d heads of %d (%s for keys and values), vocabulary %d, context %d",
		m.Name, m.family, m.dtype, len(m.layers), m.hidden, m.heads, size, cached, m.vocab, m.positions)
	if m.weights == nil {
		text += ", shapes only"
	}
	return text
}

// Step is one pass over a model: Tokens new tokens in each of Batch sequences, after at most Past cached ones.
type Step struct {
	Batch, Tokens, Past int
	LastOnly            bool
	CacheType           npu.DType
	Window, Sinks       int
	ExpertGroups        int
	EvenRouting         bool
}

const (
	defaultTokens = 128
	maxPositions  = 1 << 20
)

// Graph returns a step's graph, whose outputs are the logits and the new keys and values.
func (m *Model) Graph(step Step) (*npu.Graph, error) {
	return (&builder{Model: m, Step: step, keepsCache: true}).build()
}

// Plain returns a graph from input_ids to logits. The shapes are those that the user gave, by input.
func (m *Model) Plain(shapes map[string][]int) (*npu.Graph, error) {
	step := Step{Batch: 1, Tokens: min(defaultTokens, m.positions)}
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		shape := shapes[name]
		if name != "input_ids" {
			return nil, fmt.Errorf("the model has no input %q%s", name, spell.HintOrList(name, []string{"input_ids"}))
		}
		if len(shape) != 2 || shape[0] < 1 {
			return nil, fmt.Errorf("the shape of input_ids is batch x tokens, such as 1x128, not %v", npu.Shape(shape))
		}
		step = Step{Batch: shape[0], Tokens: shape[1]}
	}
	return (&builder{Model: m, Step: step}).build()
}

func (m *Model) check(s Step) (Step, error) {
	s.Batch, s.CacheType = cmp.Or(s.Batch, 1), cmp.Or(s.CacheType, m.dtype)
	s.ExpertGroups = cmp.Or(s.ExpertGroups, 1)
	switch {
	case s.Batch < 1 || s.Tokens < 1 || s.Past < 0:
		return s, fmt.Errorf("a step needs at least one sequence and one token, not %d of %d after %d", s.Batch, s.Tokens, s.Past)
	case max(s.Batch, s.Tokens, s.Past) > maxPositions || s.Past+s.Tokens > maxPositions:
		return s, fmt.Errorf("%d sequences of %d tokens after %d are over the limit of %d sequences or positions", s.Batch, s.Tokens, s.Past, maxPositions)
	case !slices.Contains(cacheTypes, s.CacheType):
		return s, fmt.Errorf("a KV cache cannot be %v; choose from %v", s.CacheType, cacheTypes)
	case min(s.Window, s.Sinks) < 0 || max(s.Window, s.Sinks) > maxPositions || s.Sinks > 0 && s.Window == 0:
		return s, fmt.Errorf("a window of %d tokens with %d sinks is out of range; each is at most %d, and sinks need a window", s.Window, s.Sinks, maxPositions)
	case s.ExpertGroups < 1 || m.experts.count%s.ExpertGroups != 0:
		return s, fmt.Errorf("the model's %d experts cannot be %d equal groups", m.experts.count, s.ExpertGroups)
	case m.learnedPositions && s.Past+s.Tokens > m.positions:
		return s, fmt.Errorf("the model has %d positions, too few for %d tokens", m.positions, s.Past+s.Tokens)
	}
	return s, nil
}

// builder makes one graph. Activations are matrices with a row for each token
// of each sequence, so that a batch shares one pass over the weights.
//
// As in transformers, what passes between operators has the model's type, and norms,
// attention scores, masks, softmax and the angles of RoPE are worked out in F32.
type builder struct {
	*Model
	Step
	keepsCache bool
	// everyForm asks for all the matrices that any step multiplies by, so that a quantizer's plan serves them all.
	everyForm bool
	// ready, if it is not nil, keeps matrices as cpu_ref multiplies by them, for later graphs.
	ready   map[string]*npu.Tensor
	refOpts []ref.Option

	g                *npu.Graph
	err              error
	ids, positionIDs *npu.Value
	hadamard         *npu.Value
	declared         map[string]*npu.Value // weights, by their names in the graph
	used             map[string]bool       // weights, by their names in the checkpoint
	rotations        map[*rope]rotation
	temperatures     map[temperature]*npu.Value
	masks            map[reach]*npu.Value
	memories         map[int]keyValues // by layer
	kept             []npu.Output      // for the cache
}

func (b *builder) build() (*npu.Graph, error) {
	if b.Step, b.err = b.check(b.Step); b.err != nil {
		return nil, b.err
	}
	b.g, b.declared, b.used, b.kept = npu.NewGraph(b.Name), map[string]*npu.Value{}, map[string]bool{}, nil
	b.rotations, b.masks, b.memories, b.hadamard = map[*rope]rotation{}, map[reach]*npu.Value{}, map[int]keyValues{}, nil
	b.temperatures = map[temperature]*npu.Value{}
	b.g.SetAuthor(b.Model)
	b.ids = b.g.Input("input_ids", npu.I64, b.Batch, b.Tokens)
	if b.Past > 0 {
		b.positionIDs = b.g.Input("position_ids", npu.I64, b.Batch, b.Tokens)
	}
	x := b.embed()
	if b.streams.count > 0 {
		x = b.streamLayers(x)
	} else {
		for i := range b.layers {
			x = b.layer(i, x)
		}
	}
	b.g.Output("logits", b.logits(x))
	for _, kept := range b.kept {
		b.g.Output(kept.Name, kept.Value)
	}
	if err := cmp.Or(b.err, b.g.Err()); err != nil {
		return nil, err
	}
	return b.g, nil
}

func layerName(i int, part string) string { return fmt.Sprintf("layers.%d.%s", i, part) }

func (b *builder) embed() *npu.Value {
	x := b.within("embed_tokens", "Embedding", func() *npu.Value {
		x := b.lookUp("embed_tokens.weight", b.vocab, b.embeddingWidth, b.ids)
		if b.scaleEmbedding {
			return timesRounded(x, math.Sqrt(float64(b.hidden)))
		}
		return times(x, b.multipliers.embedding)
	})
	if b.embeddingWidth != b.hidden {
		x = npu.Reshape(b.linear("project_in", npu.Reshape(x, -1, b.embeddingWidth), b.hidden, false), b.Batch, b.Tokens, b.hidden)
	}
	if b.learnedPositions {
		x = b.within("embed_positions", "Embedding", func() *npu.Value {
			table := b.weight("embed_positions.weight", b.firstPosition+b.positions, b.hidden)
			if b.firstPosition > 0 {
				table = npu.Slice(table, 0, b.firstPosition, b.positions, 1)
			}
			return npu.Add(x, b.atPositions(table))
		})
	}
	return npu.Reshape(x, -1, b.hidden)
}

// atPositions takes from a table the row for each of the step's tokens.
func (b *builder) atPositions(table *npu.Value) *npu.Value {
	if b.Past == 0 {
		return npu.Slice(table, 0, 0, b.Tokens, 1)
	}
	return npu.Gather(table, b.positionIDs, 0)
}

// layer takes the residual stream x through attention and the MLP.
func (b *builder) layer(i int, x *npu.Value) *npu.Value {
	attended := b.join(i, "attn", x, b.attention(i, b.blockInput(i, "attn", x)))
	if b.residual == parallel {
		return b.feedForward(i, x, attended)
	}
	return b.feedForward(i, attended, attended)
}

// blockInput is what a block, "attn" or "mlp", reads of the residual stream.
func (b *builder) blockInput(i int, block string, x *npu.Value) *npu.Value {
	if b.noInputNorms || b.residual == normedSums {
		return x
	}
	return b.norm(layerName(i, block+"_norm"), x)
}

// join adds a block's result y to the residual stream.
func (b *builder) join(i int, block string, stream, y *npu.Value) *npu.Value {
	sum := b.within(layerName(i, block+"_residual"), "Add", func() *npu.Value { return npu.Add(stream, times(y, b.multipliers.residual)) })
	if b.residual == normedSums {
		return b.norm(layerName(i, block+"_norm"), sum)
	}
	return sum
}

// feedForward adds to the residual stream what the MLP makes of x.
func (b *builder) feedForward(i int, x, stream *npu.Value) *npu.Value {
	l, name := b.layers[i], layerName(i, "mlp")
	y := b.blockInput(i, "mlp", x)
	if l.routed {
		y = b.mixture(i, y)
	} else {
		y = b.mlp(name, y, l)
	}
	if b.outputNorms {
		y = b.norm(layerName(i, "mlp_out_norm"), y)
	}
	return b.join(i, "mlp", stream, y)
}

func (b *builder) mlp(name string, x *npu.Value, l layer) *npu.Value {
	var gate, up *npu.Value
	if b.fusedGateUp {
		both := b.linear(name+".gate_up_proj", x, 2*l.inner, b.mlpBias)
		gate, up = npu.Slice(both, 1, 0, l.inner, 1), npu.Slice(both, 1, l.inner, l.inner, 1)
	} else if up = b.linear(name+".up_proj", x, l.inner, b.mlpBias); !b.noGate {
		gate = b.sparsify(name+".sparsity", b.linear(name+".gate_proj", x, l.inner, b.mlpBias), l.sparsity)
	}
	return b.linear(name+".down_proj", b.activate(name+".act", gate, up), b.hidden, b.mlpBias)
}

// activate gives activation(gate) · x, or activation(x) with no gate.
func (b *builder) activate(name string, gate, x *npu.Value) *npu.Value {
	return b.within(name, "Activation", func() *npu.Value {
		if gate == nil {
			return b.activation(x)
		}
		return npu.Mul(b.activation(gate), x)
	})
}

func (b *builder) logits(x *npu.Value) *npu.Value {
	if b.LastOnly && b.Tokens > 1 {
		x = b.within("last_token", "Slice", func() *npu.Value {
			return npu.Reshape(npu.Slice(npu.Reshape(x, b.Batch, b.Tokens, b.hidden), 1, b.Tokens-1, 1, 1), b.Batch, b.hidden)
		})
	}
	if b.finalNorm {
		x = b.norm("norm", x)
	}
	if b.embeddingWidth != b.hidden {
		x = b.linear("project_out", x, b.embeddingWidth, false)
	}
	head := "lm_head.weight"
	if b.tied && !b.weights.has(head) {
		head = "embed_tokens.weight"
	}
	return b.within("lm_head", "MatMul", func() *npu.Value {
		logits := times(wide(npu.MatMul(x, b.matrix(head, b.embeddingWidth, b.vocab))), b.multipliers.logits)
		return npu.Reshape(softCap(logits, b.logitCap), b.Batch, -1, b.vocab)
	})
}

func (b *builder) linear(name string, x *npu.Value, outputs int, bias bool) *npu.Value {
	return b.within(name, "MatMul", func() *npu.Value {
		y := npu.MatMul(x, b.matrix(name+".weight", width(x), outputs))
		if bias {
			return npu.Add(y, b.weight(name+".bias", outputs))
		}
		return y
	})
}

func (b *builder) norm(name string, x *npu.Value) *npu.Value {
	if b.layerNorm {
		return b.within(name, "LayerNorm", func() *npu.Value {
			return b.rounded(npu.LayerNorm(wide(x), wide(b.weight(name+".weight", width(x))), wide(b.weight(name+".bias", width(x))), b.epsilon))
		})
	}
	return b.within(name, "RMSNorm", func() *npu.Value {
		if !b.wideGains {
			return npu.RMSNorm(x, b.weight(name+".weight", width(x)), b.epsilon)
		}
		// GGUF files hold the gain in F32, with any 1 added.
		gain := wide(b.narrow(name+".weight", width(x)))
		if b.gainsFromOne {
			gain = npu.Add(gain, b.g.Scalar(npu.F32, 1))
		}
		return b.rounded(npu.RMSNorm(wide(x), gain, b.epsilon))
	})
}

func (b *builder) add(name string, x, y *npu.Value) *npu.Value {
	return b.within(name, "Add", func() *npu.Value { return npu.Add(x, y) })
}

// bareNorm is an RMS norm with no gain.
func (b *builder) bareNorm(name string, x *npu.Value) *npu.Value {
	return b.within(name, "RMSNorm", func() *npu.Value { return npu.RMSNorm(x, nil, b.epsilon) })
}

func (b *builder) within(name, kind string, build func() *npu.Value) *npu.Value {
	return b.g.Within(npu.Source{Name: name, Type: kind}, build)
}

func (b *builder) constant(name string, dtype npu.DType, values []float64) *npu.Value {
	t, _ := npu.FromValues(dtype, values, len(values)) // the graph reports a nil tensor
	return b.g.Const(name, t)
}

// count returns the integers from 0 to n-1.
func (b *builder) count(n int) *npu.Value {
	return b.constant("", npu.I64, lists.Map(lists.Range(0, n), func(i int) float64 { return float64(i) }))
}

// width returns the size of the last axis, or 1 if x is faulty.
func width(x *npu.Value) int { return sizeOf(x, len(x.Shape())-1) }

// sizeOf returns the size of an axis, or 1 if x is faulty.
func sizeOf(x *npu.Value, axis int) int {
	if shape := x.Shape(); axis >= 0 && axis < len(shape) {
		return shape[axis]
	}
	return 1
}

// rounded gives x the model's type.
func (b *builder) rounded(x *npu.Value) *npu.Value {
	return precision.Impose(x, b.dtype, precision.ByOption, false)
}

func wide(x *npu.Value) *npu.Value { return npu.Cast(x, npu.F32) }

// times rounds only the product to the type of x, as PyTorch does with a Python number.
func times(x *npu.Value, factor float64) *npu.Value {
	if factor == 1 {
		return x
	}
	return npu.Cast(timesRounded(wide(x), factor), x.DType())
}

// timesRounded first rounds the factor to the type of x.
func timesRounded(x *npu.Value, factor float64) *npu.Value {
	return npu.Mul(x, x.Graph().Scalar(x.DType(), factor))
}

// softCap bends x to stay within ±limit, unless that is 0.
func softCap(x *npu.Value, limit float64) *npu.Value {
	if limit == 0 {
		return x
	}
	return times(npu.Tanh(times(x, 1/limit)), limit)
}
