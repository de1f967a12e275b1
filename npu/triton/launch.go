package triton

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/tl"
)

// Launch is a kernel on a grid of programs.
type Launch struct {
	// Name tells it from others in [Tune]. It starts as the name of the kernel's file.
	Name    string
	kernel  *Kernel
	grid    []int
	aliases map[string]alias
}

type alias struct {
	of     string
	offset int
}

// Launch is Triton's kernel[grid]. It takes the number of programs along x, and perhaps y and z.
func (k *Kernel) Launch(grid ...int) *Launch {
	return &Launch{strings.TrimSuffix(k.file, ".ttir"), k, slices.Clone(grid), map[string]alias{}}
}

// Alias makes a pointer point so many elements into another argument's array, and returns the launch.
// What is given for the pointer itself is then ignored.
func (l *Launch) Alias(pointer, of string, offset int) *Launch {
	l.aliases[pointer] = alias{of, offset}
	return l
}

// String gives the name and the grid.
func (l *Launch) String() string { return fmt.Sprint(l.Name, " on a grid of ", l.grid) }

// Result stands for an array that the kernel must fill: see [Empty].
type Result struct {
	dtype npu.DType
	shape npu.Shape
}

// Empty is an argument of [Launch.Apply] with no contents, as torch.empty is. The kernel must store all of it, and load none.
// If only a run can show where its stores go, it starts as zeros.
func Empty(dtype npu.DType, shape ...int) Result { return Result{dtype, slices.Clone(shape)} }

// Apply launches the kernel as an operator of a graph, and returns each array that it stores to, in the order of the arguments.
// An array is a value of the graph, in row-major order, or is [Empty]. A scalar is a Go number or bool.
func (l *Launch) Apply(args ...any) ([]*npu.Value, error) {
	done, err := l.apply(args)
	if err != nil {
		return nil, err
	}
	return done.results, nil
}

// Graph returns a graph that launches the kernel once. The arguments go by name, and a scalar is an array of one element.
// Its inputs are the arrays, for which it returns the feed, and its outputs are those that the kernel stores to.
//
// Few vector units have 64-bit integers, which PyTorch uses for all indices. So if the kernel computes on those,
// each such array that it only loads from becomes an input of I32, if that holds its values.
func (l *Launch) Graph(args npu.Feed) (*npu.Graph, npu.Feed, error) {
	feed, err := l.arrays(args)
	if err != nil {
		return nil, nil, err
	}
	g, done, err := l.graph(feed, args)
	if err != nil || !done.computesIn64Bits {
		return g, feed, err
	}
	narrowed := false
	for name, t := range feed {
		isShared := slices.ContainsFunc(slices.Collect(maps.Values(l.aliases)), func(a alias) bool { return a.of == name })
		if t.DType() == npu.I64 && !isShared && !slices.Contains(done.names, name) {
			if narrow, err := t.CastChecked(npu.I32); err == nil {
				feed[name], narrowed = narrow, true
			}
		}
	}
	if narrowed {
		g, _, err = l.graph(feed, args)
	}
	return g, feed, err
}

func (l *Launch) graph(feed, scalars npu.Feed) (*npu.Graph, *applied, error) {
	g := npu.NewGraph(l.kernel.Name())
	done, err := l.apply(lists.Map(l.kernel.params, func(p param) any {
		if t := feed[p.name]; t != nil {
			return g.Input(p.name, t.DType(), t.Shape()...)
		}
		return scalars[p.name]
	}))
	if err != nil {
		return nil, nil, err
	}
	for i, v := range done.results {
		g.Output(done.names[i], v)
	}
	return g, done, g.Err()
}

// arrays picks the arrays out of the arguments. One of another type is converted, as any model's input is: NumPy has no bf16.
func (l *Launch) arrays(args npu.Feed) (feed npu.Feed, err error) {
	k, feed := l.kernel, npu.Feed{}
	for _, p := range k.params {
		_, isAlias := l.aliases[p.name]
		switch t := args[p.name]; {
		case isAlias:
		case t == nil:
			spare := slices.DeleteFunc(slices.Sorted(maps.Keys(args)), func(name string) bool {
				return slices.ContainsFunc(k.params, func(p param) bool { return p.name == name })
			})
			return nil, fmt.Errorf("%v is not given %s%s", k, p.name, spell.Hint(p.name, spare))
		case !p.pointer && t.Len() != 1:
			return nil, fmt.Errorf("%v: %s is a scalar, but is given an array of %v", k, p.name, t.Shape())
		case p.pointer && !p.accepts(t.DType()) && t.DType().IsFloat() == p.dtype.IsFloat():
			if feed[p.name], err = t.CastChecked(p.dtype); err != nil {
				return nil, fmt.Errorf("%v: %s: %w", k, p.name, err)
			}
		case p.pointer:
			feed[p.name] = t
		}
	}
	return feed, nil
}

var notInNames = regexp.MustCompile(`\W+|^[\W\d_]+`)

// plainName makes a Python name one that the tile IR's text can hold.
func plainName(name string) string {
	name = cmp.Or(notInNames.ReplaceAllString(name, ""), "x")
	return name[:min(len(name), 48)]
}

// applied has the arrays that a launch stores to.
type applied struct {
	results          []*npu.Value
	names            []string
	computesIn64Bits bool
}

func (l *Launch) apply(args []any) (*applied, error) {
	k := l.kernel
	if len(args) != len(k.params) {
		return nil, fmt.Errorf("%v is given %d arguments; constexprs are part of its text, and take none", k, len(args))
	}
	var lowered *lowering
	var arrays []*array
	if err := abort.Try(func() { lowered, arrays = l.build(args) }); err != nil {
		return nil, fmt.Errorf("kernel %s: %w", k.Name(), err)
	}
	var in, stored []*npu.Value
	for _, a := range arrays {
		if a.value != nil {
			in = append(in, a.value)
		} else if a.isResult && !a.stored {
			return nil, fmt.Errorf("%v stores nothing to %s with these scalars, so that cannot be triton.Empty", k, a.name)
		}
	}
	if len(in) == 0 || !slices.ContainsFunc(arrays, func(a *array) bool { return a.isResult }) {
		return nil, fmt.Errorf("%v must store to an array, and be given one that is a value of a graph", k)
	}
	if slices.ContainsFunc(arrays, func(a *array) bool { return a.stored }) {
		var refusal error
		stored = tl.Unlisted(plainName(k.Name()), func(t *tl.Kernel) {
			refusal = cmp.Or(refusal, abort.Try(func() { lowered.emit(t, declare(t, arrays)) }))
		}).ApplyAll(in...)
		if refusal != nil {
			return nil, fmt.Errorf("kernel %s: %w", k.Name(), refusal)
		} else if stored[0].DType() == 0 {
			return nil, in[0].Graph().Err()
		}
	}
	done := &applied{computesIn64Bits: lowered.computesIn64Bits()}
	for _, a := range arrays {
		result := a.value
		if a.stored {
			result, stored = stored[0], stored[1:]
		}
		if a.isResult {
			done.results, done.names = append(done.results, result), append(done.names, a.name)
		}
	}
	return done, nil
}

func declare(k *tl.Kernel, arrays []*array) map[*array]*tl.Tensor {
	tensors, taken := map[*array]*tl.Tensor{}, map[string]bool{}
	for _, a := range arrays {
		name := plainName(a.name)
		for taken[name] {
			name += "_"
		}
		switch taken[name] = true; {
		case a.value != nil && a.stored:
			tensors[a] = k.Update(name)
		case a.value != nil:
			tensors[a] = k.Input(name)
		case a.picked:
			tensors[a] = k.ZeroedOutput(name, a.dtype, a.shape...)
		case a.stored:
			tensors[a] = k.Output(name, a.dtype, a.shape...)
		}
	}
	return tensors
}

func (l *Launch) build(args []any) (_ *lowering, arrays []*array) {
	k := l.kernel
	b := &builder{graph: &graph{moved: map[movement]*node{}, halves: map[*node]*node{}}, kernel: k, grid: [3]int{1, 1, 1}, values: map[string]value{}}
	if copy(b.grid[:], l.grid) != len(l.grid) || len(l.grid) == 0 || slices.Min(l.grid) < 1 || slices.Max(l.grid) > math.MaxInt32 {
		abort.Withf("a grid has one to three sizes, each from 1 to %d, and %v does not", math.MaxInt32, l.grid)
	}
	b.enter(k.entry)
	for axis, size := range slices.Backward(b.grid[:]) {
		b.ids[axis] = b.program(size)
	}
	b.active = b.number(npu.Bool, 1)
	values, named := make([]value, len(args)), map[string]*array{}
	for i, p := range k.params {
		if !p.pointer {
			values[i].node = b.word(p.dtype, p.scalar(args[i]))
		} else if _, isAlias := l.aliases[p.name]; !isAlias {
			a := p.array(args[i])
			arrays, named[p.name], values[i] = append(arrays, a), a, value{node: b.number(a.indexType(), 0), into: a}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.aliases)) {
		at, to := slices.IndexFunc(k.params, func(p param) bool { return p.name == name && p.pointer }), l.aliases[name]
		a := named[to.of]
		if at < 0 {
			abort.Withf("%s is to be an alias, but is no pointer of %v", name, k)
		}
		if a == nil || !k.params[at].accepts(a.dtype) || to.offset < 0 || to.offset >= a.len {
			abort.Withf("%s cannot point to element %d of %s: both must be pointers to one type, and the second have an array that long", name, to.offset, to.of)
		}
		values[at] = value{node: b.number(a.indexType(), float64(to.offset)), into: a}
	}
	b.region(k.entry.Regions[0], k.entry.Operands, values)
	return lower(b.graph), arrays
}
