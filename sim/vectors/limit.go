package vectors

import (
	"errors"
	"fmt"

	"npulab/internal/abort"
	"npulab/npu/devices"
	"npulab/npu/layout"
	"npulab/npu/program"
	"npulab/npu/tile"
	"npulab/sim"
)

// What an instruction and each of its operands take in the two forms of the stream together, at least.
const (
	instructionBytes = 120
	operandBytes     = 150
)

// limitError refuses an export that is too large.
type limitError struct {
	limit int64
	calls int
}

func (l limitError) Error() string {
	return fmt.Sprintf("the vectors would take more than the limit of %v; export some of the program's %d calls with --calls FIRST:END, or only the first "+
		"--instructions N, or raise --limit (in Go, vectors.Calls, Instructions and Limit)", devices.Size(l.limit), l.calls)
}

func (e *exporter) tooLarge() limitError { return limitError{e.limit, len(e.program.Calls)} }

// refuseLarge adds up the files' sizes from the program alone, and stops at the limit. It errs low; the files are counted again as they grow.
func (e *exporter) refuseLarge() {
	var bytes, untaken int64
	for id := range e.Memories {
		if image := int64(e.Memories[id].imageBytes()); !e.sharesImage(id) {
			bytes += 3*image + image/int64(e.WordBytes)
		}
	}
	branches, count := e.program.Module().Branches(), 0
	walk := sim.Walk{First: e.firstCall, End: e.endCall, Visit: func(s *program.Step) error {
		if count++; count > e.instructions {
			return errEnough
		}
		if len(branches[s.Call]) > 0 { // which the run may not take
			if untaken += instructionBytes; untaken > e.limit {
				return errEnough
			}
			return nil
		}
		if bytes += e.leastBytes(s); bytes > e.limit {
			return e.tooLarge()
		}
		return nil
	}}
	if err := walk.Outline(e.program, sim.WithContext(e.ctx)); !errors.Is(err, errEnough) {
		abort.Check(err)
	}
}

func (e *exporter) leastBytes(s *program.Step) int64 {
	isWord := e.pccx && s.Unit != e.machine.Host.Name
	if isWord && (len(s.Out) == 0 || s.Stmt.Op.Loads() && e.program.Tensors[s.In[0].Tensor].Constant != nil) {
		return 0 // pccx has no tokens, and streams its weights
	}
	bytes := instructionBytes + operandBytes*(len(s.Out)+len(s.In))
	for i := range s.Out {
		x := &s.Out[i]
		elements, run := x.Layout.Runs(x.Extent[:])
		lines := elements / max(run, 1) * layout.CeilDiv(x.DType.Bytes(run), lineBytes)
		if lo, hi := x.Layout.Span(); x.Split { // short runs may share a line
			lines = x.DType.Bytes(elements) / lineBytes
		} else {
			lines = x.Copies * min(lines, x.DType.Bytes(hi-lo)/lineBytes)
		}
		bytes += lines * (writeText + 1)
	}
	if isWord && s.Stmt.Op.Kind == tile.MatMul && s.Stmt.Op.Group > 0 { // each group is a word
		bytes *= layout.CeilDiv(s.In[0].Extent[2], s.Stmt.Op.Group)
	}
	return int64(bytes)
}
