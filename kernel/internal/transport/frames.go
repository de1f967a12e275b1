package transport

import (
	"bytes"
	"cmp"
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

var errMalformed = errors.New("malformed frame")

func readHeader(in io.Reader) (flags byte, size int64, err error) {
	var header [9]byte
	if _, err := io.ReadFull(in, header[:2]); err != nil {
		return 0, 0, err
	}
	flags, declared := header[0], uint64(header[1])
	if flags&flagLong != 0 {
		if _, err := io.ReadFull(in, header[2:]); err != nil {
			return 0, 0, err
		}
		declared = binary.BigEndian.Uint64(header[1:])
	}
	badCommand := flags&flagCommand != 0 && (flags&flagMore != 0 || declared > maxCommandBytes)
	if badCommand || flags > flagMore|flagLong|flagCommand || declared > math.MaxUint32 {
		return 0, 0, errMalformed
	}
	return flags &^ flagLong, int64(declared), nil
}

func appendFrame(to []byte, flags byte, body []byte) []byte {
	if len(body) <= math.MaxUint8 {
		return append(append(to, flags, byte(len(body))), body...)
	}
	return append(binary.BigEndian.AppendUint64(append(to, flags|flagLong), uint64(len(body))), body...)
}

// Encode returns a message as it goes over a connection whose handshake is done.
// With it, another process that is given a socket's connections can send last messages.
func Encode(frames [][]byte) (message []byte) {
	last := len(frames) - 1
	for _, frame := range frames[:last] {
		message = appendFrame(message, flagMore, frame)
	}
	return appendFrame(message, 0, frames[last])
}

// handshake is the connection as zmq4 sees it: the greeting, and then only commands of a checked size.
type handshake struct {
	net.Conn
	next io.Reader
}

func (h *handshake) Read(into []byte) (int, error) {
	if n, err := h.next.Read(into); !errors.Is(err, io.EOF) {
		return n, err
	}
	flags, size, err := readHeader(h.Conn)
	if err != nil || flags != flagCommand {
		return 0, cmp.Or(err, errMalformed)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(h.Conn, body); err != nil {
		return 0, err
	}
	h.next = bytes.NewReader(appendFrame(nil, flags, body))
	return h.next.Read(into)
}
