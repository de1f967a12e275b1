package decoder

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"npulab/npu"
	"npulab/npu/models/internal/gguf"
	"npulab/npu/ref"
)

// checkpoint is a model's stored weights.
type checkpoint struct {
	*naming
	tensors map[string]gguf.Tensor
	derived sync.Map // see [matrices.derived]
}

func (c *checkpoint) has(name string) bool {
	if c == nil {
		return false
	}
	stored := c.translate(name)
	_, ok := c.tensors[stored]
	return ok || c.mark(stored) != ""
}

// commonType returns the type that most of the weights have, among floatTypes, or 0 if that is a block format or there is none.
func (c *checkpoint) commonType() npu.DType {
	counts := map[npu.DType]int{}
	for name, t := range c.tensors {
		switch {
		case spare.MatchString(name):
		case slices.Contains(floatTypes, t.DType):
			counts[t.DType] += t.Shape.Len()
		case t.Format != 0:
			counts[0] += t.Shape.Len()
		}
	}
	return slices.MaxFunc(append([]npu.DType{0}, floatTypes...), func(a, b npu.DType) int { return cmp.Compare(counts[a], counts[b]) })
}

// spare matches what checkpoints hold that a model need not use: masks and
// frequencies that older versions saved, and Gemma 3n's weights that a config can turn off.
var spare = regexp.MustCompile(`\.(attn|attention)\.(masked_)?bias$|rotary_emb\.inv_freq$|\.correct_output_scale$`)

// withWeights checks that the weights are exactly those of the design. One
// that is left over means arithmetic that the graph would lack.
func withWeights(name string, c *config, weights *checkpoint) (*Model, error) {
	b := &builder{Model: &Model{name, c, weights}, Step: Step{Tokens: 1}}
	if _, err := b.build(); err != nil {
		return nil, err
	}
	for i, l := range c.layers {
		for _, part := range []string{"k_proj", "v_proj", "k_norm"} {
			if l.cacheOwner != i { // the published checkpoints keep these
				b.used[weights.translate(layerName(i, "attn."+part+".weight"))] = true
			}
		}
	}
	for _, stored := range slices.Sorted(maps.Keys(weights.tensors)) {
		if !b.used[stored] && !spare.MatchString(stored) && !c.isDraft(stored) && !c.packing.spares(stored, weights.tensors[stored]) {
			return nil, fmt.Errorf("the weight %q has no place in a %s model with these settings, so the model is not supported", stored, c.family)
		}
	}
	return b.Model, nil
}

// stored declares a weight as it lies in the checkpoint, and gives its block format, if any.
func (b *builder) stored(name string, shape ...int) (v *npu.Value, format int) {
	var t gguf.Tensor
	if b.weights != nil && b.err == nil {
		storedName := b.weights.translate(name)
		var ok bool
		t, ok = b.weights.tensors[storedName]
		switch b.used[storedName] = true; {
		case b.weights.mark(storedName) != "" && b.packing.format == 0:
			b.err = fmt.Errorf("the weight %q is quantized, but config.json has no quantization_config to say how; add the one in quantize_config.json, if there is one", storedName)
		case b.weights.mark(storedName) != "":
			b.err = fmt.Errorf("the weight %q is quantized, which is supported only for the matrices of layers; save it in floats", storedName)
		case !ok:
			b.err = fmt.Errorf("the weight %q is missing", storedName)
		case t.DType == 0: // only its name is known so far
		case !slices.Equal(t.Shape, shape):
			b.err = fmt.Errorf("the weight %q is %v, but the model's settings make it %v", storedName, t.Shape, npu.Shape(shape))
		case t.Format == 0 && (!t.DType.IsFloat() || t.DType.IsMinifloat()):
			b.err = fmt.Errorf("the weight %q is %v; save the model in floats, or with its scales", storedName, t.DType)
		}
	}
	switch {
	case b.declared[name] != nil:
	case t.Data == nil || b.err != nil:
		b.declared[name] = b.g.ShapeOnly(name, b.storedType, shape...)
	default:
		b.declared[name] = b.g.Const(name, t.Data)
	}
	if b.declared[name].Data() == nil {
		return b.declared[name], 0
	}
	return b.declared[name], t.Format
}

func decoded(v *npu.Value, format int) *npu.Value {
	if format == 0 {
		return v
	}
	return v.Graph().Apply("DecodeBlocks", npu.Attrs{"format": format}, v)
}

// narrow returns a weight's values, in a type no wider than they need.
func (b *builder) narrow(name string, shape ...int) *npu.Value {
	v := b.quantized(name, shape)
	if v == nil {
		v = decoded(b.stored(name, shape...))
	}
	return b.pairsApart(name, v)
}

func (b *builder) weight(name string, shape ...int) *npu.Value {
	return b.rounded(b.narrow(name, shape...))
}

// matrix returns a weight as [inputs, outputs]. The conversion is part of
// the graph, so nothing is read until values are needed.
func (b *builder) matrix(name string, inputs, outputs int) *npu.Value {
	if t := b.ready[name]; t != nil {
		return b.g.Const(name, t)
	}
	var v *npu.Value
	if b.weights != nil && b.weights.inputsFirst && strings.HasPrefix(name, "layers.") {
		v = b.weight(name, inputs, outputs)
	} else {
		v = b.rounded(npu.Transpose(b.narrow(name, outputs, inputs)))
	}
	if b.ready == nil || b.err != nil {
		return v
	}
	t, err := ref.Eval(v, b.refOpts...)
	b.ready[name], b.err = t, cmp.Or(b.err, err)
	return b.g.Const(name, t)
}

// lookUp takes rows from a table, which stays in its stored type unless the model's is narrower.
func (b *builder) lookUp(name string, rows, columns int, ids *npu.Value) *npu.Value {
	table, format := b.stored(name, rows, columns)
	if table.DType().Bits() > b.dtype.Bits() {
		table = b.rounded(table)
	}
	return b.rounded(decoded(npu.Gather(table, ids, 0), format))
}
