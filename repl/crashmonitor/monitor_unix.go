//go:build unix

package crashmonitor

import (
	"encoding/binary"
	"io"
	"net"
	"os"
	"os/signal"
	"regexp"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxDumpBytes holds the failing goroutine's stack, which Go writes first.
const maxDumpBytes = 64 << 10

// serve runs in the monitor, until the process stops it or dies.
func serve(note func([]byte, []net.Conn), died func(Crash)) {
	signal.Ignore(syscall.SIGPIPE, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM) // it ends with the process
	conn, err := connOf(3)
	if err != nil {
		return
	}
	_, _ = conn.Write([]byte{0}) // it is ready
	text := &relay{to: os.Stderr}
	relayed := make(chan struct{})
	go func() {
		defer close(relayed)
		_, _ = io.Copy(text, os.NewFile(4, "descriptor 2"))
	}()
	for {
		kind, data, descriptors, err := receive(conn.(*net.UnixConn))
		switch {
		case err != nil:
			<-relayed
			died(Crash{string(text.dump)})
			return
		case kind == kindStop:
			<-relayed
			_, _ = os.Stderr.Write(text.dump) // The process lives, so this text only looked like a crash dump.
			return
		case kind == kindDivert && len(descriptors) == 1:
			text.divert(os.NewFile(uintptr(descriptors[0]), "standard error"))
		case kind == kindNote:
			var conns []net.Conn
			for _, fd := range descriptors {
				if conn, err := connOf(fd); err == nil {
					conns = append(conns, conn)
				}
			}
			note(data, conns)
		}
	}
}

func receive(conn *net.UnixConn) (kind byte, data []byte, descriptors []int, err error) {
	header, control := make([]byte, headerBytes), make([]byte, unix.CmsgSpace(4*maxDescriptors))
	n, controlBytes, _, _, err := conn.ReadMsgUnix(header, control)
	if err == nil {
		_, err = io.ReadFull(conn, header[n:])
	}
	if err != nil {
		return 0, nil, nil, err
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:controlBytes]); len(messages) > 0 {
		descriptors, _ = unix.ParseUnixRights(&messages[0])
	}
	data = make([]byte, binary.LittleEndian.Uint64(header[1:]))
	_, err = io.ReadFull(conn, data)
	return header[0], data, descriptors, err
}

// relay passes text on, until Go's report of a fatal error begins.
type relay struct {
	mu   sync.Mutex
	to   *os.File
	dump []byte
}

var dumpStart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^(fatal error: |panic: |runtime: |runtime/cgo: |unexpected fault address|SIG[A-Z]+: )`)
})

func (r *relay) Write(text []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	start := 0
	if r.dump == nil {
		start = len(text)
		if match := dumpStart().FindIndex(text); match != nil {
			start = match[0]
		}
		_, _ = r.to.Write(text[:start]) // the dump must be read whatever becomes of this
	}
	r.dump = append(r.dump, text[start:min(len(text), start+maxDumpBytes-len(r.dump))]...)
	return len(text), nil
}

func (r *relay) divert(to *os.File) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.to != os.Stderr {
		r.to.Close()
	}
	r.to = to
}
