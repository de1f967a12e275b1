package program

import (
	"errors"
	"fmt"

	"npulab/npu"
)

// ErrNoGraph says that cpu_ref has nothing to evaluate.
var ErrNoGraph = errors.New("it was compiled from the text of tiles or of a program, so it has no graph for cpu_ref; use npu_sim, and compare with the original model")

// checkWithoutGraph refuses what an artifact keeps only in a graph.
func (a *Artifact) checkWithoutGraph() error {
	if a.Backend == CPURef {
		return ErrNoGraph
	}
	for _, r := range a.Program.Routines {
		for op := range r.Ops() {
			names := []string{op.Operator}
			for _, step := range op.Steps {
				names = append(names, step.Op)
			}
			for _, name := range names {
				if operator := npu.LookupOp(name); operator != nil && operator.Kernel != nil {
					return fmt.Errorf("it uses the kernel %s, whose code is saved only with a graph; edit the graph's text instead", operator.Type())
				}
			}
		}
	}
	return nil
}
