package tile

import (
	"fmt"
	"slices"

	"npulab/internal/lex"
)

// A parameter that is picked by another is a stack, as in [npu.Experts]. The other holds ids, [groups, blocks], and index i on the
// first axis of a box stands for the entry that the i-th id names. A box takes one entry, so only its address comes from data.
// Whatever starts the call reads the ids, and no unit needs to follow indices.

// Picker returns the parameter that holds a parameter's ids, or -1.
func (s *Signature) Picker(param int) int {
	name := s.Params[param].PickedBy
	if name == "" {
		return -1
	}
	return slices.IndexFunc(s.Params, func(p Param) bool { return p.Name == name })
}

// Picks reports whether any parameter is picked.
func (s *Signature) Picks() bool {
	return slices.ContainsFunc(s.Params, func(p Param) bool { return p.PickedBy != "" })
}

// CountPicks returns how many entries a call picks from a parameter, or 0 if that is not picked.
func (s *Signature) CountPicks(call *Call, param int) int {
	ids := s.Picker(param)
	if ids < 0 {
		return 0
	}
	axes := call.Args[ids].Layout.Axes
	return axes[0].Size * axes[1].Size
}

func pickedBy(name string) string {
	if name == "" {
		return ""
	}
	return " picked by " + lex.Quote(name)
}

func (k *Kernel) verifyPickers() error {
	for i, p := range k.Params {
		if p.PickedBy == "" {
			continue
		}
		ids := k.Picker(i)
		if ids < 0 || !IsIndex(k.Params[ids].DType) || k.Params[ids].PickedBy != "" {
			return fmt.Errorf("parameter %s is picked by %s, which must be a parameter of integers that is not itself picked", p.Name, p.PickedBy)
		}
		changes := p.Updates != "" || k.Params[ids].Updates != ""
		for op := range Ops(k.Body) {
			changes = changes || op.Out.Global && (op.Out.ID == i || op.Out.ID == ids) ||
				op.Pick != nil && len(op.In) > 0 && op.In[0].Global && op.In[0].ID == i
		}
		if changes {
			return fmt.Errorf("parameter %s is picked by %s, so both may only be read, and with no further indices", p.Name, p.PickedBy)
		}
	}
	return nil
}

// verifyPicks checks the views that a call gives for its stacks and their ids.
func (m *Module) verifyPicks(k *Kernel, call *Call) error {
	for i, p := range k.Params {
		if p.PickedBy == "" {
			continue
		}
		stack, ids := &call.Args[i], &call.Args[k.Picker(i)]
		if len(ids.Layout.Axes) != 2 || len(stack.Layout.Axes) == 0 || stack.Layout.Axes[0].Size%ids.Layout.Axes[0].Size != 0 {
			return fmt.Errorf("the view for %s must be [groups, blocks], and the first axis of that for %s a multiple of those groups", p.PickedBy, p.Name)
		}
		for _, arg := range []*Arg{stack, ids} {
			if t := &m.Tensors[arg.Tensor]; t.Ring != 0 || t.Part != 0 {
				return fmt.Errorf("%s is picked by %s, so tensor %s must be whole", p.Name, p.PickedBy, t.Name)
			}
		}
	}
	return nil
}
