package traced

import (
	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/tile"
)

// movesElements reports whether a copy goes element by element: it picks, or other programs may touch the same ones.
func (m *interpreter) movesElements(op *tile.Op) bool {
	if op.Kind != tile.Copy {
		return false
	}
	param, other := op.Ends()
	return op.Pick != nil || param.Global && !other.Global && m.params[param.ID].slots[0].claims != nil
}

// moveElements runs such a copy.
func (m *interpreter) moveElements(op *tile.Op) {
	p := op.Pick
	if p == nil {
		p = &tile.Pick{}
	}
	param, onChip := op.Ends()
	v, extent := m.params[param.ID], m.env.Box(onChip.Extent, 1)
	origin, box, sizes, tensor := m.env.Box(param.Origin, 0), m.env.Box(param.Extent, 1), v.shape(), v.slots[0]
	controls := lists.Map(op.In[1:], m.read)
	moved := newBlock(v.dtype, extent)
	if op.Out.Global {
		from := m.read(*onChip)
		v.dtype.Convert(moved.values, from.values, from.dtype)
	}
	control := func(i int, at [3]int) int64 {
		b := controls[i]
		at = p.Seen(at)
		return int64(b.values[(at[0]%b.shape[0]*b.shape[1]+at[1]%b.shape[1])*b.shape[2]+at[2]%b.shape[2]])
	}
	// find returns where an element is stored, or else what a load gives for it.
	find := func(at [3]int) (place int, other float64) {
		if p.Masked && control(len(p.Axes), at) == 0 {
			return -1, float64(p.Other)
		}
		var index [3]int64
		for a := range index {
			index[a] = int64(origin[a] + at[a]%box[a])
		}
		for i, axis := range p.Axes {
			index[tile.MaxRank-len(param.Extent)+axis] += control(i, at)
		}
		for a, size := range sizes {
			if index[a] >= 0 && index[a] < int64(size) {
				continue
			}
			if !p.Lenient {
				abort.With(tile.Outside(v.name, index[a], size))
			}
			return -1, float64(p.Other)
		}
		return v.place(int(index[0]), int(index[1]), int(index[2])), float64(v.view.Fill)
	}
	program, n := m.env.Program(m.loops), -1
	claim := func(place int, how tile.Touch, changes bool) {
		if tensor.claims != nil {
			abort.Check(tensor.claims.Touch(program, place, how, changes))
		}
	}
	loaded := generate(extent, func(at [3]int) npu.Word {
		n++
		switch place, other := find(at); {
		case place < 0:
			return v.dtype.Word(other)
		case !op.Out.Global:
			claim(place, tile.Loaded, false)
			return tensor.values[place]
		case p.Combine != "":
			claim(place, tile.Combined, true)
			tensor.values[place] = p.Combined(v.dtype, tensor.values[place], moved.values[n])
		default:
			claim(place, tile.Stored, tensor.values[place] != moved.values[n])
			tensor.values[place] = moved.values[n]
		}
		return 0
	})
	if !op.Out.Global {
		m.write(op.Out, block{v.dtype, extent, loaded})
	}
}
