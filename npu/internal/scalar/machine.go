package scalar

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
)

const (
	// lanes keeps the registers of a usual program in the first-level cache.
	lanes = 256
	// budget is the work that one batch of lanes may take: about a second.
	budget = 1 << 29
	// dispatchWork and callWork are in units of one simple operation on one lane.
	dispatchWork, callWork = 8, 10
)

// Runner runs a checked program. It is safe for concurrent use.
type Runner struct {
	*Program
	code [][]operation // by block
	work []int         // of a lane in each block
	idle sync.Pool
}

// NewRunner checks a program and prepares it.
func NewRunner(p *Program) (*Runner, error) {
	if err := p.Check(); err != nil {
		return nil, err
	}
	r := &Runner{Program: p, code: make([][]operation, len(p.Blocks)), work: make([]int, len(p.Blocks))}
	for i, b := range p.Blocks {
		r.work[i] = 1 + len(b.Code)
		for _, in := range b.Code {
			op := operations[in.Op]
			if r.code[i] = append(r.code[i], op); op.price != "" && op.price != simple {
				r.work[i] += callWork
			}
		}
	}
	r.idle.New = func() any { return r.newMachine() }
	return r, nil
}

type machine struct {
	*Runner
	registers [][lanes]float64
	// waiting lists the lanes that are at each block.
	waiting  [][]uint8
	active   []uint8
	gathered [4][lanes]float64
}

func (r *Runner) newMachine() *machine {
	m := &machine{Runner: r, registers: make([][lanes]float64, r.Registers), waiting: make([][]uint8, len(r.Blocks))}
	for _, c := range r.Constants {
		for lane := range lanes {
			m.registers[c.Register][lane] = math.Float64frombits(c.Bits)
		}
	}
	return m
}

var everyLane = func() (all [lanes]uint8) {
	for i := range all {
		all[i] = uint8(i)
	}
	return all
}()

// Run fills out with one of the results. If counts is not nil, it adds the operations there.
func (r *Runner) Run(result int, out []float64, in [][]float64, counts map[string]float64) error {
	m := r.idle.Get().(*machine)
	for first := 0; first < len(out); first += lanes {
		n := min(lanes, len(out)-first)
		for i := range r.Params {
			copy(m.registers[i][:n], in[i][first:])
		}
		if err := m.batch(n, counts); err != nil {
			return err // and drop the machine, whose lanes are left waiting
		}
		copy(out[first:], m.registers[r.Results[result]][:n])
	}
	r.idle.Put(m)
	return nil
}

func (m *machine) batch(n int, counts map[string]float64) error {
	m.waiting[0] = append(m.waiting[0], everyLane[:n]...)
	for at, work := 0, 0; at < len(m.Blocks); {
		if len(m.waiting[at]) == 0 {
			at++
			continue
		}
		b := m.Blocks[at]
		m.active, m.waiting[at] = m.waiting[at], m.active[:0]
		for i := range b.Code {
			if err := m.execute(&b.Code[i], &m.code[at][i], n); err != nil {
				return err
			}
		}
		if counts != nil {
			m.count(at, counts)
		}
		work += m.work[at] * (len(m.active) + dispatchWork)
		for _, next := range b.Next {
			if next <= at && work > budget {
				return fmt.Errorf("%s: it was stopped after a million operations an element; is a loop endless?", b.Where)
			}
			at = min(at, next)
		}
		m.branch(b)
	}
	return nil
}

func (m *machine) branch(b *Block) {
	switch len(b.Next) {
	case 1:
		m.waiting[b.Next[0]] = append(m.waiting[b.Next[0]], m.active...)
	case 2:
		for _, lane := range m.active {
			next := b.Next[1-toUint(m.registers[b.Condition][lane])&1]
			m.waiting[next] = append(m.waiting[next], lane)
		}
	}
}

func (m *machine) execute(in *Instruction, op *operation, n int) error {
	if op.run == nil {
		if slices.ContainsFunc(m.active, func(lane uint8) bool { return toInt(m.registers[in.Args[0]][lane]) != 0 }) {
			return errors.New(in.Message)
		}
		return nil
	}
	var args [3][]float64
	if len(m.active) == n {
		for i, register := range in.Args {
			args[i] = m.registers[register][:n]
		}
		op.run(m.registers[in.To][:n], args[0], args[1], args[2])
		return nil
	}
	for i, register := range in.Args {
		args[i] = m.gathered[i][:len(m.active)]
		for j, lane := range m.active {
			args[i][j] = m.registers[register][lane]
		}
	}
	results := m.gathered[3][:len(m.active)]
	op.run(results, args[0], args[1], args[2])
	for j, lane := range m.active {
		m.registers[in.To][lane] = results[j]
	}
	return nil
}

func (m *machine) count(block int, counts map[string]float64) {
	for _, op := range m.code[block] {
		if op.price != "" {
			counts[op.price] += float64(len(m.active))
		}
	}
	if len(m.Blocks[block].Next) == 2 {
		counts[simple] += float64(len(m.active))
	}
}
