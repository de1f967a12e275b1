package notebook

import (
	"strings"

	"npulab/repl/output"
)

// recorder files events under the cells that made them, as Jupyter would.
type recorder struct {
	current      *cell
	outputs      map[*cell][]*recorded
	displays     map[string][]*recorded // by display id
	clearPending bool
}

type recorded struct {
	output.Event
	text strings.Builder // of a stream, whose neighbouring events are merged
}

func newRecorder() *recorder {
	return &recorder{outputs: map[*cell][]*recorded{}, displays: map[string][]*recorded{}}
}

func (r *recorder) begin(c *cell, count int) {
	r.current, r.clearPending, c.fields["execution_count"] = c, false, count
}

// record files an event under the current cell.
func (r *recorder) record(e output.Event) {
	if e.Progress {
		return
	}
	for _, shown := range r.displays[e.ID] {
		shown.Data = e.Data
	}
	switch {
	case e.Kind == output.Update:
		return
	case e.Kind == output.Clear && e.Wait:
		r.clearPending = true
		return
	case e.Kind == output.Clear || r.clearPending:
		r.outputs[r.current], r.clearPending = nil, false
		if e.Kind == output.Clear {
			return
		}
	}
	list := r.outputs[r.current]
	if n := len(list); n == 0 || e.Kind != output.Stream || list[n-1].Stream != e.Stream {
		list = append(list, &recorded{Event: e})
		r.outputs[r.current] = list
	}
	last := list[len(list)-1]
	last.text.WriteString(e.Text)
	if e.ID != "" {
		r.displays[e.ID] = append(r.displays[e.ID], last)
	}
}

// store puts what was recorded into the cells.
func (r *recorder) store() {
	for c, list := range r.outputs {
		entries := []any{}
		for _, o := range list {
			entries = append(entries, o.entry())
		}
		if c != nil {
			c.fields["outputs"] = entries
		}
	}
}

// entry returns the output in the form that Parse gives.
func (o *recorded) entry() object {
	entry := o.Fields()
	entry["output_type"] = string(o.Kind)
	switch o.Kind {
	case output.Stream:
		entry["text"] = splitLines(o.text.String())
	case output.Failure:
		lines := []any{}
		for _, line := range o.Error.Traceback {
			lines = append(lines, line)
		}
		entry["traceback"] = lines
	default:
		forms := entry["data"].(object)
		for mime, form := range forms {
			if output.IsText(mime) {
				forms[mime] = splitLines(form.(string))
			}
		}
	}
	return entry
}
