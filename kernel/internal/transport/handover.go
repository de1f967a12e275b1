package transport

import (
	"encoding/binary"
	"io"
	"syscall"
)

// Another process that is given a socket's connections can send last messages on them.

// Conn returns the connection that the route came from.
func (r Route) Conn() syscall.Conn { return r.peer.guard.Conn.(syscall.Conn) }

// Conns returns the connections of the subscribers.
func (pub *Publisher) Conns() (conns []syscall.Conn) {
	for _, p := range pub.currentPeers() {
		conns = append(conns, Route{p}.Conn())
	}
	return conns
}

// WriteMessage sends frames on a connection whose handshake is done.
func WriteMessage(conn io.Writer, frames [][]byte) error {
	const more, long = 1, 2 // ZMTP's flags; any frame may have the long form of its size
	var message []byte
	for i, frame := range frames {
		flags := byte(long | more)
		if i == len(frames)-1 {
			flags = long
		}
		message = append(binary.BigEndian.AppendUint64(append(message, flags), uint64(len(frame))), frame...)
	}
	_, err := conn.Write(message)
	return err
}
