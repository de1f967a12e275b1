// Package transport provides the ZeroMQ sockets that a kernel binds.
//
// zmq4 speaks the wire protocol, but its own sockets queue without bound, let
// one stalled peer hold up the others, and allocate whatever size a frame
// declares. Here each connection has its own goroutines and a bounded queue.
// A sender waits while a queue is full, so a slow peer loses nothing, and a
// peer that stays stuck is disconnected.
package transport

import (
	"errors"
	"io/fs"
	"log"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/go-zeromq/zmq4"
)

// Limits bounds what peers can make a socket hold or wait for.
type Limits struct {
	MessageBytes int           // of one message received
	QueueBytes   int           // of the messages that one peer has yet to read
	Stall        time.Duration // for which a peer with a full queue may read nothing
	Handshake    time.Duration
	Peers        int
}

// DefaultLimits suits a kernel.
var DefaultLimits = Limits{
	MessageBytes: 64 << 20,
	QueueBytes:   64 << 20,
	Stall:        5 * time.Second,
	Handshake:    30 * time.Second,
	Peers:        512,
}

// Endpoint says where a socket listens, and how.
type Endpoint struct {
	Network, Address string // as for net.Listen: "tcp" or "unix"
	Limits           Limits
	Log              *log.Logger
}

// socket is what Router and Publisher share: the listener and the peers.
type socket struct {
	Endpoint
	kind     zmq4.SocketType
	listener net.Listener
	receive  func(from *peer, frames [][]byte)
	closed   chan struct{}

	mu    sync.Mutex
	peers []*peer // oldest first; replaced, never changed in place
}

func (s *socket) listen(at Endpoint, kind zmq4.SocketType, receive func(*peer, [][]byte)) error {
	if at.Network == "unix" {
		removeLeftOver(at.Address)
	}
	listener, err := net.Listen(at.Network, at.Address)
	if err != nil {
		return err
	}
	s.Endpoint, s.kind, s.listener, s.receive = at, kind, listener, receive
	s.closed = make(chan struct{})
	go s.accept()
	return nil
}

// removeLeftOver removes the socket file of a process that was killed.
func removeLeftOver(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	if live, err := net.Dial("unix", path); err == nil {
		live.Close()
		return
	}
	os.Remove(path)
}

func (s *socket) accept() {
	slots := make(chan struct{}, s.Limits.Peers)
	for {
		conn, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // such as too many open files, which may pass
			s.Log.Printf("%s: %v", s.Address, err)
			time.Sleep(time.Second)
			continue
		}
		select {
		case slots <- struct{}{}:
			go func() {
				s.serve(conn)
				<-slots
			}()
		default:
			s.Log.Printf("%s: refused a connection: %d are open", s.Address, s.Limits.Peers)
			conn.Close()
		}
	}
}

func (s *socket) serve(conn net.Conn) {
	defer conn.Close()
	p, err := greet(conn, s)
	if err == nil {
		s.setPeers(func(peers []*peer) []*peer { return append(peers, p) })
		go p.writeQueued()
		err = p.readAll()
		p.close()
		s.setPeers(func(peers []*peer) []*peer {
			return slices.DeleteFunc(peers, func(q *peer) bool { return q == p })
		})
	}
	if !isHangUp(err) {
		s.Log.Printf("%s: dropped a connection: %v", s.Address, err)
	}
}

func (s *socket) setPeers(change func([]*peer) []*peer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.peers = change(slices.Clone(s.peers))
}

func (s *socket) currentPeers() []*peer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peers
}

// Close gives the peers until the deadline to read what is queued for them,
// and disconnects them. Call it once.
func (s *socket) Close(deadline time.Time) {
	s.listener.Close()
	for _, p := range s.currentPeers() {
		p.drain(deadline)
		p.close()
	}
	close(s.closed)
}
