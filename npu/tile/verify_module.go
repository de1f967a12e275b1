package tile

import (
	"cmp"
	"errors"
	"fmt"
)

// Verify reports the first fault in the module that does not depend on a device. To those of [Kernel.Verify] it adds
// what the calls show: accesses out of bounds, extents that disagree, and reads of what nothing has written.
// It is the one verifier of statements: a program's checker starts with it.
func (m *Module) Verify() error {
	if m == nil {
		return errors.New("the module is nil")
	}
	if err := m.verify(); err != nil {
		return fmt.Errorf("module %q: %w", m.Name, err)
	}
	return nil
}

func (m *Module) verify() error {
	written := make([]bool, len(m.Tensors))
	for i, t := range m.Tensors {
		if t.DType.Bits() == 0 || t.Len < 1 || t.Len > 1<<48 {
			return fmt.Errorf("tensor %s needs a type, and from 1 to 2^48 elements", t.Name)
		}
		if t.StoredBits != 0 && (t.Constant == nil || !(t.StoredBits > 0 && t.StoredBits <= float64(t.DType.Bits()))) {
			return fmt.Errorf("tensor %s cannot be stored in %v bits: only a constant is compressed, and to at most its type's width", t.Name, t.StoredBits)
		}
		if t.Ring != 0 && (t.Ring < 0 || t.Ring > t.Len || t.Constant != nil || t.DType.Bits() < 8) {
			return fmt.Errorf("tensor %s cannot be a ring of %d: that is for activations of whole bytes, and at most their length", t.Name, t.Ring)
		}
		if t.Part != 0 && (t.Part < 0 || t.Part > t.Len || t.Constant != nil || t.DType.Bits() < 8 || t.Ring != 0 || t.Memory == "") {
			return fmt.Errorf("tensor %s cannot be in parts of %d: that is for activations of whole bytes, on chip and in no ring", t.Name, t.Part)
		}
		written[i] = t.Constant != nil
	}
	if err := errors.Join(m.verifyPorts("input", m.Inputs), m.verifyPorts("output", m.Outputs)); err != nil {
		return err
	}
	for _, port := range m.Inputs {
		if written[port.Tensor] {
			return fmt.Errorf("input %q is a constant, or the tensor of another input", port.Name)
		}
		written[port.Tensor] = true
	}
	var fault error
	for _, k := range m.Kernels {
		if fault = worse(fault, k.Verify()); isFatal(fault) {
			return fault
		}
	}
	walked := map[string]bool{}
	for i := range m.Calls {
		call := &m.Calls[i]
		if !within(call.Callee, len(m.Kernels)) || len(call.Sources) == 0 {
			return fmt.Errorf("call %d names no kernel, or no operator", i)
		}
		if fault = worse(fault, m.verifyCall(call, walked, written)); isFatal(fault) {
			return fault
		}
	}
	if len(m.Outputs) == 0 {
		return errors.New("it has no output")
	}
	for _, port := range m.Outputs {
		if !written[port.Tensor] {
			fault = worse(fault, unwritten("output %q is tensor %s, which nothing has written", port.Name, m.Tensors[port.Tensor].Name))
		}
	}
	return worse(fault, m.verifyBranches())
}

func (m *Module) verifyPorts(kind string, ports []Port) error {
	seen := map[string]bool{}
	for _, port := range ports {
		if seen[port.Name] || !within(port.Tensor, len(m.Tensors)) {
			return fmt.Errorf("%s %q is given twice, or has no tensor", kind, port.Name)
		}
		seen[port.Name] = true
		t := &m.Tensors[port.Tensor]
		if t.Ring != 0 {
			return fmt.Errorf("%s %q must be whole, but tensor %s is a ring", kind, port.Name, t.Name)
		}
		room := t.Len
		for _, size := range port.Shape {
			if size < 1 || size > room {
				return fmt.Errorf("%s %q of shape %v does not fit in tensor %s, which has %d elements", kind, port.Name, port.Shape, t.Name, t.Len)
			}
			room /= size
		}
	}
	return nil
}

// verifyCall walks the loops only once for all calls that do the same work.
func (m *Module) verifyCall(call *Call, walked map[string]bool, written []bool) error {
	k, key := m.Kernels[call.Callee], call.Key()
	err := cmp.Or(m.verifyArgs(k, call), m.verifyFlags(call, written))
	if err == nil && !walked[key] {
		err, walked[key] = verifyExtents(k, call), true
	}
	if !isFatal(err) {
		err = worse(err, m.verifyFlow(k, call, written))
	}
	if err != nil {
		return fmt.Errorf("%s, called for %q: %w", k.title("kernel", k.Name), call.Sources[0].Name, err)
	}
	return nil
}

func (m *Module) verifyArgs(k *Kernel, call *Call) error {
	if len(call.Args) != len(k.Params) || len(call.Sizes) != len(k.Sizes) {
		return fmt.Errorf("the call does not give one view or size for each in %s", k.Heading())
	}
	for i, p := range k.Params {
		if !within(call.Args[i].Tensor, len(m.Tensors)) {
			return fmt.Errorf("%s is given no tensor", p.Name)
		}
		if err := p.Accepts(m.Tensors[call.Args[i].Tensor], call.Args[i].Layout); err != nil {
			return err
		}
	}
	return m.verifyPicks(k, call)
}

// Accepts reports why a view of a tensor cannot be given for the parameter.
func (p Param) Accepts(t Tensor, view Layout) error {
	if t.DType != p.DType {
		return fmt.Errorf("%s takes %v, but tensor %s holds %v", p.Name, p.DType, t.Name, t.DType)
	}
	if t.Memory != p.Memory {
		return fmt.Errorf("%s and tensor %s must be in the same memory", p.Name, t.Name)
	}
	if t.StoredBits != p.StoredBits {
		return fmt.Errorf("%s and tensor %s must have the same stored_bits", p.Name, t.Name)
	}
	if err := view.Validate(); err != nil {
		return fmt.Errorf("%s: %w", p.Name, err)
	}
	if lo, hi := view.Span(); lo < 0 || hi > t.Len {
		return fmt.Errorf("out of bounds: the view for %s spans elements %d to %d, and tensor %s has %d", p.Name, lo, hi-1, t.Name, t.Len)
	} else if t.Ring != 0 && hi-lo > t.Ring {
		return fmt.Errorf("the view for %s spans %d elements, and the ring of tensor %s has %d", p.Name, hi-lo, t.Name, t.Ring)
	}
	return nil
}

// verifyFlow follows a call's reads and writes of whole tensors.
func (m *Module) verifyFlow(k *Kernel, call *Call, written []bool) (fault error) {
	if fault = m.verifyUpdates(k, call, written); isFatal(fault) {
		return fault
	}
	for op := range Ops(k.Body) {
		for _, r := range op.reads() {
			if !r.Global {
				continue
			}
			for _, param := range []int{r.ID, k.Picker(r.ID)} {
				if param >= 0 && !written[call.Args[param].Tensor] {
					fault = worse(fault, unwritten("it reads tensor %s, which nothing has written", m.Tensors[call.Args[param].Tensor].Name))
				}
			}
		}
		if op.Out.Global {
			arg := &call.Args[op.Out.ID]
			if t := &m.Tensors[arg.Tensor]; t.Constant != nil || op.Pick == nil && !arg.Layout.IsOneToOne() {
				return fmt.Errorf("it writes tensor %s, which is a constant, or is seen through a view that repeats or pads", t.Name)
			}
			written[arg.Tensor] = true
		}
	}
	return fault
}
