package quant

import (
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/affine"
	"npulab/npu/precision"
)

// role is the place of an operand in its layer, which decides its layout and the axes of its scales.
type role int

const (
	leftOfMatMul role = iota + 1
	rightOfMatMul
	ofConv
	ofLookup
)

// operand is a value in one role.
type operand struct {
	*npu.Value
	role role
}

// layer is a MatMul, a Conv or a lookup in a table. A lookup's activation is its indices.
type layer struct {
	node                *npu.Value
	activation, weights operand
	// ids is set if the weights are a stack of experts, and picks from that.
	ids *npu.Value
	// key is the same for the same weights in any graph of the model.
	key string
	// root is the largest constant that the weights are made from.
	root *npu.Value
	// biased is the Add of a constant to the result, and skip is the activation that is added next. Either may be nil.
	biased, skip *npu.Value
	// embedding marks a table, or a head that is tied to one.
	embedding, shapesOnly bool
	// kept is set, while a plan is prepared, if the weights are a checkpoint's that stay as they are.
	kept *affine.Stored
}

// minTable is the size below which a table that is not tied stays in floats.
const minTable = 1 << 16

// origin is what a node is made from.
type origin struct {
	varies, shapesOnly bool
	positional         bool // the input position_ids reaches it
	root               *npu.Value
}

func origins(g *npu.Graph) map[*npu.Value]origin {
	nodes := g.Nodes()
	all := make(map[*npu.Value]origin, len(nodes))
	for _, v := range nodes {
		var o origin
		switch v.Op().Kind {
		case npu.KindInput:
			o = origin{varies: true, positional: v.Name() == "position_ids"}
		case npu.KindConst:
			o = origin{shapesOnly: v.Data() == nil, root: v}
		}
		for _, in := range v.Inputs() {
			from := all[in]
			o.varies, o.shapesOnly, o.positional = o.varies || from.varies, o.shapesOnly || from.shapesOnly, o.positional || from.positional
			if !o.varies && (o.root == nil || from.root != nil && from.root.Shape().Len() > o.root.Shape().Len()) {
				o.root = from.root
			}
		}
		all[v] = o
	}
	return all
}

// survey lists the layers that g's outputs need, in order.
func survey(g *npu.Graph) []layer {
	from, needed := origins(g), neededBy(g, lists.Map(g.Outputs(), func(o npu.Output) *npu.Value { return o.Value }))
	exact := precision.ExactProducts(g)
	var layers []layer
	gathered, readsIntegers := map[*npu.Value]bool{}, map[*npu.Value]bool{}
	for _, v := range g.Nodes() {
		op := v.Op().Name
		if op != "MatMul" && op != "Conv" && op != "Gather" || !needed[v] || exact[v] || v.Source().Type == rotationType {
			continue
		}
		in := v.Inputs()
		a, b, l := from[in[0]], from[in[1]], layer{node: v}
		switch {
		case op == "Gather":
			if a.varies || !b.varies || b.positional || v.Attrs().Int("axis") != 0 || len(in[0].Shape()) != 2 {
				continue
			}
			gathered[a.root], readsIntegers[in[1]] = true, readsIntegers[in[1]] || !v.DType().IsFloat()
			l.activation, l.weights = operand{in[1], ofLookup}, operand{in[0], ofLookup}
		case op == "Conv" && a.varies && !b.varies:
			l.activation, l.weights = operand{in[0], ofConv}, operand{in[1], ofConv}
		case op == "MatMul" && a.varies && !b.varies:
			l.activation, l.weights = operand{in[0], leftOfMatMul}, operand{in[1], rightOfMatMul}
		case op == "MatMul" && a.varies && !from[in[1].Stack()].varies && len(in[0].Shape()) == 4 && len(in[1].Shape()) == 4 && slices.Equal(in[0].Shape()[:2], in[1].Shape()[:2]):
			l.activation, l.weights, l.ids = operand{in[0], leftOfMatMul}, operand{in[1].Stack(), rightOfMatMul}, in[1].Inputs()[1]
		case op == "MatMul" && b.varies && !a.varies:
			l.activation, l.weights = operand{in[1], rightOfMatMul}, operand{in[0], leftOfMatMul}
		}
		if l.weights.Value != nil && v.DType().IsFloat() {
			l.root, l.shapesOnly = from[l.weights.Value].root, from[l.weights.Value].shapesOnly
			l.key = fmt.Sprint(l.weights.role, l.stack(), fingerprint(l.weights.Value, map[*npu.Value]string{}))
			layers = append(layers, l)
		}
	}
	findAdditions(g, layers, from)
	// A float table that is read beside an integer one holds its scales.
	return tie(slices.DeleteFunc(layers, func(l layer) bool { return readsIntegers[l.activation.Value] }), gathered)
}

// tie gives a lookup the key of the head that multiplies by its table, and drops those in small tables.
func tie(layers []layer, gathered map[*npu.Value]bool) []layer {
	heads := map[*npu.Value]string{}
	for i, l := range layers {
		layers[i].embedding = gathered[l.root]
		if table, transposed := storedMatrix(l.weights.Value); table != nil && transposed && l.weights.role == rightOfMatMul {
			heads[table] = l.key
		}
	}
	var kept []layer
	for _, l := range layers {
		if l.weights.role == ofLookup {
			if table, transposed := storedMatrix(l.weights.Value); heads[table] != "" && !transposed {
				l.key = heads[table]
			} else if l.weights.Shape().Len() < minTable {
				continue
			}
		}
		kept = append(kept, l)
	}
	return kept
}

// storedMatrix returns the constant of which v is only a converted or transposed form, or nil.
func storedMatrix(v *npu.Value) (stored *npu.Value, transposed bool) {
	for len(v.Shape()) == 2 && v.DType().IsFloat() {
		switch {
		case v.Op().Kind == npu.KindConst:
			return v, transposed
		case v.Op().Name == "Transpose":
			transposed = transposed != (v.Attrs().Ints("perm")[0] == 1)
		case v.Op().Name != "Cast":
			return nil, false
		}
		v = v.Inputs()[0]
	}
	return nil, false
}

// fingerprint is a digest of how a constant is made. A scalar goes by its value
// alone, since its name is made up anew in each graph.
func fingerprint(v *npu.Value, seen map[*npu.Value]string) string {
	const sampled = 1024 // bytes, to tell another model's weights of the same name
	if text, ok := seen[v]; ok {
		return text
	}
	text := fmt.Sprint(v.Op().Name, v.DType(), []int(v.Shape()), v.Attrs())
	if v.Op().Kind == npu.KindConst && (v.Data() == nil || v.Data().Len() > 1) {
		text += v.Name()
	}
	if v.Data() != nil {
		data := v.Data().Bytes()
		text += fmt.Sprint(crc32.ChecksumIEEE(data[:min(len(data), sampled)]))
	}
	for _, in := range v.Inputs() {
		text += fingerprint(in, seen)
	}
	sum := sha256.Sum256([]byte(text))
	seen[v] = string(sum[:])
	return seen[v]
}

// neededBy returns the values and all that they are computed from.
func neededBy(g *npu.Graph, values []*npu.Value) map[*npu.Value]bool {
	nodes := g.Nodes()
	needed := make(map[*npu.Value]bool, len(nodes))
	for _, v := range values {
		needed[v] = true
	}
	for _, v := range slices.Backward(nodes) {
		if needed[v] {
			for _, in := range v.Inputs() {
				needed[in] = true
			}
		}
	}
	return needed
}

func (l layer) name() string { return l.node.Source().Name }

// sites groups the layers that share an activation or weights, in order. A
// site has one transform, so that each activation and each weight has one quantized form.
func sites(layers []layer) [][]layer {
	parent := make([]int, len(layers))
	leader := func(i int) int {
		for parent[i] != i {
			i = parent[i]
		}
		return i
	}
	first := map[any]int{}
	for i, l := range layers {
		parent[i] = i
		for _, thing := range []any{l.key, l.activation} {
			if j, ok := first[thing]; !ok {
				first[thing] = i
			} else if thing == l.key || l.activation.role != ofLookup {
				a, b := leader(i), leader(j)
				parent[min(a, b)] = max(a, b)
			}
		}
	}
	grouped := make([][]layer, len(layers))
	for i, l := range layers {
		grouped[leader(i)] = append(grouped[leader(i)], l)
	}
	// A site comes as soon as all its activations exist, so that the later ones see its errors.
	due := func(site []layer) (last int) {
		for _, l := range site {
			last = max(last, first[l.activation])
		}
		return last
	}
	grouped = slices.DeleteFunc(grouped, func(site []layer) bool { return site == nil })
	slices.SortStableFunc(grouped, func(a, b []layer) int { return due(a) - due(b) })
	return grouped
}
