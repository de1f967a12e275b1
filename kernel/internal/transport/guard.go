package transport

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
)

// ZMTP's framing, from https://rfc.zeromq.org/spec/37/.
const (
	greetingBytes = 64
	flagMore      = 1
	flagLong      = 2
	flagCommand   = 4
)

const (
	maxCommandBytes = 4 << 10
	maxFrames       = 1024
)

// guard is the connection as zmq4 sees it. It reads each frame's header first,
// so that zmq4 never meets a size past the limit, and it takes out commands,
// which zmq4 would answer in the middle of another goroutine's message.
type guard struct {
	net.Conn
	in    *bufio.Reader
	meter meter

	// Set after the handshake.
	limit    int
	buffered *bufio.Writer
	ping     func(context []byte)

	header    []byte // to hand on before the body
	remaining int    // bytes of the body to hand on
	frames    int    // so far in this message
	size      int    // bytes so far in this message
	oversized bool   // a frame was emptied; the reader resets this
}

func newGuard(conn net.Conn) *guard {
	return &guard{Conn: conn, in: bufio.NewReader(conn), meter: meter{to: conn}, remaining: greetingBytes}
}

func (g *guard) Write(data []byte) (int, error) {
	if g.buffered == nil {
		return g.Conn.Write(data)
	}
	return g.buffered.Write(data)
}

func (g *guard) Read(into []byte) (int, error) {
	for len(g.header) == 0 && g.remaining == 0 {
		if err := g.nextFrame(); err != nil {
			return 0, err
		}
	}
	if len(g.header) > 0 {
		n := copy(into, g.header)
		g.header = g.header[n:]
		return n, nil
	}
	n, err := g.in.Read(into[:min(len(into), g.remaining)])
	g.remaining -= n
	return n, err
}

func (g *guard) nextFrame() error {
	header := make([]byte, 2, 9)
	if _, err := io.ReadFull(g.in, header); err != nil {
		return err
	}
	flags, size := header[0], uint64(header[1])
	if flags&flagLong != 0 {
		header = header[:9]
		if _, err := io.ReadFull(g.in, header[2:]); err != nil {
			return err
		}
		size = binary.BigEndian.Uint64(header[1:])
	}

	isCommand, inHandshake := flags&flagCommand != 0, g.ping == nil
	switch {
	case flags > flagMore|flagLong|flagCommand, size > math.MaxUint32,
		isCommand && (flags&flagMore != 0 || size > maxCommandBytes),
		inHandshake && !isCommand:
		return errors.New("malformed frame")
	case inHandshake:
		g.header, g.remaining = header, int(size)
		return nil
	case isCommand:
		return g.command(int(size))
	case g.frames == maxFrames:
		return errors.New("too many frames in one message")
	case g.oversized || size > uint64(g.limit-g.size):
		// Skipping the frame keeps the connection, and the requests behind this one.
		if _, err := io.CopyN(io.Discard, g.in, int64(size)); err != nil {
			return err
		}
		g.oversized = true
		header, size = []byte{flags & flagMore, 0}, 0
	}
	g.header, g.remaining = header, int(size)
	g.frames, g.size = g.frames+1, g.size+int(size)
	if flags&flagMore == 0 {
		g.frames, g.size = 0, 0
	}
	return nil
}

func (g *guard) command(size int) error {
	body := make([]byte, size)
	if _, err := io.ReadFull(g.in, body); err != nil {
		return err
	}
	const timeToLiveBytes = 2
	if rest, ok := bytes.CutPrefix(body, []byte("\x04PING")); ok && len(rest) >= timeToLiveBytes {
		g.ping(rest[timeToLiveBytes:])
	}
	return nil
}
