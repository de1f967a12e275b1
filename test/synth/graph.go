// Package synth makes seeded random graphs and devices for property tests.
package synth

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"npulab/npu"
	"npulab/npu/ref"
)

// Rand returns the generator for a seed.
func Rand(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0x6e70756c6162)) }

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

type builder struct {
	*rand.Rand
	graph *npu.Graph
	feed  npu.Feed
	dtype npu.DType
	made  []*npu.Value
}

// Graph returns a float graph that starts with a weighted layer, and a feed for it.
func Graph(r *rand.Rand) (*npu.Graph, npu.Feed) {
	b := &builder{Rand: r, graph: npu.NewGraph("random"), feed: npu.Feed{}, dtype: pick(r, npu.F32, npu.F32, npu.F32, npu.F16, npu.BF16)}
	var x *npu.Value
	if r.IntN(3) == 0 {
		x = b.conv(b.input(pick(r, 1, 1, 2), b.small(), 4+b.small(), 4+b.small()))
	} else {
		x = b.linear(b.input(append(b.leading(), b.size(), b.size())...))
	}
	steps := []func(*npu.Value) *npu.Value{
		b.linear, b.product, b.conv, b.pool, b.unary, b.unary, b.binary, b.binary, b.residual, b.reduce, b.normalize, b.transpose, b.reshape, b.pad,
		b.slice, b.concat, b.gather, b.where, b.broadcast, b.attention, b.attention,
	}
	for range r.IntN(7) {
		b.made = append(b.made, x)
		if next := pick(r, steps...)(x); next.Shape().Len() <= 1<<14 {
			x = next
		}
	}
	b.graph.Output("y", x)
	if len(b.made) > 0 && r.IntN(3) == 0 {
		b.graph.Output("also", pick(r, b.made...))
	}
	return b.graph, b.feed
}

// size favours 1, primes, and sizes next to a power of two.
func (b *builder) size() int {
	return pick(b.Rand, 1, 2, 3, 7, 8, 13, 16, 17, 31, 32, 33, 48, 64, 97, 130)
}

func (b *builder) small() int { return pick(b.Rand, 1, 2, 3, 4, 5, 8) }

func (b *builder) leading() []int {
	return pick(b.Rand, nil, nil, []int{b.small()}, []int{pick(b.Rand, 1, 2), pick(b.Rand, 1, 3)})
}

func (b *builder) tensor(shape []int) *npu.Tensor {
	t, err := ref.Randn(b.IntN(1<<30), shape...).Cast(b.dtype)
	if err != nil {
		panic(err)
	}
	return t
}

func (b *builder) input(shape ...int) *npu.Value {
	name := fmt.Sprint("in", len(b.feed))
	b.feed[name] = b.tensor(shape)
	return b.graph.Input(name, b.dtype, shape...)
}

func (b *builder) weight(shape ...int) *npu.Value { return b.graph.Const("w", b.tensor(shape)) }

func (b *builder) either(shape ...int) *npu.Value { return pick(b.Rand, b.input, b.weight)(shape...) }

// thinned sets some sizes to 1 and drops some leading axes, so that the shape still broadcasts.
func (b *builder) thinned(shape []int) []int {
	shape = slices.Clone(shape[b.IntN(len(shape)+1)*b.IntN(2):])
	for a := range shape {
		shape[a] = pick(b.Rand, 1, shape[a])
	}
	return shape
}

func (b *builder) linear(x *npu.Value) *npu.Value {
	shape, n := x.Shape(), b.size()
	k := shape[len(shape)-1]
	switch {
	case len(shape) > 1 && b.IntN(6) == 0:
		return npu.MatMul(b.weight(n, shape[len(shape)-2]), x)
	case len(shape) > 2 && b.IntN(3) == 0:
		return npu.MatMul(x, b.weight(append(b.thinned(shape[:len(shape)-2]), k, n)...))
	}
	return npu.MatMul(x, b.weight(k, n))
}

func (b *builder) product(x *npu.Value) *npu.Value {
	shape := x.Shape()
	if len(shape) < 2 {
		return x
	}
	last := len(shape) - 1
	if b.IntN(2) == 0 {
		return npu.MatMul(x, b.input(append(b.thinned(shape[:last-1]), shape[last], b.size())...))
	}
	perm := make([]int, len(shape))
	for a := range perm {
		perm[a] = a
	}
	perm[last-1], perm[last] = last, last-1
	return npu.MatMul(x, npu.Transpose(x, perm...))
}

// attention takes x as the queries. Its scores may be scaled, masked, and reshaped on the way.
func (b *builder) attention(x *npu.Value) *npu.Value {
	shape := x.Shape()
	if len(shape) < 2 {
		return x
	}
	last, keys := len(shape)-1, b.size()
	batch := b.thinned(shape[:last-1])
	scores := npu.MatMul(x, b.either(slices.Concat(batch, []int{shape[last], keys})...))
	if b.IntN(2) == 0 {
		scores = npu.Mul(scores, b.graph.Scalar(b.dtype, 0.25))
	}
	full := scores.Shape()
	if b.IntN(4) == 0 {
		scores = npu.Reshape(scores, -1, keys)
	}
	if b.IntN(2) == 0 {
		scores = npu.Add(scores, b.either(b.thinned(scores.Shape())...))
	}
	return npu.MatMul(npu.Reshape(npu.Softmax(scores, -1), full...), b.input(slices.Concat(batch, []int{keys, b.size()})...))
}

// window returns a kernel and a window that fit the spatial axes of a shape.
func (b *builder) window(shape []int) (kernel []int, w npu.Window) {
	spatial := shape[2:]
	w.Pads = make([]int, 2*len(spatial))
	for a, size := range spatial {
		k, dilation := pick(b.Rand, 1, 2, 3), pick(b.Rand, 1, 1, 2)
		if (k-1)*dilation >= size {
			k = 1
		}
		w.Pads[a], w.Pads[len(spatial)+a] = b.IntN(k), b.IntN(k)
		kernel, w.Strides, w.Dilations = append(kernel, k), append(w.Strides, pick(b.Rand, 1, 1, 2)), append(w.Dilations, dilation)
	}
	return kernel, w
}

func (b *builder) conv(x *npu.Value) *npu.Value {
	shape := x.Shape()
	if len(shape) < 3 {
		return x
	}
	kernel, w := b.window(shape)
	w.Groups = pick(b.Rand, 1, 1, shape[1], 2-shape[1]%2)
	outputs := w.Groups * pick(b.Rand, 1, 3, 16)
	return npu.Conv(x, b.weight(append([]int{outputs, shape[1] / w.Groups}, kernel...)...), pick(b.Rand, nil, b.weight(outputs)), w)
}

func (b *builder) pool(x *npu.Value) *npu.Value {
	if len(x.Shape()) < 3 {
		return x
	}
	kernel, w := b.window(x.Shape())
	w.CountPads = b.IntN(2) == 0
	return pick(b.Rand, npu.MaxPool, npu.AveragePool)(x, kernel, w)
}

func (b *builder) unary(x *npu.Value) *npu.Value {
	return pick(b.Rand, npu.ReLU, npu.GELU, npu.Sigmoid, npu.Tanh, npu.Neg, npu.Abs, npu.Sin)(x)
}

func (b *builder) combine(x, y *npu.Value) *npu.Value {
	if b.IntN(2) == 0 {
		x, y = y, x
	}
	return pick(b.Rand, npu.Add, npu.Sub, npu.Mul, npu.Max)(x, y)
}

func (b *builder) binary(x *npu.Value) *npu.Value {
	return b.combine(x, b.either(b.thinned(x.Shape())...))
}

func (b *builder) residual(x *npu.Value) *npu.Value {
	for _, earlier := range b.made {
		if slices.Equal(earlier.Shape(), x.Shape()) {
			return b.combine(b.unary(x), earlier)
		}
	}
	return x
}

func (b *builder) reduce(x *npu.Value) *npu.Value {
	axes := b.Perm(len(x.Shape()))
	return pick(b.Rand, npu.ReduceSum, npu.ReduceMax, npu.ReduceMin, npu.ReduceMean)(x, axes[:1+b.IntN(len(axes))/2]...)
}

func (b *builder) normalize(x *npu.Value) *npu.Value {
	shape := x.Shape()
	if b.IntN(2) == 0 {
		return npu.Softmax(x, b.IntN(len(shape)))
	}
	return npu.LayerNorm(x, b.weight(shape[len(shape)-1]), nil, 1e-3)
}

func (b *builder) transpose(x *npu.Value) *npu.Value {
	return npu.Transpose(x, b.Perm(len(x.Shape()))...)
}

func (b *builder) reshape(x *npu.Value) *npu.Value {
	shape := x.Shape()
	b.Shuffle(len(shape), func(i, j int) { shape[i], shape[j] = shape[j], shape[i] })
	return npu.Reshape(x, append(shape[:b.IntN(len(shape))], -1)...)
}

func (b *builder) pad(x *npu.Value) *npu.Value {
	pads := make([]int, 2*len(x.Shape()))
	for i := range pads {
		pads[i] = pick(b.Rand, 0, 0, 1, 2)
	}
	return npu.Pad(x, pick(b.Rand, 0, 0.5), pads...)
}

func (b *builder) slice(x *npu.Value) *npu.Value {
	axis, step := b.IntN(len(x.Shape())), pick(b.Rand, 1, 1, 2, 3, -1)
	start := b.IntN(x.Shape()[axis])
	most := (x.Shape()[axis]-1-start)/step + 1
	if step < 0 {
		most = start + 1
	}
	return npu.Slice(x, axis, start, 1+b.IntN(most), step)
}

func (b *builder) concat(x *npu.Value) *npu.Value {
	shape := x.Shape()
	axis := b.IntN(len(shape))
	shape[axis] = b.small()
	parts := []*npu.Value{x, b.either(shape...), x}[:2+b.IntN(2)]
	b.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
	return npu.Concat(axis, parts...)
}

func (b *builder) gather(x *npu.Value) *npu.Value {
	axis, indices := b.IntN(len(x.Shape())), make([]float64, b.small())
	for i := range indices {
		indices[i] = float64(b.IntN(2*x.Shape()[axis]) - x.Shape()[axis])
	}
	list, _ := npu.FromValues(npu.I64, indices, len(indices))
	return npu.Gather(x, b.graph.Const("indices", list), axis)
}

func (b *builder) where(x *npu.Value) *npu.Value {
	condition := npu.Cast(npu.ReLU(b.either(b.thinned(x.Shape())...)), npu.Bool)
	return npu.Where(condition, x, b.either(b.thinned(x.Shape())...))
}

func (b *builder) broadcast(x *npu.Value) *npu.Value {
	shape := x.Shape()
	for a, size := range shape {
		if size == 1 {
			shape[a] = b.small()
		}
	}
	return npu.Broadcast(x, shape...)
}
