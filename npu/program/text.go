package program

import (
	"fmt"
	"strings"

	"npulab/npu/tile"
)

// String prints the program: its tensors, its routines, then its calls.
func (p *Program) String() string {
	if p == nil || p.Device == nil {
		return "<no program>"
	}
	var b strings.Builder
	fmt.Fprintf(&b, "program %s on %s\n\n", p.Name, p.Device.Name)
	for _, t := range p.Tensors {
		kind := "tensor"
		if t.Constant != nil {
			kind = "const"
		}
		fmt.Fprintf(&b, "%s %s: %v[%d] at %s+%#x\n", kind, t.Name, t.DType, t.Len, p.Device.GlobalMemory, t.Addr)
	}
	for _, port := range p.Inputs {
		fmt.Fprintf(&b, "input %s = %s%v\n", port.Name, p.Tensors[port.Tensor].Name, port.Shape)
	}
	for _, port := range p.Outputs {
		fmt.Fprintf(&b, "output %s = %s%v\n", port.Name, p.Tensors[port.Tensor].Name, port.Shape)
	}
	for _, r := range p.Routines {
		fmt.Fprintf(&b, "\n%v\n", r)
	}
	for _, call := range p.Calls {
		b.WriteString("\n" + call.Text(&p.Routines[call.Callee].Signature, func(i int) string { return p.Tensors[i].Name }))
	}
	return b.String()
}

// String prints the routine.
func (r *Routine) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "routine %s", r.Heading())
	for _, buffer := range r.Buffers {
		fmt.Fprintf(&b, "\n  buffer %s: %v%v at %s+%#x, %d x %d B", buffer.Name, buffer.DType, buffer.Layout, buffer.Memory, buffer.Addr, buffer.Slots, buffer.Pitch)
		if buffer.Replicas > 1 {
			fmt.Fprintf(&b, " for each of %d cores", buffer.Replicas)
		}
	}
	for _, t := range r.Tokens {
		fmt.Fprintf(&b, "\n  token %s = %d, %s -> %s", t.Name, t.Initial, t.Setter, t.Waiter)
	}
	r.eachLine(r.Body, r.names(), func(_ *tile.Stmt, depth int, text string) {
		b.WriteString("\n" + strings.Repeat("  ", depth+1) + text)
	})
	return b.String()
}

func (r *Routine) names() tile.Names {
	names := tile.Names{Signature: &r.Signature}
	for _, b := range r.Buffers {
		names.Tiles = append(names.Tiles, b.Name)
	}
	return names
}

func (r *Routine) eachLine(body []tile.Stmt, names tile.Names, visit func(s *tile.Stmt, depth int, text string)) {
	depth := len(names.Loops)
	for i := range body {
		switch s := &body[i]; s.Kind {
		case tile.For:
			header, inner := names.Loop(s.Loop)
			visit(s, depth, header)
			r.eachLine(s.Body, inner, visit)
		case tile.Do:
			visit(s, depth, names.Op(s.Op))
		case tile.Set:
			visit(s, depth, r.Tokens[s.ID].Setter+": set "+r.Tokens[s.ID].Name)
		case tile.Wait:
			visit(s, depth, r.Tokens[s.ID].Waiter+": wait "+r.Tokens[s.ID].Name)
		case tile.Next:
			visit(s, depth, "next "+r.Buffers[s.ID].Name)
		}
	}
}

// quote returns the text of one statement, for an error.
func (r *Routine) quote(stmt *tile.Stmt) (quoted string) {
	r.eachLine(r.Body, r.names(), func(s *tile.Stmt, _ int, text string) {
		if s == stmt {
			quoted = "`" + text + "`"
		}
	})
	return quoted
}
