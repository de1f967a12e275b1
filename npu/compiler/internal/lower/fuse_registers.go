package lower

import (
	"slices"

	"npulab/npu/machine"
	"npulab/npu/tile"
)

// FuseRegisters moves each Map into the one later Map that reads its result, where a unit can run the two as one instruction.
func FuseRegisters(k *Kernel) error {
	if source := k.Source; CountOps(source.Body, tile.Map) > 1 {
		source.Body = mergeMaps(k.Machine, source, source.Body)
		dropUnusedTiles(source)
	}
	return nil
}

// CountOps counts the operations of a kind in a body's text.
func CountOps(body []tile.Stmt, kind tile.OpKind) (count int) {
	for op := range tile.Ops(body) {
		if op.Kind == kind {
			count++
		}
	}
	return count
}

func mergeMaps(m *machine.Machine, k *tile.Kernel, body []tile.Stmt) []tile.Stmt {
	// Walk backwards, so that a tile's readers have been merged before its writer is reached.
	for i, s := range slices.Backward(body) {
		if s.Kind == tile.For {
			body[i].Body = mergeMaps(m, k, s.Body)
		}
		if s.Kind != tile.Do || s.Op.Kind != tile.Map || s.Op.Out.Global || k.Tiles[s.Op.Out.ID].Memory != "" || k.Tiles[s.Op.Out.ID].Slots > 0 {
			continue
		}
		if u := m.Unit(s.Op.Unit); u.Vector == nil || u.Vector.Unfused {
			continue
		}
		if reader := soleReader(k, s.Op, body[i+1:]); reader != nil && inline(s.Op, reader) {
			body[i].Kind = "" // so that it counts as no access from now on
		}
	}
	return slices.DeleteFunc(body, func(s tile.Stmt) bool { return s.Kind == "" })
}

func sameStorage(a, b *tile.Ref) bool { return a.Global == b.Global && a.ID == b.ID }

func touches(op *tile.Op, ref *tile.Ref) bool {
	return sameStorage(&op.Out, ref) || reads(op, ref)
}

func reads(op *tile.Op, ref *tile.Ref) bool {
	return slices.ContainsFunc(op.In, func(in tile.Ref) bool { return sameStorage(&in, ref) })
}

// soleReader returns the only other operation that touches a Map's result, if it is
// among the statements that follow, and the Map's operands are unchanged until then.
func soleReader(k *tile.Kernel, writer *tile.Op, following []tile.Stmt) (reader *tile.Op) {
	for op := range tile.Ops(k.Body) {
		if op != writer && touches(op, &writer.Out) {
			if reader != nil {
				return nil
			}
			reader = op
		}
	}
	for i, s := range following {
		if s.Kind == tile.Do && s.Op == reader {
			return reader
		}
		for op := range tile.Ops(following[i : i+1]) {
			if reads(writer, &op.Out) {
				return nil
			}
		}
	}
	return nil
}

// inline puts a Map's steps before those of its reader, if that is a Map of the same extents on the same unit.
func inline(writer, reader *tile.Op) bool {
	if reader.Kind != tile.Map || reader.Unit != writer.Unit || sameStorage(&reader.Out, &writer.Out) || reads(writer, &writer.Out) ||
		!slices.EqualFunc(reader.Out.Extent, writer.Out.Extent, tile.Expr.Equal) || writer.Operators()+reader.Operators() > machine.MaxFusedSteps {
		return false
	}
	var in []tile.Ref
	position := func(ref tile.Ref) int { return slices.IndexFunc(in, func(r tile.Ref) bool { return r.Equal(&ref) }) }
	for _, ref := range slices.Concat(writer.In, reader.In) {
		switch {
		case ref.Equal(&writer.Out) || position(ref) >= 0:
		case sameStorage(&ref, &writer.Out) || sameStorage(&ref, &reader.Out) && !ref.Equal(&reader.Out):
			return false
		default:
			in = append(in, ref)
		}
	}
	var steps []tile.Step
	for _, op := range []*tile.Op{writer, reader} {
		first := len(in) + len(steps)
		for _, step := range op.Steps {
			step.Args = slices.Clone(step.Args)
			for j, arg := range step.Args {
				switch {
				case arg >= len(op.In):
					step.Args[j] = first + arg - len(op.In)
				case op.In[arg].Equal(&writer.Out):
					step.Args[j] = first - 1
				default:
					step.Args[j] = position(op.In[arg])
				}
			}
			steps = append(steps, step)
		}
	}
	reader.In, reader.Steps = in, steps
	return true
}

func dropUnusedTiles(k *tile.Kernel) {
	var uses []*int
	for op := range tile.Ops(k.Body) {
		op.In = slices.Clone(op.In)
		for ref := range op.Refs() {
			if !ref.Global {
				uses = append(uses, &ref.ID)
			}
		}
	}
	k.Tiles = keepUsed(k.Tiles, uses)
}
