package npu

import (
	"fmt"
	"slices"
	"strings"
)

// compound adds an operator that is written out as other operators, so that
// quantization sees its products. Its nodes share one [Source]. build runs only
// if the required operands are sound.
func compound(op string, required []*Value, build func() (*Value, error)) *Value {
	first := slices.IndexFunc(required, func(v *Value) bool { return v != nil && v.graph != nil })
	if first < 0 {
		return nil
	}
	g := required[first].graph
	g.mutex.Lock()
	source := Source{Name: fmt.Sprintf("%s_%d", strings.ToLower(op), len(g.nodes)), Type: op}
	if g.source != nil {
		source = *g.source
	} else {
		include(&g.compounds, source)
	}
	g.mutex.Unlock()
	return g.Within(source, func() *Value {
		fail := func(err error) *Value { return g.fail(g.add(&Op{Name: op}, "", nil, nil), err) }
		for i, v := range required {
			if v == nil || v.graph != g {
				return fail(fmt.Errorf("input %d is not a value of this graph", i+1))
			}
			if !v.dtype.valid() {
				return g.add(&Op{Name: op}, "", nil, nil) // invalid, but the operand has the blame
			}
		}
		y, err := build()
		if err != nil {
			return fail(err)
		}
		return y
	})
}
