package terminal

import (
	"fmt"
	"net"
	"os"

	"npulab/repl/crashmonitor"
	"npulab/repl/notebook"
	"npulab/repl/output"
)

var monitor = crashmonitor.NewRole[note]("terminal", new(witness))

// Monitor starts a process that, should this one die, says why and writes the notebook that it was running.
func Monitor() (stop func()) { return monitor.Start() }

type note struct {
	Results *results `json:",omitempty"` // where a notebook goes from now on
	notebook.Step
}

type witness struct {
	results results
	replay  notebook.Replay
}

func (w *witness) Note(n note, _ []net.Conn) {
	if n.Results != nil {
		w.results = *n.Results
	}
	w.replay.Apply(n.Step)
}

func (w *witness) Died(crash crashmonitor.Crash) {
	if crash.Dump != "" { // The user's shell reports a death by a signal.
		fmt.Fprintln(os.Stderr, "npurepl: the session has crashed:", crash.Cause())
	}
	if os.Getenv("GOTRACEBACK") != "" {
		fmt.Fprint(os.Stderr, crash.Dump)
	}
	if nb := w.replay.Fail(output.Crashed(crash.Cause())); nb != nil {
		if err := w.results.write(nb); err != nil {
			fmt.Fprintln(os.Stderr, "npurepl:", err)
		} else if w.results.Out != "" {
			fmt.Fprintln(os.Stderr, "npurepl: the finished cells are in", w.results.Out)
		}
	}
}
