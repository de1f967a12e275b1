package onnx

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/models/internal/reading"
)

// neighbour is an element near each point of a grid: its coordinates on the axes so far, and its weight.
type neighbour struct {
	coordinates []*npu.Value
	weight      *npu.Value
}

// gridSample reads an image at points that are known only at run time.
func gridSample(n *node) *npu.Value {
	x, grid, cornersAligned := n.in(0), n.in(1), n.flag("align_corners")
	nearest := n.choice("mode", "linear", "bilinear", "nearest") == "nearest"
	padding := n.choice("padding_mode", "zeros", "border", "reflection")
	spatial, last := spatialAxes(x), len(x.Shape())-1
	if s := grid.Shape(); len(s) != last+1 || s[0] != x.Shape()[0] || s[last] != len(spatial) || len(spatial) > 3 || x.DType() != grid.DType() {
		refuse("the grid %v%v does not hold points of %v%v, in up to 3 dimensions", grid.DType(), s, x.DType(), x.Shape())
	}
	constant := func(v float64) *npu.Value { return scalar(grid, v) }
	corners := []neighbour{{[]*npu.Value{coordinate(n.graph, grid.Shape()[:last], 0)}, constant(1)}}
	for _, a := range spatial {
		size := float64(x.Shape()[a])
		clamp := func(place *npu.Value) *npu.Value { return npu.Min(npu.ReLU(place), constant(size-1)) }
		// The grid runs from -1 to 1 over the image's extent, and lists the last axis first.
		margin := 0.5 * float64(oneIf(!cornersAligned))
		extent := size - 1 + 2*margin
		place := scaled(npu.Add(reading.Slice(grid, last, last-a, 1, 1), constant(1)), extent/2)
		if padding == "reflection" && extent > 0 {
			place = npu.Sub(constant(extent), npu.Abs(npu.Sub(apply("Mod", nil, place, constant(2*extent)), constant(extent))))
		}
		if place = npu.Sub(place, constant(margin)); padding != "zeros" {
			place = clamp(place)
		}
		places, weights := []*npu.Value{apply("Round", nil, place)}, []*npu.Value{constant(1)}
		if below := npu.Floor(place); !nearest {
			fraction := npu.Sub(place, below)
			places, weights = []*npu.Value{below, npu.Add(below, constant(1))}, []*npu.Value{npu.Sub(constant(1), fraction), fraction}
		}
		var next []neighbour
		for i, p := range places {
			inside := clamp(p)
			index, weight := npu.Cast(inside, npu.I64), npu.Where(npu.Equal(p, inside), weights[i], constant(0))
			for _, c := range corners {
				next = append(next, neighbour{append(slices.Clone(c.coordinates), index), npu.Mul(c.weight, weight)})
			}
		}
		corners = next
	}
	pixels := npu.Transpose(widened(x), slices.Concat([]int{0}, spatial, []int{1})...)
	y := addAll(tabulate(len(corners), func(i int) *npu.Value {
		return npu.Mul(apply("GatherND", nil, pixels, reading.Concat(last, corners[i].coordinates)), corners[i].weight)
	}))
	return npu.Cast(npu.Transpose(y, append([]int{0, last}, lists.Range(1, last)...)...), x.DType())
}
