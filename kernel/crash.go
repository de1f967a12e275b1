package kernel

import (
	"fmt"
	"net"
	"os"
	"time"

	"npulab/kernel/internal/jupyter"
	"npulab/kernel/internal/transport"
	"npulab/repl/crashmonitor"
	"npulab/repl/output"
)

var monitor = crashmonitor.NewRole[note]("kernel", new(witness))

// A note tells the crash monitor whom to answer. One field is set.
type note struct {
	Connection *jupyter.Connection `json:",omitempty"`
	Running    *running            `json:",omitempty"` // it comes with the sender's connection
	Subscribed bool                `json:",omitempty"` // it comes with the subscribers' connections
	Answered   bool                `json:",omitempty"`
}

type running struct {
	Prefix [][]byte
	Header []byte
	Count  int
}

// delegateReply has the crash monitor answer r if the process dies before answered is called.
func (k *kernel) delegateReply(r *request, count int) (answered func()) {
	monitor.Send(note{Subscribed: true}, k.iopub.Conns()...)
	monitor.Send(note{Running: &running{r.Prefix, r.Header, count}}, r.from.Conn())
	return func() { monitor.Send(note{Answered: true}) }
}

// witness tells the clients of a kernel that has died why it did.
type witness struct {
	codec               *jupyter.Codec
	latest              *running
	sender, subscribers []net.Conn
}

func (w *witness) Note(n note, conns []net.Conn) {
	replace := func(old *[]net.Conn) {
		for _, conn := range *old {
			conn.Close()
		}
		*old = conns
	}
	switch {
	case n.Connection != nil:
		w.codec = n.Connection.Codec()
	case n.Subscribed:
		replace(&w.subscribers)
	case n.Running != nil:
		w.latest = n.Running
		replace(&w.sender)
	case n.Answered:
		replace(&w.sender)
	}
}

func (w *witness) Died(crash crashmonitor.Crash) {
	if crash.Dump != "" {
		defer fmt.Fprintf(os.Stderr, "npukernel: died: %s\n%s", crash.Cause(), crash.Dump)
	}
	if w.latest == nil || crash.Dump == "" && w.sender == nil { // Jupyter may kill a kernel to restart it
		return
	}
	parent := &jupyter.Message{Header: w.latest.Header}
	tell := func(conns []net.Conn, prefix [][]byte, kind string, content object) {
		frames := w.codec.Encode(prefix, kind, parent, content)
		for _, conn := range conns {
			_ = conn.SetWriteDeadline(time.Now().Add(exitGrace)) // a client that is gone needs no reason
			_ = transport.WriteMessage(conn, frames)
		}
	}
	failure := output.Crashed(crash.Cause())
	tell(w.subscribers, [][]byte{[]byte("error")}, "error", output.Event{Kind: output.Failure, Error: failure}.Fields())
	if w.sender != nil {
		reply := errorContent(failure)
		reply["execution_count"] = w.latest.Count
		tell(w.sender, w.latest.Prefix, "execute_reply", reply)
		tell(w.subscribers, [][]byte{[]byte("status")}, "status", object{"execution_state": "idle"})
	}
	// Closing a connection with unread requests resets it, and the client may lose what it has not yet read.
	time.Sleep(100 * time.Millisecond)
}
