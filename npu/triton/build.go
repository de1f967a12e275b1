package triton

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/internal/mlir"
)

// value is an SSA value. For a pointer, the node is its offset into an array.
type value struct {
	*node
	into *array
	dims []int
	// flat says that it has been reshaped to one axis for a reduction. Its dims are those from before.
	flat bool
}

func (v value) with(n *node) value {
	v.node = n
	return v
}

func (v value) full() shape {
	s := scalar
	copy(s[rank-len(v.dims):], v.dims)
	return s
}

// builder turns operations into nodes, for given scalars. It works out all that depends only on those.
type builder struct {
	*graph
	kernel *Kernel
	grid   [3]int
	ids    [3]*node
	values map[string]value
	// active says whether the operation in hand runs. Both sides of a branch are computed, under such masks.
	active *node
	calls  int
	op     *mlir.Op
}

// enter makes op the source of the nodes that follow. Its line is the innermost that is not Triton's own.
func (b *builder) enter(op *mlir.Op) {
	b.op, b.order = op, b.order+1
	b.site.op, b.line, b.name = op.Name, fmt.Sprintf("%s:%d", b.kernel.file, op.Line), ""
	// A constant that several lines share has none, and takes the function's.
	for _, source := range []*mlir.Op{op, b.kernel.entry} {
		for _, place := range source.Places[max(len(source.Places)-1, 0):] {
			for _, frame := range place.Frames {
				if file := strings.ReplaceAll(frame.File, `\`, "/"); !strings.Contains(file, "/triton/language/") {
					b.line, b.name = fmt.Sprintf("%s:%d", path.Base(file), frame.Line), frame.Variable
					return
				}
			}
		}
	}
}

func (b *builder) operands(names []string) []value {
	return lists.Map(names, func(name string) value {
		v, ok := b.values[name]
		if !ok {
			b.failf("nothing before it defines %s", name)
		}
		if v.flat && b.op.Name != "tt.reduce" {
			b.failf("it reads a tile that tl.reshape has regrouped; load the tile in the shape that you need")
		}
		return v
	})
}

func (b *builder) bind(names []string, values []value) {
	if len(names) != len(values) {
		b.failf("it names %d values, where there are %d", len(names), len(values))
	}
	for i, name := range names {
		b.values[name] = values[i]
	}
}

// need refuses an operation that is not written as Triton writes it.
func (b *builder) need(holds bool) {
	if !holds {
		b.failf("its operands, types or attributes are not those that Triton gives it (line %d of %s)", b.op.Line, b.kernel.file)
	}
}

func (b *builder) intAttr(name string) int {
	n, err := strconv.Atoi(b.op.Attrs[name])
	b.need(err == nil)
	return n
}

// resultType reads the last type of the operation in hand.
func (b *builder) resultType() valueType {
	b.need(len(b.op.Types) > 0)
	t, err := parseType(b.op.Types[len(b.op.Types)-1])
	if err != nil {
		b.failf("%v", err)
	}
	return t
}

// hints change no value.
var hints = []string{"llvm.intr.assume", "tt.assert", "tt.print", "gpu.barrier", "ttg.barrier"}

// advice has the way round some operations that cannot be lowered.
var advice = map[string]string{
	"scf.while":                 "use a for loop with a fixed bound, and a mask. If it waits for a lock, use tl.atomic_add, or a second kernel",
	"tt.mulhiui":                "random numbers need 64-bit products and casts of bits, so pass them in as an array",
	"tt.atomic_cas":             "programs cannot wait for each other here, so use tl.atomic_add, or a second kernel",
	"tt.elementwise_inline_asm": "it is a GPU's own code",
	"tt.make_tensor_descriptor": "compile for GPUTarget(\"cuda\", 80, 32), for which Triton turns descriptors into pointers",
	"tt.histogram":              "use tl.atomic_add",
}

func (b *builder) results(op *mlir.Op) []value {
	switch op.Name {
	case "scf.for":
		return b.forLoop(op)
	case "scf.if":
		return b.branch(op)
	case "tt.call":
		return b.call(op)
	case "tt.reduce", "tt.scan":
		return b.combine(op, b.operands(op.Operands))
	case "tt.store":
		b.store("", b.operands(op.Operands))
		return nil
	}
	if slices.Contains(hints, op.Name) {
		return nil
	}
	if why := advice[op.Name]; why != "" {
		b.failf("this cannot be lowered; %s", why)
	}
	return []value{b.result(op, b.operands(op.Operands))}
}

func (b *builder) result(op *mlir.Op, in []value) value {
	if op.Name == "arith.constant" && op.Types == nil { // true or false
		return value{node: b.constant(npu.Bool)}
	}
	t := b.resultType()
	out := value{dims: t.dims}
	switch op.Name {
	case "arith.constant", "ub.poison":
		return out.with(b.constant(t.dtype))
	case "tt.get_program_id", "tt.get_num_programs":
		b.need(len(op.Words) == 1 && len(op.Words[0]) == 1 && strings.Contains("xyz", op.Words[0]))
		axis := op.Words[0][0] - 'x'
		if op.Name == "tt.get_num_programs" {
			return out.with(b.number(npu.I32, float64(b.grid[axis])))
		}
		if id := b.ids[axis]; id.loop != nil {
			id.loop.name = cmp.Or(id.loop.name, b.name)
		}
		return out.with(b.ids[axis])
	case "tt.make_range":
		counts := b.number(npu.I32, 0)
		if out.full() != scalar {
			counts = b.add(node{kind: lanes, dtype: npu.I32, shape: out.full()})
		}
		b.need(len(t.dims) == 1)
		return out.with(b.apply("Add", npu.I32, counts, b.number(npu.I32, float64(b.intAttr("start")))))
	case "tt.splat", "tt.unsplat", "tt.broadcast":
		b.need(len(in) == 1 && in[0].shape.union(out.full()) == out.full())
		return value{node: in[0].node, into: in[0].into, dims: t.dims}
	case "tt.expand_dims", "tt.reshape":
		b.need(len(in) == 1)
		return b.reshape(in[0], t.dims)
	case "tt.trans":
		b.need(len(in) == 1)
		return b.transpose(in[0], t.dims)
	case "tt.addptr":
		b.need(len(in) == 2 && in[0].into != nil && !in[1].dtype.IsFloat())
		return in[0].with(b.apply("Add", in[0].dtype, in[0].node, b.cast(in[1].node, in[0].dtype)))
	case "tt.load":
		return b.load(in)
	case "tt.atomic_rmw":
		b.need(len(op.Words) > 0)
		b.store(op.Words[0], in)
		// TTIR's integers have no sign, so only this operation says how the array must be compared.
		if kind, to := op.Words[0], in[0].into; strings.HasSuffix(kind, "max") || strings.HasSuffix(kind, "min") {
			if (kind[0] == 'u') != (intervalOf(to.dtype).least == 0) {
				b.failf("an atomic %s cannot compare the %v of %s; pass an array that is signed or unsigned as the kernel's is", kind, to.dtype, to.name)
			}
		}
		return out.with(b.refuse(t.dtype, out.full(), "the value from before an atomic operation depends on the order of the programs, and cannot be used"))
	case "tt.dot":
		return b.dot(in, t.dtype)
	case "tt.bitcast":
		b.need(len(in) == 1)
		if in[0].into != nil && t.accepts(in[0].into.dtype) || in[0].into == nil && t.dtype == in[0].dtype {
			return in[0]
		}
		b.failf("bits cannot be read as another type, as the atomic maximum and minimum of floats also need; pass each array in the type that the kernel computes in")
	case "arith.select":
		b.need(len(in) == 3 && in[0].dtype == npu.Bool)
		return b.choose(in[0].node, in[1], in[2])
	}
	return out.with(b.arithmetic(op, in, t.dtype))
}

func (b *builder) constant(dtype npu.DType) *node {
	if b.op.Name == "ub.poison" {
		return b.number(dtype, 0)
	}
	b.need(len(b.op.Words) == 1)
	w, ok := parseLiteral(strings.TrimSuffix(strings.TrimPrefix(b.op.Words[0], "dense<"), ">"), dtype)
	if !ok {
		b.failf("%s is not one number of type %v", b.op.Words[0], dtype)
	}
	return b.word(dtype, w)
}

func (b *builder) choose(mask *node, x, y value) value {
	b.need(x.dtype == y.dtype || x.into != y.into)
	switch {
	case mask.is(1):
		return x
	case mask.is(0):
		return y
	case x.into != y.into:
		b.failf("it picks one of two arrays at run time; load from both under masks, or pass the choice as a scalar argument")
	}
	sides := b.inCommonType("ori", []*node{x.node, y.node})
	return x.with(b.cast(b.where(mask, sides[0], sides[1]), x.dtype))
}

// reshape adds and drops axes of length 1, or flattens a tile that is about to be reduced.
func (b *builder) reshape(v value, dims []int) value {
	long := func(s shape) (axes, sizes []int) {
		for a, size := range s {
			if size > 1 {
				axes, sizes = append(axes, a), append(sizes, size)
			}
		}
		return axes, sizes
	}
	out := value{node: v.node, into: v.into, dims: dims}
	from, sizes := long(v.full())
	to, wanted := long(out.full())
	switch {
	case v.shape == scalar:
		return out
	case !slices.Equal(sizes, wanted) && len(dims) == 1:
		v.flat = true
		return v
	case !slices.Equal(sizes, wanted):
		return out.with(b.refuse(v.dtype, out.full(), "a tile's elements cannot be regrouped; load it in the shape that you need"))
	}
	m := stay
	for i, a := range from {
		at := slices.Index(m[:], to[i])
		m[a], m[at] = m[at], m[a]
	}
	return out.with(b.move(v.node, m))
}

func (b *builder) transpose(v value, dims []int) value {
	_, list, _ := strings.Cut(strings.TrimSuffix(b.op.Attrs["order"], ">"), ":")
	order, lead, m := strings.Split(list, ","), rank-len(dims), stay
	b.need(len(order) == len(dims) && len(v.dims) == len(dims))
	for from := range dims {
		to := slices.IndexFunc(order, func(s string) bool { return strings.TrimSpace(s) == strconv.Itoa(from) })
		b.need(to >= 0 && dims[to] == v.dims[from])
		m[lead+from] = lead + to
	}
	return value{node: b.move(v.node, m), into: v.into, dims: dims}
}

// mask returns what must hold for an access: its own mask, which is at the given place if it has one, and its branch.
func (b *builder) mask(in []value, at int) *node {
	b.need(len(in) >= at && len(in) <= 3 && in[0].into != nil)
	for _, v := range in {
		b.need(v.full() == in[0].full())
	}
	if len(in) == at {
		return b.active
	}
	b.need(in[at].dtype == npu.Bool)
	return b.and(b.active, in[at].node)
}

func (b *builder) load(in []value) value {
	mask, from := b.mask(in, 1), in[0].into
	if from.value == nil {
		b.failf("it loads from %s, which is triton.Empty; give a value of the graph for it", from.name)
	}
	other := b.number(from.dtype, 0)
	if len(in) == 3 {
		// A view pads with a float64 in the array's own type, which may be narrower than the pointer's.
		if other = b.cast(in[2].node, from.dtype); in[2].dtype == npu.I64 && (!in[2].within32Bits() || !other.within32Bits()) {
			return b.choose(mask, b.load(in[:2]), in[2])
		}
	}
	n := b.add(node{kind: load, array: from, dtype: from.dtype, args: []*node{in[0].node, mask, other}, shape: in[0].shape.union(mask.shape).union(other.shape)})
	return value{node: b.cast(n, b.resultType().dtype), dims: in[0].dims}
}

func (b *builder) store(atomic string, in []value) {
	mask, to := b.mask(in, 2), in[0].into
	if in[1].dtype.Bits() > to.dtype.Bits() {
		b.failf("it stores %v to %s, which holds %v", in[1].dtype, to.name, to.dtype)
	}
	args, s := []*node{in[0].node, mask, b.cast(in[1].node, to.dtype)}, in[0].full()
	if s[1] == 1 && leansColumn(args[2], map[*node]bool{}) {
		args, s = lists.Map(args, func(arg *node) *node { return b.move(arg, swap) }), swap.shape(s)
	}
	to.isResult = true
	b.add(node{kind: store, operator: atomic, array: to, dtype: to.dtype, args: args, shape: s})
}

func (b *builder) dot(in []value, dtype npu.DType) value {
	b.need(len(in) == 3)
	left, right, out := in[0].full(), in[1].full(), in[2].full()
	b.need(left[2] == right[1] && left[0] == right[0] && out == shape{left[0], left[1], right[2]} && in[2].dtype == dtype)
	sums := b.add(node{kind: dot, dtype: dtype.Accumulator(), shape: out, length: left[2], args: []*node{in[0].node, in[1].node}})
	if !in[2].is(0) {
		sums = b.apply("Add", sums.dtype, b.cast(in[2].node, sums.dtype), sums)
	}
	return in[2].with(b.cast(sums, dtype))
}
