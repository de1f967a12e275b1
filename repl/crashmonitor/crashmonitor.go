// Package crashmonitor has a second process speak for this one if it dies.
//
// The monitor is the same program, started with a variable that names its role. It reads
// descriptor 2, on which Go reports a fatal error, and passes on all other text. The process
// sends it notes on what a death would leave undone. Windows has no monitor.
package crashmonitor

import (
	"encoding/json"
	"net"
	"os"
	"syscall"
)

const roleVariable = "NPULAB_CRASH_MONITOR"

// A Witness is what a role does in the monitor.
type Witness[Note any] interface {
	// Note receives what was sent, in order.
	Note(note Note, conns []net.Conn)
	// Died is called if the process ends without having stopped the monitor.
	Died(Crash)
}

// A Role is a kind of monitor.
type Role[Note any] struct{ name string }

// NewRole must be called while packages are initialized. In the role's monitor it does not return.
func NewRole[Note any](name string, w Witness[Note]) Role[Note] {
	if os.Getenv(roleVariable) == name {
		serve(func(data []byte, conns []net.Conn) {
			var note Note
			if json.Unmarshal(data, &note) == nil {
				w.Note(note, conns)
			}
		}, w.Died)
		os.Exit(0)
	}
	return Role[Note]{name}
}

// Start starts the process's one monitor. If that fails, the process goes on without.
func (r Role[Note]) Start() (stop func()) { return start(r.name) }

// Send gives the monitor a note, and its own handles on some connections.
func (Role[Note]) Send(note Note, conns ...syscall.Conn) {
	if data, err := json.Marshal(note); err == nil {
		send(kindNote, data, conns)
	}
}

// Divert has text on descriptor 2 go to a file from now on. It reports false if there is no monitor.
func Divert(to *os.File) bool { return send(kindDivert, nil, []syscall.Conn{to}) }

// The kinds of message.
const (
	kindNote = iota
	kindDivert
	kindStop
)
