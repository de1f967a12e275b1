package quant

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"npulab/internal/memory"
	"npulab/npu"
	"npulab/npu/affine"
	"npulab/npu/internal/blocks"
	"npulab/npu/ref"
)

// A checkpoint that is already quantized keeps its weights, unless the settings ask for others. Its
// values and scales then fill the forms that rounding would, so they are neither folded nor rotated.

// checkpoint is what the settings know of such a model.
type checkpoint struct {
	formats          string // their names, or "" for a model in floats
	keeps            bool
	hasEmbeddingBits bool
}

// kept is what a form from a checkpoint has beside its values and scales. The tensors are nil in a shapes-only model.
type kept struct {
	format         int
	offsetType     npu.DType // 0 if there are no offsets
	orderKey       string    // the same for equal orders, and "" for none
	orderShape     npu.Shape // the matrices of a stack may share one
	offsets, order *npu.Tensor
	floatInput     bool // the scheme's activations do not go with these weights
}

// findKept notes the graph's quantized weights, and gives them to their layers if they are to be kept.
func (s *settings) findKept(g *npu.Graph, layers []layer, both bool) error {
	if !affine.HasStored(g) {
		return nil
	}
	scratch, err := g.Rewrite(func(*npu.Value, []*npu.Value) *npu.Value { return nil }) // StoredBehind adds nodes
	if err != nil {
		return err
	}
	found, sizes := map[string]*affine.Stored{}, map[string]int{}
	// The scheme must name the width of some layer, since files mix widths, and its activations must go with most weights.
	suited, margin := false, 0
	all := distinctBy(survey(scratch), byKey)
	for i, l := range all {
		w, ok := affine.StoredBehind(l.weights.Value)
		if !ok || l.weights.role != rightOfMatMul {
			continue
		}
		size := w.Values.Shape().Len()
		found[l.key] = new(w.ForProducts(l.weights.DType()))
		switch sizes[cmp.Or(blocks.Name(w.Format), w.Values.DType().String())] += size; {
		case i > 0 && i == len(all)-1: // A head is often wider than the rest.
		case s.scheme.multiplies(w):
			bits := weightBits[s.scheme]
			suited, margin = suited || bits == w.Values.DType().Bits() || bits == blocks.Formats[w.Format].Bits, margin+size
		default:
			margin -= size
		}
	}
	names := slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Or(sizes[b]-sizes[a], strings.Compare(a, b)) })
	asksForOthers := s.scheme != None && (both || s.plain || len(s.methods()) > 0 || s.hasGroup || s.evenGroups || s.perTensor || !suited || margin < 0)
	if s.formats = strings.Join(names, " + "); len(found) == 0 || asksForOthers || s.sparsity != 0 {
		return nil
	}
	s.keeps = true
	for i, l := range layers {
		layers[i].kept = found[l.key]
	}
	return nil
}

// multiplies reports whether the scheme's activations go with the weights.
func (s Scheme) multiplies(w affine.Stored) bool {
	if s == W4A16 || s == None {
		return s == W4A16
	}
	return s.isMinifloat() == w.Values.DType().IsFloat() && s.isMicroscaled() == (w.Scales.DType() == npu.E8M0)
}

// keep gives w its checkpoint's form, or floats if it has those, unless an option names another width for it.
func (s *settings) keep(w *weights, l layer) (done bool) {
	named := s.scheme != None && (w.pinned || l.embedding && s.hasEmbeddingBits)
	if l.kept == nil {
		if !named {
			w.bits = 0
		}
		return w.bits == 0
	}
	stored := l.kept
	bits := stored.Values.DType().Bits()
	if named && w.bits != 0 && w.bits != bits {
		return false
	}
	f := &form{elements: stored.Values.DType(), scaleType: stored.Scales.DType(), group: stored.Group}
	f.kept = &kept{format: stored.Format, floatInput: named && w.bits == 0 || !s.scheme.multiplies(*stored)}
	if stored.Offsets != nil {
		f.kept.offsetType = stored.Offsets.DType()
	}
	if stored.Order != nil {
		f.kept.orderKey, f.kept.orderShape = fingerprint(stored.Order, map[*npu.Value]string{}), stored.Order.Shape()
	}
	w.bits, w.forms[bits] = bits, f
	return true
}

// leaves reports whether a layer's weights stay as the checkpoint has them, in floats or not.
func (s *settings) leaves(l layer) bool {
	if !s.keeps {
		return false
	}
	w := s.newWeights(l, nil, false)
	return w.bits == 0 || w.isKept()
}

// fill takes the parts out of the checkpoint's words.
func (f *form) fill(ctx context.Context, l layer) (err error) {
	for tensor, part := range map[**npu.Tensor]*npu.Value{&f.values: l.kept.Values, &f.scales: l.kept.Scales, &f.kept.offsets: l.kept.Offsets, &f.kept.order: l.kept.Order} {
		if part != nil && err == nil {
			*tensor, err = ref.Eval(part, ref.WithContext(ctx))
		}
	}
	memory.ReleaseMapped(l.root.Data().Bytes())
	return err
}

// extraBytes counts a kept form's offsets and order.
func (w *weights) extraBytes(f *form) (bytes int) {
	if f.kept == nil {
		return 0
	}
	if f.kept.orderKey != "" {
		bytes = npu.I32.Bytes(f.kept.orderShape.Len())
	}
	return bytes + f.kept.offsetType.Bytes(w.at.scaleShape(f.group).Len())
}

// declareKept returns all the parts of a kept form.
func (r *rewriter) declareKept(w *weights) affine.Stored {
	f := w.forms[w.bits]
	if stored, ok := r.kept[f]; ok {
		return stored
	}
	q := r.declare(w, w.bits)
	stored := affine.Stored{Values: q.values, Scales: q.scales, Group: f.group}
	if f.kept.offsetType != 0 {
		stored.Offsets = r.constant(w.stored+"/offsets", f.kept.offsets, f.kept.offsetType, w.at.scaleShape(f.group)...)
	}
	if f.kept.orderKey != "" {
		stored.Order = r.constant(w.stored+"/order", f.kept.order, npu.I32, f.kept.orderShape...)
	}
	r.kept[f] = stored
	return stored
}

func (r *rewriter) keptLayer(l layer, in []*npu.Value, w *weights) *npu.Value {
	f, x := w.forms[w.bits], quantized{values: in[0]}
	if !f.kept.floatInput {
		x = r.input(l, in[0], w, f)
	}
	stored := r.declareKept(w).Viewed(func(part *npu.Value) *npu.Value { return pickedAlike(in[1], part) })
	if stored.Order != nil { // Layers that share an input were sorted by the same statistics, and so can share its gather.
		u := use{operand{x.values, leftOfMatMul}, nil, f.kept.orderKey}
		if _, ok := r.activations[u]; !ok {
			r.activations[u] = quantized{values: stored.InOrder(asMatrix(x.values))}
		}
		x.values, stored.Order = r.activations[u].values, nil
	}
	return stored.Times(asMatrix(x.values), x.scales)
}

// packedTable returns the GGUF table that v is decoded rows of, or nil.
func packedTable(v *npu.Value) *npu.Value {
	if v.Op().Name != "DecodeBlocks" || v.Inputs()[0].Op().Name != "Gather" {
		return nil
	}
	return v.Inputs()[0].Inputs()[0]
}

// addPackedTables counts the tables that stay in their blocks. One that a kept head is tied to is stored only as that head.
func (p *Plan) addPackedTables(g *npu.Graph) {
	p.tiedHeads = map[string]*weights{}
	for _, v := range g.Nodes() {
		table := packedTable(v)
		if table == nil {
			continue
		}
		i := slices.IndexFunc(p.weights, func(w *weights) bool { return w.stored == table.Name() && w.isKept() })
		if format := blocks.Formats[v.Attrs().Int("format")]; i >= 0 {
			p.tiedHeads[table.Name()] = p.weights[i]
		} else {
			rows, columns := table.Shape()[0], lastSize(v)
			p.weights = append(p.weights, &weights{
				name: v.Source().Name, stored: table.Name(), at: layout{shape: npu.Shape{rows, columns}, k: columns}, embedding: true,
				bits: format.Bits, forms: map[int]*form{format.Bits: {group: format.Group}}, packedBytes: table.Shape().Len(),
			})
		}
	}
}

func (w *weights) isKept() bool { return w.bits > 0 && w.forms[w.bits].kept != nil }

// tiedRows takes the rows of a packed table from the columns of its head.
func (r *rewriter) tiedRows(ids *npu.Value, w *weights) *npu.Value {
	stored := r.declareKept(w).Viewed(func(part *npu.Value) *npu.Value { return npu.Gather(part, npu.Reshape(ids, -1), 1) })
	stored.Group = cmp.Or(stored.Group, w.at.k)
	return npu.Transpose(stored.Reals())
}

// origin says what became of the checkpoint's weights, or is "" for a model in floats.
func (c checkpoint) origin() string {
	switch {
	case c.formats == "":
		return ""
	case c.keeps:
		return c.formats + " weights as stored"
	}
	return "rounded afresh from " + c.formats
}
