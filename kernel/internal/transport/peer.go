package transport

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zeromq/zmq4"
	"github.com/go-zeromq/zmq4/security/null"
)

// peer is one connection, and the queue of what it has yet to read.
type peer struct {
	socket   *socket
	guard    *guard
	wire     *zmq4.Conn
	identity string
	topics   []string // guarded by the Publisher

	mu      sync.Mutex
	changed sync.Cond
	queue   []zmq4.Msg
	unsent  int // bytes queued or being written
	closed  bool
}

func greet(conn net.Conn, s *socket) (p *peer, err error) {
	defer func() {
		if r := recover(); r != nil { // zmq4 indexes past the end of bad metadata
			err = fmt.Errorf("malformed handshake: %v", r)
		}
	}()
	p = &peer{socket: s, guard: newGuard(conn)}
	p.changed.L = &p.mu
	_ = conn.SetDeadline(time.Now().Add(s.Limits.Handshake)) // if it fails, so does the handshake
	if p.wire, err = zmq4.Open(p.guard, null.Security(), s.kind, nil, true, nil); err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Time{})
	p.identity = p.wire.Peer.Meta["Identity"]
	p.guard.limit = s.Limits.MessageBytes
	p.guard.buffered = bufio.NewWriterSize(&p.guard.meter, 32<<10)
	p.guard.ping = func(context []byte) {
		p.send(zmq4.Msg{Type: zmq4.CmdMsg, Frames: [][]byte{context}})
	}
	return p, nil
}

func (p *peer) readAll() error {
	for {
		msg, err := p.wire.RecvMsg()
		if err != nil {
			return err
		}
		if p.guard.oversized {
			p.guard.oversized = false
			p.socket.Log.Printf("%s: dropped a message of more than %d bytes", p.socket.Address, p.guard.limit)
			continue
		}
		p.socket.receive(p, msg.Frames)
	}
}

func isHangUp(err error) bool {
	_, isNet := errors.AsType[*net.OpError](err)
	return isNet || errors.Is(err, io.EOF) || errors.Is(err, zmq4.ErrClosedConn)
}

// footprint estimates the memory that a queued message takes.
func footprint(msg zmq4.Msg) int {
	size := 64
	for _, frame := range msg.Frames {
		size += 24 + cap(frame)
	}
	return size
}

// send queues a message, and reports false if the peer is gone.
func (p *peer) send(msg zmq4.Msg) bool {
	limits := p.socket.Limits
	p.mu.Lock()
	defer p.mu.Unlock()
	for !p.closed && p.unsent >= limits.QueueBytes {
		giveUp := p.guard.meter.lastProgress().Add(limits.Stall)
		if time.Now().After(giveUp) {
			p.socket.Log.Printf("%s: disconnected a client that is %d bytes behind and has stopped reading",
				p.socket.Address, p.unsent)
			p.closeLocked()
			break
		}
		p.waitUntil(giveUp)
	}
	if p.closed {
		return false
	}
	if p.unsent == 0 {
		p.guard.meter.mark()
	}
	p.queue = append(p.queue, msg)
	p.unsent += footprint(msg)
	p.changed.Broadcast()
	return true
}

// waitUntil is changed.Wait with a deadline.
func (p *peer) waitUntil(deadline time.Time) {
	timer := time.AfterFunc(time.Until(deadline), func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.changed.Broadcast()
	})
	defer timer.Stop()
	p.changed.Wait()
}

func (p *peer) writeQueued() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !p.closed {
		if len(p.queue) == 0 {
			p.changed.Wait()
			continue
		}
		msg, last := p.queue[0], len(p.queue) == 1
		p.queue[0] = zmq4.Msg{}
		p.queue = p.queue[1:]

		p.mu.Unlock()
		err := p.write(msg, last)
		p.mu.Lock()

		p.unsent -= footprint(msg)
		p.changed.Broadcast()
		if err != nil {
			p.closeLocked()
		}
	}
}

func (p *peer) write(msg zmq4.Msg, flush bool) error {
	var err error
	if msg.Type == zmq4.CmdMsg {
		err = p.wire.SendCmd(zmq4.CmdPong, msg.Frames[0])
	} else {
		err = p.wire.SendMsg(msg)
	}
	if err == nil && flush {
		err = p.guard.buffered.Flush()
	}
	return err
}

func (p *peer) drain(deadline time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !p.closed && p.unsent > 0 && time.Now().Before(deadline) {
		p.waitUntil(deadline)
	}
}

func (p *peer) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeLocked()
}

func (p *peer) closeLocked() {
	p.closed, p.queue = true, nil
	if conn, ok := p.guard.Conn.(interface{ CloseWrite() error }); ok {
		_ = conn.CloseWrite() // another process may have the connection too
	}
	p.guard.Close()
	p.changed.Broadcast()
}

// meter is a writer that knows when its reader last took something.
type meter struct {
	to   io.Writer
	last atomic.Pointer[time.Time]
}

func (m *meter) mark()                   { m.last.Store(new(time.Now())) }
func (m *meter) lastProgress() time.Time { return *m.last.Load() }

func (m *meter) Write(data []byte) (written int, err error) {
	const piece = 64 << 10 // so that a slow reader of one large message shows progress
	for written < len(data) && err == nil {
		var n int
		n, err = m.to.Write(data[written:min(written+piece, len(data))])
		written += n
		m.mark()
	}
	return written, err
}
