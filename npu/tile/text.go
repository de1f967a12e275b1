package tile

import (
	"fmt"
	"slices"
	"strings"

	"npulab/internal/lex"
	"npulab/internal/lists"
	"npulab/npu"
)

// String prints the module as text that the compiler reads back: its tensors, its kernels, then its calls.
func (m *Module) String() string {
	if m == nil {
		return "<no tile IR>"
	}
	place := func(tensor int) string {
		t := &m.Tensors[tensor]
		if t.Memory == "" || t.Addr == 0 {
			return in(t.Memory)
		}
		return " at " + Address(t.Memory, t.Addr)
	}
	return m.Text("module "+lex.Quote(m.Name), place, func(i int, name string) string {
		named := *m.Kernels[i]
		named.Name = name
		return named.String()
	})
}

// Address writes a place in a memory, as in "sram+0x40".
func Address(memory string, addr int) string { return fmt.Sprintf("%s%+#x", lex.Quote(memory), addr) }

// Text is String for a program too, which has its own heading, places for tensors, and text for a kernel of a given name.
func (m *Module) Text(heading string, place func(tensor int) string, kernel func(i int, name string) string) string {
	var b strings.Builder
	tensors := lists.Map(m.Tensors, uniquely(func(t Tensor) string { return t.Name }))
	for i, t := range m.Tensors {
		kind := "tensor"
		if t.Constant != nil {
			kind = "const"
		}
		fmt.Fprintf(&b, "%s %s: %v[%d]%s\n", kind, lex.Quote(tensors[i]), t.DType, t.Len, storedIn(t.StoredBits)+optional(" ring=", t.Ring)+optional(" part=", t.Part)+place(i))
	}
	writePorts(&b, "input", m.Inputs, tensors)
	writePorts(&b, "output", m.Outputs, tensors)
	kernels := lists.Map(m.Kernels, uniquely(func(k *Kernel) string { return k.Name }))
	for i, name := range kernels {
		b.WriteString("\n" + kernel(i, name) + "\n")
	}
	callees := lists.Map(m.Kernels, (*Kernel).Names)
	for _, c := range m.Calls {
		b.WriteString("\ncall " + nameAt(kernels, c.Callee))
		if within(c.Callee, len(callees)) {
			writeCall(&b, &c, callees[c.Callee].Signature, tensors)
		}
	}
	least := 1
	if strings.HasPrefix(heading, lex.Module) && slices.ContainsFunc(m.Tensors, func(t Tensor) bool { return t.Memory != "" && t.Addr != 0 }) {
		least = lex.PlacedTensors
	}
	if slices.ContainsFunc(m.Kernels, func(k *Kernel) bool { return hasUnevenLoop(k.Body) }) {
		least = lex.UnevenLoops
	}
	return heading + lex.Format(b.String(), least) + "\n\n" + b.String()
}

func hasUnevenLoop(body []Stmt) bool {
	return slices.ContainsFunc(body, func(s Stmt) bool {
		return s.Loop != nil && (len(s.Loop.Starts)+len(s.Loop.Limits) > 0 || s.Loop.MayBeEmpty() || hasUnevenLoop(s.Body))
	})
}

func storedIn(bits float64) string {
	if bits == 0 {
		return ""
	}
	return " stored_bits=" + lex.Float(bits, false)
}

func optional(key string, n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint(key, n)
}

func writePorts(b *strings.Builder, kind string, ports []Port, tensors []string) {
	for _, port := range ports {
		fmt.Fprintf(b, "%s %s = %s%v\n", kind, lex.Quote(port.Name), nameAt(tensors, port.Tensor), port.Shape)
	}
}

func writeCall(b *strings.Builder, c *Call, callee *Signature, tensors []string) {
	for i, size := range c.Sizes {
		fmt.Fprintf(b, " %s=%d", variableAt(callee.Sizes, i), size)
	}
	b.WriteString(optional("  stripe ", c.Stripe))
	b.WriteString(clause("  when ", lists.Map(c.When, func(c Condition) string { return fmt.Sprint(nameAt(tensors, c.Flag), " is ", c.Holds) })))
	b.WriteString(clause("  from ", lists.Map(c.Sources, func(s npu.Source) string { return lex.Quote(s.Name) + ":" + lex.Quote(s.Type) })))
	b.WriteString(clause("  lacking ", lists.Map(c.Lacking, lex.Quote)))
	params := callee.paramNames()
	for i, arg := range c.Args {
		fmt.Fprintf(b, "\n  %s = %s%v", nameAt(params, i), nameAt(tensors, arg.Tensor), arg.Layout)
	}
}

// Heading returns the form "matmul0(a: i8, b: i4; m, n)".
func (s *Signature) Heading() string {
	params := lists.Map(s.Params, func(p Param) string {
		return fmt.Sprintf("%s: %v%s", lex.Quote(p.Name), p.DType, storedIn(p.StoredBits)+in(p.Memory)+updates(p.Updates)+pickedBy(p.PickedBy))
	})
	return lex.Quote(s.Name) + "(" + strings.Join(params, ", ") + clause("; ", lists.Map(s.Sizes, lex.QuoteVariable)) + ")"
}

func (s *Signature) paramNames() []string {
	return lists.Map(s.Params, func(p Param) string { return p.Name })
}

// String prints the kernel.
func (k *Kernel) String() string {
	var b strings.Builder
	names := k.Names()
	b.WriteString("kernel " + names.Heading())
	if k.Manual {
		b.WriteString(" manual")
	}
	for i, t := range k.Tiles {
		fmt.Fprintf(&b, "\n  tile %s: %v%v%s", nameAt(names.Tiles, i), t.DType, t.Layout, in(t.Memory))
		if t.Slots != 0 {
			fmt.Fprintf(&b, " slots %d", t.Slots)
		}
	}
	return b.String() + names.Body(k.Body)
}

func in(memory string) string {
	if memory == "" {
		return ""
	}
	return " in " + lex.Quote(memory)
}

// clause is empty if there are no items.
func clause(lead string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return lead + strings.Join(items, ", ")
}

func uniquely[T any](name func(T) string) func(T) string {
	taken := lex.Namer{}
	return func(item T) string { return taken.Unique(name(item)) }
}

// nameAt prints even a number that refers to nothing, so that a faulty kernel can be shown.
func nameAt(names []string, i int) string {
	if !within(i, len(names)) {
		return fmt.Sprintf("?%d", i)
	}
	return lex.Quote(names[i])
}

func variableAt(names []string, i int) string {
	if !within(i, len(names)) {
		return nameAt(nil, i)
	}
	return lex.QuoteVariable(names[i])
}

func within(i, n int) bool { return i >= 0 && i < n }
