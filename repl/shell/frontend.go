package shell

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"

	"npulab/internal/progress"
	"npulab/repl/internal/session"
	"npulab/repl/output"
)

// frontend serves the functions with which one cell talks to its user.
type frontend struct {
	cell      Cell
	arguments []string
	shown     sync.Map // the ids that this cell has displayed
	bar       string   // the id of the progress bar
}

// UpdateDisplay displays anew the first time in each cell, since running a cell
// again has erased what it showed before.
func (f *frontend) UpdateDisplay(id string, value any) error {
	if id == "" {
		return errors.New("updateDisplay needs an id")
	}
	data, err := session.BundleOf(value)
	if err != nil {
		return err
	}
	kind := output.Display
	if _, again := f.shown.LoadOrStore(id, true); again {
		kind = output.Update
	}
	f.cell.Emit(output.Event{Kind: kind, ID: id, Data: data})
	return nil
}

func (f *frontend) ClearOutput() {
	f.shown.Clear()
	f.cell.Emit(output.Event{Kind: output.Clear})
}

func (f *frontend) Input(ctx context.Context, prompt string, password bool) (string, error) {
	return f.cell.Input(ctx, prompt, password)
}

func (f *frontend) Arguments() []string { return f.arguments }

// showProgress shows each task as a display that is updated in place.
func (f *frontend) showProgress(u progress.Update) {
	kind := output.Update
	if u.First {
		kind, f.bar = output.Display, rand.Text()
	}
	f.cell.Emit(output.Event{Kind: kind, ID: f.bar, Data: output.Text(u.String()), Progress: true, Final: u.Last})
}
