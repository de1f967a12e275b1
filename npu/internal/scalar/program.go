// Package scalar runs the programs that package translate makes of Go functions of numbers.
// They run on many elements at once, can be counted, and can be saved.
//
// A program is basic blocks over registers. A register holds one value for each
// lane: a float64, or the bits of an integer or a bool. Lanes that branch apart
// wait at their blocks, and the earliest block that has any runs next, so they
// meet again where their paths join.
package scalar

import (
	"errors"
	"fmt"
	"slices"
)

// Program is a translated function. Its parameters are the first registers.
type Program struct {
	Params    int        `json:"params"`
	Results   []int      `json:"results"`
	Registers int        `json:"registers"`
	Constants []Constant `json:"constants"`
	Blocks    []*Block   `json:"blocks"`
}

// Constant is the value of a register that nothing writes.
type Constant struct {
	Register int    `json:"register"`
	Bits     uint64 `json:"bits"`
}

// Block ends the program if it has no Next. With two, lanes whose Condition is true take the first.
type Block struct {
	Code      []Instruction `json:"code,omitempty"`
	Next      []int         `json:"next,omitempty"`
	Condition int           `json:"condition,omitempty"`
	Where     string        `json:"where,omitempty"`
}

// Instruction is a row of the table of operations, or "panic", which fails with
// its Message if its operand is true.
type Instruction struct {
	Op      string `json:"op"`
	To      int    `json:"to"`
	Args    []int  `json:"args"`
	Message string `json:"message,omitempty"`
}

// OpPanic is the instruction that fails.
const OpPanic = "panic"

// MaxRegisters bounds a program's size.
const MaxRegisters = 1 << 14

// Check makes sure that a program from a file refers only to what it has.
func (p *Program) Check() error {
	outside := func(n int) func(int) bool { return func(i int) bool { return i < 0 || i >= n } }
	bad := outside(p.Registers)
	if p.Registers > MaxRegisters || bad(p.Params-1) || len(p.Blocks) == 0 || slices.ContainsFunc(p.Results, bad) ||
		slices.ContainsFunc(p.Constants, func(c Constant) bool { return bad(c.Register) }) {
		return errors.New("its program's registers are out of range")
	}
	for i, b := range p.Blocks {
		if b == nil || len(b.Next) > 2 || slices.ContainsFunc(b.Next, outside(len(p.Blocks))) || bad(b.Condition) {
			return fmt.Errorf("block %d of its program leads nowhere", i)
		}
		for _, in := range b.Code {
			if op, ok := operations[in.Op]; !ok || len(in.Args) != op.arity || bad(in.To) || slices.ContainsFunc(in.Args, bad) {
				return fmt.Errorf("block %d of its program has a bad instruction %q", i, in.Op)
			}
		}
	}
	return nil
}
