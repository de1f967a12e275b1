package compiler

import (
	"fmt"
	"slices"
	"strings"

	"npulab/internal/lists"
	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// runnersUp is how many an explanation lists.
const runnersUp = 5

// Explanation says how the kernels that do an operator's work were mapped.
type Explanation struct {
	Operator string            `json:"operator"`
	Kernels  []ExplainedKernel `json:"kernels"`
}

// ExplainedKernel is one call of a routine.
type ExplainedKernel struct {
	Routine string `json:"routine"`
	// Candidates has the chosen mapping, and then the runners-up. It is empty if there was no choice.
	Candidates []Candidate `json:"candidates"`
	Accesses   []Access    `json:"accesses"`
}

// Candidate is a mapping that the search timed, with the kernel alone and its tensors in global memory.
type Candidate struct {
	Mapping Mapping `json:"mapping"`
	// AcrossCores names the loops that are distributed over the cores.
	AcrossCores []string `json:"dealt,omitempty"`
	Cycles      int64    `json:"cycles"`
	// Bound is the time of the busiest unit or link, which no schedule of the mapping can beat.
	Bound int64 `json:"bound"`
}

// Access is the bytes that instructions read and write of an operand in one memory, over all cores.
type Access struct {
	Operand string `json:"operand"`
	Memory  string `json:"memory"`
	Read    int64  `json:"read_bytes"`
	Written int64  `json:"written_bytes"`
}

// Explain compiles g, and explains the model's operator of the given name, as a profile lists it.
func Explain(g *npu.Graph, d *devices.Device, operator string, opts ...Option) (*Explanation, error) {
	var c *compilation
	p, err := Compile(g, d, append(slices.Clip(opts), AllowOverflow(), func(started *compilation) { c = started })...)
	if err != nil {
		return nil, err
	}
	e := &Explanation{Operator: operator}
	for i := range p.Calls {
		call := &p.Calls[i]
		if !slices.ContainsFunc(call.Sources, func(s npu.Source) bool { return s.Name == operator }) {
			continue
		}
		r := p.Routines[call.Callee]
		k := ExplainedKernel{Routine: r.Name, Accesses: c.accesses(r, call)}
		ranking, err := c.module.Ranking(i, runnersUp)
		if err != nil {
			return nil, err
		}
		for _, rated := range ranking {
			k.Candidates = append(k.Candidates, Candidate{Mapping(rated.Mapping), rated.AcrossCores, int64(rated.Cycles), int64(rated.Bound)})
		}
		e.Kernels = append(e.Kernels, k)
	}
	if len(e.Kernels) == 0 {
		return nil, fmt.Errorf("no kernel does the work of an operator %q%s", operator, spell.HintOrList(operator, operatorNames(p.Calls)))
	}
	return e, nil
}

func operatorNames(calls []tile.Call) (names []string) {
	for _, call := range calls {
		for _, source := range call.Sources {
			names = append(names, source.Name)
		}
	}
	return slices.Compact(names)
}

// accesses counts a call's traffic. Buffers that are copied into each other count as one operand,
// which is named after its parameter or else its first buffer.
func (c *compilation) accesses(r *program.Routine, call *tile.Call) (list []Access) {
	params, buffers := c.searcher.Timer.Traffic(r, call)
	var all []Access
	for i, p := range r.Params {
		all = append(all, Access{p.Name, c.target.Machine.Home(p.Memory).Name, params[i].Read, params[i].Written})
	}
	for i, b := range r.Buffers {
		all = append(all, Access{strings.TrimSuffix(b.Name, "_tile"), b.Memory, buffers[i].Read, buffers[i].Written})
	}
	operand := lists.Indices(all)
	of := func(ref tile.Ref) int {
		if ref.Global {
			return operand[ref.ID]
		}
		return operand[len(params)+ref.ID]
	}
	for op := range r.Ops() {
		if op.Kind == tile.Copy && max(of(op.Out), of(op.In[0])) >= len(params) {
			kept, merged := min(of(op.Out), of(op.In[0])), max(of(op.Out), of(op.In[0]))
			for i := range operand {
				if operand[i] == merged {
					operand[i] = kept
				}
			}
		}
	}
	for _, first := range lists.Distinct(operand) {
		start := len(list)
		for i, a := range all {
			if operand[i] != first {
				continue
			}
			if same := slices.IndexFunc(list[start:], func(b Access) bool { return b.Memory == a.Memory }); same >= 0 {
				list[start+same].Read += a.Read
				list[start+same].Written += a.Written
			} else {
				list = append(list, Access{all[first].Operand, a.Memory, a.Read, a.Written})
			}
		}
	}
	return list
}
