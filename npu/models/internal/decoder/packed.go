package decoder

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strings"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/affine"
	"npulab/npu/internal/blocks"
	"npulab/npu/layout"
	"npulab/npu/ref"
)

// This file finds a quantized matrix's values, scales and zero points in a checkpoint. All that
// takes them out of their words is part of the graph, so nothing is read until values are needed.

// marks are the endings of the tensors that show how a module's weight is stored, or a stack that is no module.
var marks = []string{".qweight", ".weight_packed", ".weight_scale_inv", ".weight_scale", "_blocks", "_scale_inv"}

// mark returns the first of marks that a stored name's module has, or "".
func (c *checkpoint) mark(stored string) string {
	module, isModule := strings.CutSuffix(stored, ".weight")
	for _, mark := range marks {
		if _, ok := c.tensors[module+mark]; ok && isModule == (mark[0] == '.') {
			return mark
		}
	}
	return ""
}

// quantized returns the F32 values of matrices that are stored quantized, or else nil.
func (b *builder) quantized(name string, shape npu.Shape) *npu.Value {
	if len(shape) < 2 || b.err != nil {
		return nil
	}
	last := len(shape) - 1
	m := matrices{builder: b, stack: slices.Clip(shape[:last-1]), outputs: shape[last-1], inputs: shape[last], module: strings.TrimSuffix(name, ".weight")}
	if b.weights == nil {
		if !b.packing.covers(name, families[b.family].naming) {
			return nil
		}
		return swapped(m.outline().Reals())
	}
	stored := b.weights.translate(name)
	if format := b.weights.tensors[stored].Format; format != 0 {
		if bytes, found := b.stored(name, shape...); found != 0 {
			return swapped(fromBlocks(bytes, format).Reals())
		}
	}
	mark := b.weights.mark(stored)
	if mark == "" || b.packing.format == 0 {
		return nil
	}
	m.stored = strings.TrimSuffix(stored, ".weight")
	turn := swapped
	if mark == "_blocks" || b.weights.inputsFirst && strings.HasPrefix(name, "layers.") {
		m.inputs, m.outputs, turn = m.outputs, m.inputs, func(v *npu.Value) *npu.Value { return v }
	}
	w := m.read(mark)
	if b.err != nil {
		return nil
	}
	return turn(w.Reals())
}

// swapped transposes matrices.
func swapped(v *npu.Value) *npu.Value {
	rank := max(len(v.Shape()), 2)
	return npu.Transpose(v, append(lists.Range(0, rank-2), rank-1, rank-2)...)
}

// fromBlocks takes apart a GGUF file's rows of blocks.
func fromBlocks(bytes *npu.Value, format int) affine.Stored {
	part := func(number int) *npu.Value {
		return swapped(bytes.Graph().Apply("DecodeBlocks", npu.Attrs{"format": format, "part": number}, bytes))
	}
	w := affine.Stored{Values: part(blocks.Values), Scales: part(blocks.Scales), Group: blocks.Formats[format].Group, Format: format}
	if blocks.Formats[format].Middle != 0 {
		w.Offsets = part(blocks.Offsets)
	}
	return w
}

// matrices is one matrix, or a stack of them, in a checkpoint with a quantization_config.
type matrices struct {
	*builder
	module, stored  string // its name in the graph, and in the checkpoint
	stack           []int
	inputs, outputs int
}

func (m matrices) shape(last ...int) []int { return append(m.stack, last...) }

func (m matrices) groupSize() int { return min(cmp.Or(m.packing.group, m.inputs), m.inputs) }

func (m matrices) groups() int { return layout.CeilDiv(m.inputs, m.groupSize()) }

// sameInput gives one name to the layers that read one activation, whose statistics decide their order.
var sameInput = strings.NewReplacer(".k_proj", ".q_proj", ".v_proj", ".q_proj", ".up_proj", ".gate_proj")

// outline declares the parts of a model of shapes only.
func (m matrices) outline() affine.Stored {
	p := &m.packing
	part := func(ending string, dtype npu.DType, rows, columns int) *npu.Value {
		if name := m.module + ending; m.declared[name] == nil {
			m.declared[name] = m.g.ShapeOnly(name, dtype, m.shape(rows, columns)...)
		}
		return m.declared[m.module+ending]
	}
	w := affine.Stored{Group: m.groupSize(), Format: p.format}
	w.Values, w.Scales = part(".weight", p.values, m.inputs, m.outputs), part(".scales", cmp.Or(p.scales, m.storedType), m.groups(), m.outputs)
	if p.zeroPoints {
		w.Offsets = part(".offsets", npu.F32, m.groups(), m.outputs)
	}
	if p.reordered && m.groups() > 1 {
		m.module = sameInput.Replace(m.module)
		w.Order = part(".order", npu.I32, m.inputs, 1)
	}
	return w
}

func (m matrices) read(mark string) affine.Stored {
	p, k, n := &m.packing, m.inputs, m.outputs
	w := affine.Stored{Group: m.groupSize(), Format: p.format}
	var zeros *npu.Value
	switch perWord := 32 / p.values.Bits(); {
	case mark == ".qweight" && p.format == blocks.GPTQ: // A word has neighbouring inputs of one output.
		words := layout.CeilDiv(k, perWord)
		values := m.centred(mark, m.shape(words, n), m.shape(words, n, perWord))
		w.Values, w.Scales = first(npu.Reshape(swapped(values), m.shape(-1, n)...), len(m.stack), k), m.floats(".scales", m.shape(m.groups(), n))
		zeros = m.unlessMiddle(".qzeros", m.shape(m.groups(), layout.CeilDiv(n, perWord)), n)
		w.Order = m.order(".g_idx")
	case mark == ".qweight" && p.format == blocks.AWQ: // A word has four even outputs, and then the four odd ones.
		words := layout.CeilDiv(n, perWord)
		inOrder := func(v *npu.Value, rows int) *npu.Value {
			return first(npu.Reshape(swapped(npu.Reshape(v, -1, 2, 4)), m.shape(rows, -1)...), len(m.stack)+1, n)
		}
		w.Values, w.Scales = inOrder(m.centred(mark, m.shape(k, words), m.shape(k, words*perWord)), k), m.floats(".scales", m.shape(m.groups(), n))
		zeros = inOrder(m.centred(".qzeros", m.shape(m.groups(), words), m.shape(m.groups(), words*perWord)), m.groups())
	case mark == ".weight_packed" && p.format == blocks.CompressedTensors && !p.values.IsFloat():
		words := layout.CeilDiv(k, perWord)
		w.Values, w.Scales = swapped(first(m.centred(mark, m.shape(n, words), m.shape(n, words*perWord)), len(m.stack)+1, k)), m.spread(".weight_scale")
		if words = layout.CeilDiv(n, perWord); p.zeroPoints {
			zeros = npu.Reshape(m.centred(".weight_zero_point", m.shape(words, m.groups()), m.shape(words, m.groups(), perWord)), -1, words, m.groups(), perWord)
			zeros = first(npu.Reshape(npu.Transpose(zeros, 0, 2, 1, 3), m.shape(m.groups(), -1)...), len(m.stack)+1, n)
		}
		w.Order = m.order(".weight_g_idx")
	case mark == "_blocks" && p.format == blocks.MXFP4:
		w.Values = swapped(m.viewed(mark, npu.U8, m.shape(n, m.groups(), npu.MXBlock/2), npu.E2M1, m.shape(n, m.groups()*npu.MXBlock)))
		w.Values, w.Scales = first(w.Values, len(m.stack), k), swapped(m.viewed("_scales", npu.U8, m.shape(n, m.groups()), npu.E8M0, m.shape(n, m.groups())))
	case strings.Contains(mark, "_scale") && (p.format == blocks.FP8 || p.format == blocks.CompressedTensors):
		ending, dtype := ".weight", npu.I8
		if mark == "_scale_inv" {
			ending = ""
		}
		if p.values.IsFloat() {
			dtype = p.values
		}
		w.Values, w.Scales = npu.Cast(swapped(m.viewed(ending, dtype, m.shape(n, k), dtype, m.shape(n, k))), p.values), m.spread(mark)
		if p.zeroPoints {
			zeros = swapped(m.viewed(".weight_zero_point", npu.I8, m.shape(n, m.groups()), npu.I8, m.shape(n, m.groups())))
		}
		w.Order = m.order(".weight_g_idx")
	default:
		m.err = fmt.Errorf("the weight %q is not of the format that quantization_config names, %s", m.stored+mark, blocks.Name(p.format))
	}
	if zeros != nil {
		w.Offsets = npu.Neg(affine.Rescaled(zeros, wide(w.Scales)))
	}
	if w.Order != nil {
		w.Values = npu.Gather(w.Values, npu.Reshape(w.Order, -1), 0)
	}
	return w
}

// first keeps the first places along an axis.
func first(v *npu.Value, axis, count int) *npu.Value {
	if shape := v.Shape(); axis >= len(shape) || shape[axis] == count {
		return v
	}
	return npu.Slice(v, axis, 0, count, 1)
}

// tensor returns one of the module's, which must have one of the types and the shape. It is nil if its values are not at hand.
func (m matrices) tensor(ending string, shape npu.Shape, types ...npu.DType) *npu.Tensor {
	name := m.stored + ending
	t, ok := m.weights.tensors[name]
	switch m.used[name] = true; {
	case m.err != nil:
	case !ok:
		m.err = fmt.Errorf("the weight %q is missing", name)
	case t.DType == 0: // only its name is known so far
	case !slices.Contains(types, t.DType) || !slices.Equal(t.Shape, shape):
		m.err = fmt.Errorf("the weight %q is %v%v, but the model's settings and its quantization_config make it %v%v", name, t.DType, t.Shape, types[0], shape)
	default:
		return t.Data
	}
	return nil
}

// derived declares a constant that is made from a stored tensor, once for all graphs. Without that tensor, it is shapes only.
func (m matrices) derived(ending string, from *npu.Tensor, dtype npu.DType, shape []int, derive func() (*npu.Tensor, error)) *npu.Value {
	name := m.module + ending
	switch {
	case m.declared[name] != nil:
	case from == nil:
		m.declared[name] = m.g.ShapeOnly(name, dtype, shape...)
	default:
		t, known := m.weights.derived.Load(name)
		if !known {
			made, err := derive()
			if m.err = cmp.Or(m.err, err); err != nil {
				return m.g.ShapeOnly(name, dtype, shape...)
			}
			t, _ = m.weights.derived.LoadOrStore(name, made)
		}
		m.declared[name] = m.g.Const(name, t.(*npu.Tensor))
	}
	return m.declared[name]
}

// viewed declares a tensor's bytes as elements of another type, which copies nothing.
func (m matrices) viewed(ending string, stored npu.DType, storedShape []int, dtype npu.DType, shape []int) *npu.Value {
	t := m.tensor(ending, storedShape, stored, dtype)
	return m.derived(ending, t, dtype, shape, func() (*npu.Tensor, error) { return npu.FromBytes(dtype, t.Bytes(), shape...) })
}

// centred returns the unsigned numbers in words of 32 bits, the lowest first, less half their range. That flips their top bit.
func (m matrices) centred(ending string, words, shape []int) *npu.Value {
	return m.flipped(m.viewed(ending, npu.I32, words, m.packing.values, shape))
}

func (m matrices) flipped(v *npu.Value) *npu.Value {
	least, _ := m.packing.values.Range()
	return m.g.Apply("BitwiseXor", nil, v, m.g.Scalar(m.packing.values, least))
}

func (m matrices) floats(ending string, shape []int) *npu.Value {
	dtype := m.weights.tensors[m.stored+ending].DType
	if !slices.Contains(floatTypes, dtype) && dtype != npu.E8M0 {
		dtype = npu.F16
	}
	return m.viewed(ending, dtype, shape, dtype, shape)
}

// spread returns scales that are stored for the tensor, for each output or for each span of outputs, as [groups, outputs].
func (m matrices) spread(ending string) *npu.Value {
	span, stored := min(m.packing.span, m.outputs), m.weights.tensors[m.stored+ending].Shape
	if stored.Len() == npu.Shape(m.stack).Len() && m.groups() == 1 {
		span = m.outputs
	}
	spans := layout.CeilDiv(m.outputs, span)
	shape := m.shape(spans, m.groups())
	if m.groups() == 1 && stored.Len() == npu.Shape(shape).Len() { // Axes of size 1 come and go.
		shape = stored
	}
	scales := npu.Reshape(m.floats(ending, shape), -1, spans, 1, m.groups())
	if scales.DType() == npu.E8M0 {
		scales = npu.Cast(scales, npu.BF16)
	}
	scales = npu.Reshape(npu.Broadcast(scales, npu.Shape(m.stack).Len(), spans, span, m.groups()), m.shape(-1, m.groups())...)
	return swapped(first(scales, len(m.stack), m.outputs))
}

// unlessMiddle returns GPTQ's centred zero points for n outputs, or nil if they are all 0. So that
// loading stays fast, a config's word for that is checked only against the first group and the last.
func (m matrices) unlessMiddle(ending string, words []int, n int) *npu.Value {
	dtype, t, last := m.packing.values, m.tensor(ending, words, npu.I32), len(words)-1
	// The first format takes 1 from each number. GPTQModel does that to whole words, so a zero point of 0 borrows.
	ones := math.MaxUint32 / (1<<dtype.Bits() - 1)
	less := 0
	if m.packing.zerosLessOne {
		less = ones
	}
	middle := float64(int32(ones<<(dtype.Bits()-1) - less))
	isMiddle := func(first int) bool {
		row := make([]float64, n*dtype.Bits()/32)
		npu.I32.Decode(row, t.Bytes(), first)
		return !slices.ContainsFunc(row, func(word float64) bool { return word != middle })
	}
	if !m.packing.zeroPoints && (t == nil || isMiddle(0) && isMiddle(t.Len()-words[last])) {
		return nil
	}
	number := func(v int) *npu.Value { return m.g.Scalar(npu.I64, float64(v)) }
	all := npu.Cast(m.viewed(ending, npu.I32, words, npu.U32, append(slices.Clone(words), 1)), npu.I64)
	if name := "place_values"; m.declared[name] == nil {
		m.declared[name] = m.constant(name, npu.I64, lists.Map(lists.Range(0, 32/dtype.Bits()), func(i int) float64 { return math.Ldexp(1, i*dtype.Bits()) }))
	}
	each := m.g.Apply("BitwiseAnd", nil, npu.Div(npu.Add(all, number(less)), m.declared["place_values"]), number(1<<dtype.Bits()-1))
	return first(npu.Reshape(npu.Sub(each, number(1<<(dtype.Bits()-1))), append(slices.Clone(words[:last]), -1)...), last, n)
}

// order returns the inputs sorted by their groups, from the list of those, or nil if they are sorted already.
// That list is all that loading must read of a matrix.
func (m matrices) order(ending string) *npu.Value {
	if _, listed := m.weights.tensors[m.stored+ending]; !listed && !m.packing.reordered {
		return nil
	}
	t, size := m.tensor(ending, npu.Shape{m.inputs}, npu.I32, npu.I64), m.groupSize()
	if t == nil {
		return nil
	}
	if len(m.stack) > 0 {
		m.err = fmt.Errorf("the weight %q orders a stack of matrices, which is not supported", m.stored+ending)
	}
	groups := t.Float64s()
	for i, group := range groups {
		if group == float64(i/size) {
			continue
		}
		owner, _ := m.weights.derived.LoadOrStore(sha256.Sum256(t.Bytes()), m.module) // Equal orders are one constant.
		m.module = owner.(string)
		return m.derived(".order", t, npu.I32, []int{m.inputs, 1}, func() (*npu.Tensor, error) {
			order := ref.ArgSort(t, 0).Float64s()
			for i, input := range order {
				if groups[int(input)] != float64(i/size) {
					return nil, fmt.Errorf("the weight %q does not put the %d inputs in groups of %d, as quantization_config has it", m.stored+ending, m.inputs, size)
				}
			}
			return npu.FromValues(npu.I32, order, m.inputs, 1)
		})
	}
	return nil
}
