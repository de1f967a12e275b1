package sandbox

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// errTrapped is a failed test of the compiler's, which does not say what it tested.
var errTrapped = errors.New("it went outside an array through a pointer, or did something else that C leaves undefined")

// explain puts a trap in the user's terms, with its line.
func (in *instance) explain(trap error) error {
	reason := errTrapped
	if in.global("fault").Get() != trapped {
		reason = errors.New(in.reason(trap.Error()))
	}
	if line := int(in.global("line").Get()); line > 0 && line <= len(in.lines) {
		return fmt.Errorf("%s: %w", in.lines[line-1].Where, reason)
	}
	return reason
}

func (in *instance) reason(trap string) string {
	address := int(uint32(in.global("address").Get()))
	fault := in.global("fault").Get()
	switch {
	case fault == outOfFuel:
		return fmt.Sprintf("it was stopped after %.0e operations in one call; is a loop endless?", float64(budget))
	case strings.Contains(trap, "stack overflow"), in.module.stackTop() > 0 && int32(in.running.ExportedGlobal("stack").Get()) < int32(in.floor()):
		return fmt.Sprintf("it overflowed its stack of %d KiB; is a local array too large, or a recursion endless?", max(in.module.stackTop()-in.floor(), 0)>>10)
	case fault == failed && address < len(in.memory):
		return fmt.Sprintf("it failed: %s", cString(in.memory[address:]))
	case fault == badIndex:
		return describeIndex(in.memory, address, uint64(uint32(in.global("index").Get())))
	case fault == badLoad:
		return "it read " + in.place(address, false)
	case fault == badStore:
		return "it wrote " + in.place(address, true)
	case strings.Contains(trap, "out of bounds"):
		return "it used an address far outside its operands"
	case strings.Contains(trap, "divide by zero"):
		return "it divided an integer by zero"
	case strings.Contains(trap, "unreachable"):
		return "it aborted, or did something that C leaves undefined"
	}
	first, _, _ := strings.Cut(trap, "\n")
	return "it trapped: " + strings.TrimPrefix(first, "wasm error: ")
}

// place describes an address that may not be accessed.
func (in *instance) place(address int, isStore bool) string {
	inGap := slices.IndexFunc(in.statics, func(s static) bool { return address >= s.address && address < s.end })
	switch {
	case address < nullZone:
		return fmt.Sprintf("through a NULL pointer (address %d)", address)
	case address < in.module.stackTop():
		return "outside a local array"
	case inGap >= 0 && (!isStore || address >= in.statics[inGap].address+in.statics[inGap].size):
		return in.besideStatic(inGap, address)
	case address < in.base:
		return "to a global variable; a kernel keeps no state between calls, so use a local one"
	}
	for i, o := range in.operands {
		offset, width := address-in.addresses[i], o.DType.Bytes(1)
		element := (offset+redZone)/width - redZone/width // rounded down
		switch {
		case offset < -redZone/2 || offset >= o.bytes()+redZone/2:
		case offset < 0 || offset+width > o.bytes():
			return fmt.Sprintf("element %d of %s, which has %d", element, in.operandName(i), o.Shape.Len())
		case isStore && !o.Output:
			return fmt.Sprintf("to %s, which is read-only", in.operandName(i))
		case !isStore && o.Output:
			return fmt.Sprintf("element %d of %s before writing it", element, in.operandName(i))
		default:
			return fmt.Sprintf("past the end of %s, which has %d elements of %v", in.operandName(i), o.Shape.Len(), o.DType)
		}
	}
	return fmt.Sprintf("address %#x, outside its operands", address)
}

// besideStatic names the nearer of the two variables that a gap lies between.
func (in *instance) besideStatic(i, address int) string {
	s := in.statics[i]
	address = max(address, s.address+s.size) // A wide access may start inside.
	if next := slices.IndexFunc(in.statics, func(t static) bool { return t.address == s.end }); next >= 0 && s.end-address < address-s.address-s.size {
		s = in.statics[next]
	}
	return fmt.Sprintf("at byte %d of %s, which has %d", address-s.address, s.name, s.size)
}

// operandName counts from 0, as the header does.
func (in *instance) operandName(i int) string {
	if inputs := slices.IndexFunc(in.operands, func(o Operand) bool { return o.Output }); i >= inputs {
		return fmt.Sprint("output ", i-inputs)
	}
	return fmt.Sprint("input ", i)
}
