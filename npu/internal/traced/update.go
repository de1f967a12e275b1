package traced

import (
	"slices"

	"npulab/npu/tile"
)

// Start reports whether an output has values before the kernel runs. They are those of the input of its name, or zeros if that is -1.
func (t *Trace) Start(output Operand) (input int, filled bool) {
	if !slices.ContainsFunc(t.Kernel.Params, func(p tile.Param) bool { return p.Updates == output.Name && p.Updates != "" }) {
		return -1, false
	}
	return slices.IndexFunc(t.Inputs, func(o Operand) bool { return o.Name == output.Name }), true
}

func (t *Trace) start(inputs, outputs []*array) {
	for i, o := range t.Outputs {
		input, filled := t.Start(o)
		if input >= 0 {
			copy(outputs[i].values, inputs[input].values)
		}
		if filled {
			outputs[i].written, outputs[i].claims = slices.Repeat([]bool{true}, o.Shape.Len()), &tile.Claims{Tensor: o.Name}
		}
	}
}

// sparse reports for each input and each output whether the kernel may touch only some of it.
func (t *Trace) sparse() (in, out []bool) {
	in, out = make([]bool, len(t.Inputs)), make([]bool, len(t.Outputs))
	for i, o := range t.Outputs {
		if input, _ := t.Start(o); input >= 0 {
			in[input], out[i] = true, true
		}
	}
	tile.Walk(t.Kernel.Body, func(s *tile.Stmt, around []*tile.Loop) {
		skips := slices.ContainsFunc(around, (*tile.Loop).MayBeEmpty)
		if op := s.Op; (op.Pick != nil || skips) && op.Loads() && !t.Views[op.In[0].ID].Output {
			in[t.Views[op.In[0].ID].Operand] = true
		}
	})
	return in, out
}

// startsWell reports whether each output that is updated is like its input, and just its views say that they update it.
func (t *Trace) startsWell() bool {
	for i, v := range t.Views {
		label := ""
		if v.Output {
			o := t.Outputs[v.Operand]
			input, filled := t.Start(o)
			if input >= 0 && (t.Inputs[input].DType != o.DType || !slices.Equal(t.Inputs[input].Shape, o.Shape)) {
				return false
			}
			if filled {
				label = o.Name
			}
		}
		if t.Kernel.Params[i].Updates != label {
			return false
		}
	}
	return true
}
