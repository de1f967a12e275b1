package transport

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/go-zeromq/zmq4"
	"github.com/go-zeromq/zmq4/security/null"
)

// peer is one connection, and the queue of what it has yet to read.
type peer struct {
	socket   *socket
	conn     net.Conn
	identity string
	topics   []string // guarded by the Publisher

	mu       sync.Mutex
	changed  sync.Cond
	queue    [][]byte  // encoded messages, which subscribers share
	unsent   int       // bytes queued or being written
	progress time.Time // when the peer last read, or had nothing to read
	closed   bool
}

func greet(conn net.Conn, s *socket) (p *peer, err error) {
	defer func() {
		if r := recover(); r != nil { // zmq4 indexes past the end of bad metadata
			err = fmt.Errorf("malformed handshake: %v", r)
		}
	}()
	_ = conn.SetDeadline(time.Now().Add(s.Limits.Handshake)) // if it fails, so does the handshake
	wire, err := zmq4.Open(&handshake{conn, io.LimitReader(conn, greetingBytes)}, null.Security(), s.kind, nil, true, nil)
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Time{})
	p = &peer{socket: s, conn: conn, identity: wire.Peer.Meta["Identity"]}
	p.changed.L = &p.mu
	return p, nil
}

func (p *peer) readAll() error {
	in, limit := bufio.NewReader(p.conn), int64(p.socket.Limits.MessageBytes)
	for {
		frames, size, err := p.readMessage(in, limit)
		switch {
		case err != nil:
			return err
		case size > limit:
			p.socket.Log.Printf("%s: dropped a message of more than %d bytes", p.socket.Address, limit)
		default:
			p.socket.receive(p, frames)
		}
	}
}

// readMessage skips the frames past the limit, which keeps the connection and the
// requests behind this one. It answers the pings that it meets.
func (p *peer) readMessage(in io.Reader, limit int64) (frames [][]byte, total int64, err error) {
	for {
		flags, size, err := readHeader(in)
		if err != nil {
			return nil, 0, err
		}
		if flags != flagCommand && len(frames) == maxFrames {
			return nil, 0, errors.New("too many frames in one message")
		}
		var body []byte
		if flags == flagCommand || total+size <= limit {
			body = make([]byte, size)
			_, err = io.ReadFull(in, body)
		} else {
			_, err = io.CopyN(io.Discard, in, size)
		}
		if err != nil {
			return nil, 0, err
		}
		if flags == flagCommand {
			p.answerPing(body)
			continue
		}
		frames, total = append(frames, body), total+size
		if flags != flagMore {
			return frames, total, nil
		}
	}
}

func (p *peer) answerPing(command []byte) {
	const timeToLiveBytes = 2
	if rest, ok := bytes.CutPrefix(command, []byte("\x04PING")); ok && len(rest) >= timeToLiveBytes {
		p.send(appendFrame(nil, flagCommand, append([]byte("\x04PONG"), rest[timeToLiveBytes:]...)))
	}
}

func isHangUp(err error) bool {
	_, isNet := errors.AsType[*net.OpError](err)
	return isNet || errors.Is(err, io.EOF)
}

// send queues an encoded message, and reports false if the peer is gone.
func (p *peer) send(message []byte) bool {
	limits := p.socket.Limits
	p.mu.Lock()
	defer p.mu.Unlock()
	for !p.closed && p.unsent >= limits.QueueBytes {
		giveUp := p.progress.Add(limits.Stall)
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
		p.progress = time.Now()
	}
	p.queue = append(p.queue, message)
	p.unsent += len(message)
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
	out := bufio.NewWriterSize(p.conn, 32<<10)
	p.mu.Lock()
	defer p.mu.Unlock()
	for !p.closed {
		if len(p.queue) == 0 {
			p.changed.Wait()
			continue
		}
		piece := p.queue[0][:min(len(p.queue[0]), 64<<10)] // so that a slow reader of one large message shows progress
		if p.queue[0] = p.queue[0][len(piece):]; len(p.queue[0]) == 0 {
			p.queue[0], p.queue = nil, p.queue[1:]
		}
		last := len(p.queue) == 0

		p.mu.Unlock()
		_, err := out.Write(piece)
		if err == nil && last {
			err = out.Flush()
		}
		p.mu.Lock()

		p.unsent, p.progress = p.unsent-len(piece), time.Now()
		p.changed.Broadcast()
		if err != nil {
			p.closeLocked()
		}
	}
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
	if conn, ok := p.conn.(interface{ CloseWrite() error }); ok {
		_ = conn.CloseWrite() // another process may have the connection too
	}
	p.conn.Close()
	p.changed.Broadcast()
}
