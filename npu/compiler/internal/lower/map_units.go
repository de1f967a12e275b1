package lower

import (
	"cmp"
	"fmt"
	"strings"

	"npulab/internal/lists"
	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// MapUnits gives each operation that has no unit the fastest that can do it. Copies get theirs with their routes.
func MapUnits(k *Kernel) (err error) {
	tile.Walk(k.Source.Body, func(s *tile.Stmt, _ []*tile.Loop) {
		if fault := mapUnit(k.Machine, k.Source, s.Op); fault != nil && err == nil {
			err = atLine(s, fault)
		}
	})
	return err
}

// checkExact refuses a product of the tile language that its unit would quantize, since cpu_ref does not.
func checkExact(m *machine.Machine, k *tile.Kernel) (err error) {
	tile.Walk(k.Body, func(s *tile.Stmt, _ []*tile.Loop) {
		op := s.Op
		if err != nil || s.Line == "" || k.Parsed != "" || op.Kind != tile.MatMul || m.Unit(op.Unit) == nil {
			return
		}
		if types := operandTypes(k, op); m.Unit(op.Unit).Product(op.Product(types...)).Quantizes {
			err = atLine(s, fmt.Errorf("unit %q would round the %v of this product to 8 bits, which the kernel does not ask for; use npu.QMatMul outside the kernel", op.Unit, types[0]))
		}
	})
	return err
}

func atLine(s *tile.Stmt, err error) error {
	if s.Line == "" {
		return err
	}
	return fmt.Errorf("%s: %w", s.Line, err)
}

func operandTypes(k *tile.Kernel, op *tile.Op) []npu.DType {
	return lists.Map(op.In, func(in tile.Ref) npu.DType {
		if in.Global {
			return k.Params[in.ID].DType
		}
		return k.Tiles[in.ID].DType
	})
}

func unknownUnit(m *machine.Machine, name string) error {
	names := lists.Map(m.Units, func(u *machine.Unit) string { return u.Name })
	return fmt.Errorf("device %q has no unit %q%s", m.Name, name, spell.HintOrList(name, names))
}

func mapUnit(m *machine.Machine, k *tile.Kernel, op *tile.Op) (err error) {
	unit := m.Unit(op.Unit)
	switch {
	case op.Unit != "" && unit == nil:
		return unknownUnit(m, op.Unit)
	case unit != nil && unit.Host == nil && !unit.IsLink() && op.Kind != tile.Copy && !isOfItsKind(k, op, unit):
		return fmt.Errorf("unit %q cannot do a %s", op.Unit, op.Kind)
	case unit != nil || op.Kind == tile.Copy:
		return nil
	case op.Out.Global:
		unit = m.Host
	case op.Kind == tile.MatMul:
		unit, err = fastestArray(m, k, op)
	default:
		unit, err = fastestVector(m, op, operandTypes(k, op))
	}
	if err == nil {
		op.Unit = unit.Name
	}
	return err
}

func isOfItsKind(k *tile.Kernel, op *tile.Op, u *machine.Unit) bool {
	if op.Kind != tile.MatMul {
		return u.Vector != nil
	}
	if u.Matrix != nil {
		return true
	}
	_, ok := u.MultiplyAdd(op.Product(operandTypes(k, op)...))
	return ok
}

func fastestArray(m *machine.Machine, k *tile.Kernel, op *tile.Op) (best *machine.Unit, _ error) {
	types, size := operandTypes(k, op), [3]int{1, 1, 1}
	if left, out := k.Tiles[op.Out.ID].Layout.Shape(), op.In[0]; len(left) >= 2 && !out.Global {
		depth := k.Tiles[out.ID].Layout.Shape()
		size = [3]int{machine.M: left[len(left)-2], machine.N: left[len(left)-1], machine.K: depth[len(depth)-1]}
	}
	least := 0
	for _, u := range m.Units {
		array, ok := u.ArrayAs(types[0], types[1], op.Dataflow)
		if !ok || !u.Takes(op.Product(types...)) || u.Matrix.MaxStream > 0 && size[array.Streamed] > u.Matrix.MaxStream {
			continue
		}
		if cycles := array.Cycles(size, op.Product(types...)); best == nil || cycles < least {
			best, least = u, cycles
		}
	}
	if best == nil {
		return nil, fmt.Errorf("no matrix unit of %s multiplies these tiles of %v by %v; it takes %s",
			m.Name, types[0], types[1], cmp.Or(strings.Join(m.OperandPairs(), ", "), "none"))
	}
	return best, nil
}

func fastestVector(m *machine.Machine, op *tile.Op, types []npu.DType) (best *machine.Unit, _ error) {
	lacked := "any operator"
	for _, u := range m.Units {
		if u.Vector == nil || u.Vector.PostProcessing {
			continue
		}
		if lacks := u.Lacks(op, types); lacks != "" {
			lacked = lacks
		} else if best == nil || u.Vector.Lanes*u.Group.Copies > best.Vector.Lanes*best.Group.Copies {
			best = u
		}
	}
	if best == nil && op.Kind == tile.Transpose {
		return nil, fmt.Errorf("no vector unit of %s has %s, which takes one that is `programmable` and has that type; transpose tiles as they are loaded", m.Name, lacked)
	}
	if best == nil {
		return nil, fmt.Errorf("no vector unit of %s has %s; cast the tile to a type that one has, or leave that work to an operator outside the kernel", m.Name, lacked)
	}
	return best, nil
}

// CoreOf returns the group whose cores each run a kernel: that of its matrix
// unit, or else of its vector unit, or else of the memory that it copies through.
func CoreOf(m *machine.Machine, body []tile.Stmt) (core *machine.Group) {
	for op := range tile.Ops(body) {
		switch {
		case op.Unit == "":
		case op.Kind == tile.MatMul || op.Unit == m.Host.Name:
			return m.Core(m.Unit(op.Unit))
		case core == nil && op.Kind != tile.Copy:
			core = m.Unit(op.Unit).Group
		}
	}
	if core != nil {
		return core
	}
	if memory := m.StagingMemory(); memory != nil {
		return memory.Group
	}
	return m.Groups[0]
}
