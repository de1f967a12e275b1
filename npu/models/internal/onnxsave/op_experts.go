package onnxsave

import "npulab/npu"

// wholeNumbers writes arithmetic on I64 tensors.
type wholeNumbers struct{ *node }

func (n wholeNumbers) of(x int) tensor                   { return n.scalar(npu.I64, float64(x)) }
func (n wholeNumbers) do(op string, in ...tensor) tensor { return n.apply(op, nil, in...) }

// multiples returns a column of the first so many.
func (n wholeNumbers) multiples(count, step int) tensor {
	return n.reshape(n.do("Range", n.of(0), n.of(count*step), n.of(step)), count, 1)
}

// before sums, for each element, those before it along an axis.
func (n wholeNumbers) before(x tensor, axis int) tensor {
	return n.do("Sub", n.do("CumSum", x, n.of(axis)), x)
}

func experts(in *node) tensor {
	n, groups := wholeNumbers{in}, in.Shape()[0]
	each := n.Inputs()[0].Shape()[0] / groups
	return n.do("Gather", n.in(0, portable), n.do("Add", n.do("Mod", n.indices(), n.of(each)), n.multiples(groups, each)))
}

// sortChoices is a counting sort. Choices that overflow their blocks are scattered out of range, which fails the run.
func sortChoices(in *node) tensor {
	n, a, shape := wholeNumbers{in}, in.Attrs(), in.Inputs()[0].Shape()
	count, groups, rows := a.Int("experts"), a.Int("groups"), a.Int("rows")
	room := a.Int("blocks") * rows
	expert := n.reshape(n.do("Mod", n.as(n.operands[0], npu.I64), n.of(count)), -1, 1)
	chosen := n.cast(n.emit("Equal", npu.Bool, nil, expert, n.reshape(n.multiples(count, 1), count)), npu.I64)
	turn := n.do("ReduceSum", n.do("Mul", n.before(chosen, 0), chosen), n.ints(1))
	counts := n.reshape(n.do("ReduceSum", chosen, n.ints(0)), groups, -1)
	// place gives each choice its place in its group, if the experts take so many each, and then among groups of a size.
	place := func(taken tensor) tensor {
		return n.do("Add", n.do("Gather", n.reshape(n.before(taken, 1), count), expert), turn)
	}
	among := func(place tensor, size int) tensor {
		return n.do("Add", place, n.do("Mul", n.do("Div", expert, n.of(count/groups)), n.of(size)))
	}
	scattered := func(size int, at, values tensor) tensor {
		return n.do("ScatterND", n.do("Expand", n.of(0), n.ints(groups*size)), at, n.reshape(values, -1))
	}
	own := place(n.do("Mul", n.do("Div", n.do("Add", counts, n.of(rows-1)), n.of(rows)), n.of(rows)))
	row := n.do("Add", among(own, room), n.do("Mul", n.do("Div", own, n.of(room)), n.of(groups*room)))
	// A row has the latest choice up to it. Each group's list of choices starts with a zero, for the rows that have none.
	filled := n.reshape(scattered(room, row, n.do("Expand", n.of(1), n.ints(shape.Len()))), groups, room)
	latest, listed := n.do("Add", n.do("CumSum", filled, n.of(1)), n.multiples(groups, room+1)), among(n.do("Add", place(counts), n.of(1)), room+1)
	byRow := func(values tensor) tensor {
		return n.reshape(n.do("Gather", scattered(room+1, listed, values), latest), -1)
	}
	ids := n.do("Slice", byRow(n.do("Mod", expert, n.of(count/groups))), n.ints(0), n.ints(groups*room), n.ints(0), n.ints(rows))
	return n.apply("Concat", attrs{"axis": 0}, ids, byRow(n.do("Div", n.multiples(shape.Len(), 1), n.of(shape[1]))), n.reshape(row, -1))
}
