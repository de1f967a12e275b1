package notebook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"npulab/repl/capture"
	"npulab/repl/output"
	"npulab/repl/shell"
)

// Tags on cells, as nbclient and papermill know them.
const (
	tagParameters = "parameters"
	tagInjected   = "injected-parameters"
	tagMayFail    = "raises-exception"
	tagSkip       = "skip-execution"
)

// ErrParameter marks a parameter that the notebook cannot take.
var ErrParameter = errors.New("bad parameter")

// Options change how a notebook runs.
type Options struct {
	AllowErrors bool     // go on after a failed cell
	Parameters  []string // NAME=VALUE, to override the cell tagged "parameters"

	// Checkpoint, if set, is called to save the notebook after cells have finished, within a budget of time.
	Checkpoint func()
	// Journal, if set, is told of each step, for a [Replay].
	Journal func(Step)
}

// Run is one execution of a notebook.
type Run struct {
	mu       sync.Mutex // guards the next two, since goroutines may print between cells
	recorder *recorder
	nb       *Notebook

	shell   *shell.Shell
	options Options
}

// NewRun prepares to run the notebook, or says why it cannot be run.
func (nb *Notebook) NewRun(sh *shell.Shell, options Options) (*Run, error) {
	metadata := nb.fields["metadata"].(object)
	language, _ := lookup(metadata, "kernelspec", "language").(string)
	reported, _ := lookup(metadata, "language_info", "name").(string)
	language = cmp.Or(language, reported, "go")
	if !strings.EqualFold(language, "go") && lookup(metadata, "kernelspec", "name") != shell.KernelName {
		return nil, fmt.Errorf("its metadata says that its language is %.40s, and only Go runs here", language)
	}
	if len(options.Parameters) > 0 {
		if !slices.ContainsFunc(nb.cells, (*cell).isParameters) {
			return nil, fmt.Errorf("%w: no code cell has the tag %q", ErrParameter, tagParameters)
		}
		nb.cells = slices.DeleteFunc(nb.cells, func(c *cell) bool { return c.hasTag(tagInjected) })
	}
	if metadata["kernelspec"] == nil {
		metadata["kernelspec"] = object{"name": shell.KernelName, "display_name": shell.DisplayName, "language": "go"}
	}
	if metadata["language_info"] == nil {
		metadata["language_info"] = shell.LanguageInfo()
	}
	for _, c := range nb.cells {
		if c.kind == "code" && !c.hasTag(tagSkip) {
			c.fields["outputs"], c.fields["execution_count"] = []any{}, nil
		}
	}
	return &Run{recorder: newRecorder(), nb: nb, shell: sh, options: options}, nil
}

func (c *cell) isParameters() bool { return c.kind == "code" && c.hasTag(tagParameters) }

// Record files an event under the current cell.
func (r *Run) Record(e output.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.recorder.record(e); !e.Progress {
		r.journal(Step{Event: &e})
	}
}

func (r *Run) journal(s Step) {
	if r.options.Journal != nil {
		r.options.Journal(s)
	}
}

// stored calls use while the notebook holds all outputs so far, and does not change.
func (r *Run) stored(use func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.recorder.store(); use != nil {
		use()
	}
}

// journalAll starts the journal afresh.
func (r *Run) journalAll() {
	var text strings.Builder
	if r.options.Journal != nil && r.nb.Write(&text) == nil {
		r.journal(Step{Notebook: text.String()})
	}
}

func (r *Run) begin(index int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	count := r.shell.Count() + 1
	r.recorder.begin(r.nb.cells[index], count)
	r.journal(Step{Begin: &Begin{index, count}})
}

// Cells runs the code cells and stores their outputs. The capture's events must go to Record.
func (r *Run) Cells(ctx context.Context, streams *capture.Capture, input shell.Input) error {
	defer r.stored(nil)
	saves := checkpoints{save: func() { r.stored(r.options.Checkpoint) }, start: time.Now()}
	defer saves.stop()
	r.stored(r.journalAll)
	parameters := r.options.Parameters
	accepted := len(parameters) == 0 // a bad parameter must leave the files as they were
	for i := 0; i < len(r.nb.cells); i++ {
		c := r.nb.cells[i]
		if c.kind == "code" && !c.hasTag(tagSkip) && strings.TrimSpace(c.source) != "" {
			if err := streams.Renew(); err != nil {
				return err
			}
			r.begin(i)
			failure := r.shell.Execute(ctx, shell.Cell{Code: c.source, Counted: true, Emit: streams.Emit, Input: input})
			streams.Flush()
			if err := r.verdict(ctx, c, failure); err != nil {
				return err
			}
			if accepted = accepted || c.hasTag(tagInjected); accepted && r.options.Checkpoint != nil && i < len(r.nb.cells)-1 {
				saves.request()
			}
		}
		if len(parameters) > 0 && c.isParameters() && !slices.ContainsFunc(r.nb.cells[i+1:], (*cell).isParameters) {
			code, err := r.shell.Overrides(parameters)
			if err != nil {
				return fmt.Errorf("%w: %w", ErrParameter, err)
			}
			r.stored(func() {
				r.nb.cells = slices.Insert(r.nb.cells, i+1, &cell{kind: "code", source: code, fields: object{
					"cell_type": "code", "source": splitLines(code), "outputs": []any{}, "execution_count": nil,
					"metadata": object{"tags": []any{tagInjected}},
				}})
				r.journalAll()
			})
		}
	}
	return nil
}

// verdict says whether the run stops after this cell, and why.
func (r *Run) verdict(ctx context.Context, c *cell, failure *output.Error) error {
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted in cell [%d]", r.shell.Count())
	case failure == nil:
		return nil
	case c.hasTag(tagInjected):
		return fmt.Errorf("%w: %s", ErrParameter, failure.Value)
	case r.options.AllowErrors || c.hasTag(tagMayFail):
		return nil
	}
	return fmt.Errorf("stopped at cell [%d], which failed; --allow-errors runs the rest", r.shell.Count())
}
