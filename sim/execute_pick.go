package sim

import (
	"cmp"
	"slices"

	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// picker runs a copy piece by piece. A piece is a box whose elements have the same indices and mask.
type picker struct {
	*worker
	*tile.Pick
	op   *tile.Op
	name string
	// far is the box in the parameter, near that in the tile, and controls are the indices and the mask.
	far, near layout.Region
	controls  []layout.Region
	lead      int // the axes that the parameter lacks
	stores    bool
	other     layout.Region
	// claims is nil if programs cannot meet in the parameter.
	claims *tile.Claims
	number int // of the program
}

// isPicked reports whether an operation needs a picker.
func (w *worker) isPicked(op *tile.Op) bool {
	if op.Kind != tile.Copy || op.Pick != nil {
		return op.Pick != nil
	}
	param, other := op.Ends()
	return param.Global && !other.Global && w.claims[param.ID] != nil
}

// startClaims gives the views of each contested tensor one record of who has touched what.
func (w *worker) startClaims() {
	r := w.routine
	w.claims = cleared(w.claims, len(r.Params))
	for id, contested := range r.contested {
		if contested {
			w.claims[id] = cmp.Or(w.claims[r.Storage(id)], &tile.Claims{Tensor: r.Params[id].Updates})
		}
	}
}

func (w *worker) pick(op *tile.Op, out layout.Region, depth int) error {
	param, _ := op.Ends()
	p := picker{
		worker: w, op: op, Pick: cmp.Or(op.Pick, &tile.Pick{}), name: cmp.Or(w.routine.Params[param.ID].Updates, w.routine.Params[param.ID].Name),
		far: w.in[0], near: out, controls: w.in[1:], lead: tile.MaxRank - len(param.Extent), stores: op.Out.Global,
		claims: w.claims[param.ID], number: w.env.Program(w.loops[:depth]),
	}
	if p.stores {
		p.far, p.near = p.near, p.far
	}
	p.other = w.dense[0].region(p.far.DType, [3]int{1, 1, 1})
	p.far.DType.Encode(p.other.Data, 0, []float64{float64(p.Other)})
	step := p.near.Extent
	for _, control := range p.controls {
		for a, n := range p.Seen(control.Extent) {
			if n > 1 {
				step[a] = 1
			}
		}
	}
	// Stores keep to row-major order, and a piece never stores twice to one place of its box.
	for a := 2; a >= 0 && p.claims != nil; a-- {
		if p.far.Extent[a] < step[a] || !slices.Equal(step[a+1:], p.near.Extent[a+1:]) {
			step[a] = 1
		}
	}
	return p.each(piece{extent: p.near.Extent}, step)
}

// each moves a box in pieces of the given extent, which divides its own.
func (p *picker) each(whole piece, step [3]int) error {
	for h := 0; h < whole.extent[0]; h += step[0] {
		for i := 0; i < whole.extent[1]; i += step[1] {
			for j := 0; j < whole.extent[2]; j += step[2] {
				if err := p.move(piece{[3]int{whole.origin[0] + h, whole.origin[1] + i, whole.origin[2] + j}, step}); err != nil {
					return err
				}
			}
		}
	}
	return p.ctx.Err()
}

func (p *picker) control(i int, at piece) int64 {
	r := piece{p.Seen(at.origin), [3]int{1, 1, 1}}.of(p.controls[i])
	return int64(wordAt(&r, r.Place()))
}

func wordAt(r *layout.Region, place int) npu.Word {
	var word [1]npu.Word
	r.DType.Load(word[:], r.Data, place)
	return word[0]
}

func (p *picker) move(at piece) error {
	far, near, single := at.of(p.far), at.of(p.near), at.extent == [3]int{1, 1, 1}
	hidden := p.Masked && p.control(len(p.Axes), at) == 0
	for a := 0; a < len(far.Origin) && !hidden; a++ {
		index, size := int64(far.Origin[a]), far.Layout.Axes[a].Size
		if i := slices.Index(p.Axes, a-p.lead); i >= 0 {
			index += p.control(i, at)
		}
		switch {
		case index >= 0 && index <= int64(size-far.Extent[a]):
			far.Origin[a] = int(index)
		case !single:
			return p.each(at, [3]int{1, 1, 1})
		case !p.Lenient:
			return tile.Outside(p.name, index, size)
		default:
			hidden = true
		}
	}
	var err error
	switch {
	case hidden && p.stores:
		return nil
	case hidden:
		far = p.other
		p.copier.Copy(&near, &far)
	case p.claims != nil:
		err = p.elements(far, near)
	default: // a store that picks is always contested
		p.copier.Copy(&near, &far)
	}
	if err == nil && p.observer != nil && p.op.Pick != nil {
		err = p.observer.descriptor(p, &far, &near, hidden)
	}
	return err
}

// descriptor shows a piece as the plain copy that its indices make of it.
func (o *observer) descriptor(p *picker, far, near *layout.Region, hidden bool) error {
	param, onChip := p.op.Ends()
	to, from := o.operand(p.worker, onChip, !p.stores), o.operand(p.worker, param, p.stores)
	if to.Region, from.Region = *near, *far; hidden {
		from = program.Operand{Region: *far, Copies: 1, Tensor: -1}
	}
	if p.stores {
		to, from = from, to
	}
	step := &o.step
	step.Kind, step.Unit, step.Adds = string(tile.Copy), p.op.Unit, p.Combine == "Add"
	step.Out, step.In = append(step.Out[:0], to), append(step.In[:0], from)
	return o.visit(step)
}

// elements moves a piece that another program may touch too.
func (p *picker) elements(far, near layout.Region) error {
	one, other := far, near
	for h := range near.Extent[0] {
		for i := range near.Extent[1] {
			for j := range near.Extent[2] {
				for a, n := range [3]int{h, i, j} {
					one.Origin[a], other.Origin[a] = far.Origin[a]+min(n, far.Extent[a]-1), near.Origin[a]+n
				}
				if err := p.element(&one, &other); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (p *picker) element(far, near *layout.Region) error {
	to, from := far, near
	if !p.stores {
		to, from = near, far
	}
	word := [1]npu.Word{wordAt(from, from.Place())}
	if to.DType != from.DType {
		to.DType.Convert(word[:], word[:], from.DType)
	}
	place, how, changes := far.Place(), tile.Loaded, false
	if p.stores {
		old := wordAt(far, place)
		if how, changes = tile.Stored, old != word[0]; p.Combine != "" {
			how, word[0] = tile.Combined, p.Combined(far.DType, old, word[0])
		}
	}
	to.DType.Store(to.Data, to.Place(), word[:])
	return p.claims.Touch(p.number, place, how, changes)
}
