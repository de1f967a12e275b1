package notebook

import "npulab/repl/output"

// A Step is an entry in the journal of a run. One of Notebook, Begin and Event is set.
type Step struct {
	Notebook string        `json:",omitempty"` // all of it, with the outputs so far
	Begin    *Begin        `json:",omitempty"`
	Event    *output.Event `json:",omitempty"`
}

// Begin is the start of a cell.
type Begin struct{ Index, Count int }

// Replay rebuilds a notebook from the journal of a run in another process.
type Replay struct {
	nb       *Notebook
	recorder *recorder
}

// Apply takes the journal's next step.
func (r *Replay) Apply(s Step) {
	switch {
	case s.Notebook != "":
		r.nb, _ = Parse(s.Notebook) // Write made it
		r.recorder = newRecorder()
	case r.nb == nil:
	case s.Begin != nil:
		r.recorder.begin(r.nb.cells[s.Begin.Index], s.Begin.Count)
	case s.Event != nil:
		r.recorder.record(*s.Event)
	}
}

// Fail ends the cell that was running, and returns the notebook, or nil if no cell had begun.
func (r *Replay) Fail(failure *output.Error) *Notebook {
	if r.nb == nil {
		return nil
	}
	r.recorder.record(output.Event{Kind: output.Failure, Error: failure})
	r.recorder.store()
	return r.nb
}
