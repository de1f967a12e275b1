package transport

import (
	"slices"

	"github.com/go-zeromq/zmq4"
)

// Router is a ROUTER socket: it receives from many peers and answers each.
type Router struct {
	socket
	incoming chan Message
}

// Route is the way back to the sender of a message.
type Route struct{ peer *peer }

// Message is what a Router received.
type Message struct {
	From   Route
	Frames [][]byte
}

// ListenRouter binds a Router.
func ListenRouter(at Endpoint) (*Router, error) {
	r := &Router{incoming: make(chan Message, 8)}
	return r, r.listen(at, zmq4.Router, func(from *peer, frames [][]byte) {
		select {
		case r.incoming <- Message{Route{from}, frames}:
		case <-r.closed:
		}
	})
}

// Incoming delivers each peer's messages in order. Peers wait until it is read.
func (r *Router) Incoming() <-chan Message { return r.incoming }

// Send queues frames for the connection that the route came from. If that is
// gone, or was to another socket, they go to the newest one with its identity.
// Send reports whether there was one.
func (r *Router) Send(to Route, frames [][]byte) bool {
	msg := zmq4.NewMsgFrom(frames...)
	if to.peer.socket == &r.socket && to.peer.send(msg) {
		return true
	}
	for _, p := range slices.Backward(r.currentPeers()) {
		if p.identity != "" && p.identity == to.peer.identity && p.send(msg) {
			return true
		}
	}
	return false
}

// Echo returns every message to its sender until the socket is closed.
func (r *Router) Echo() {
	for {
		select {
		case msg := <-r.incoming:
			r.Send(msg.From, msg.Frames)
		case <-r.closed:
			return
		}
	}
}
