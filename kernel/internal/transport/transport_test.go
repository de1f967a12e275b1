package transport

import (
	"bytes"
	"encoding/binary"
	"io"
	"log"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-zeromq/zmq4"
	"github.com/go-zeromq/zmq4/security/null"
)

// logLines delivers what a socket logs.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func (l logLines) expect(t *testing.T, words string) {
	t.Helper()
	select {
	case line := <-l:
		if !strings.Contains(line, words) {
			t.Errorf("logged %q, want %q in it", line, words)
		}
	case <-time.After(30 * time.Second):
		t.Fatalf("%q was never logged", words)
	}
}

func testEndpoint() (Endpoint, logLines) {
	logged := make(logLines, 100)
	limits := DefaultLimits
	limits.MessageBytes, limits.QueueBytes, limits.Stall = 1000, 64<<10, 2*time.Second
	return Endpoint{Network: "tcp", Address: "127.0.0.1:0", Limits: limits, Log: log.New(logged, "", 0)}, logged
}

func echoRouter(t *testing.T, at Endpoint) *Router {
	t.Helper()
	r, err := ListenRouter(at)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close(time.Now()) })
	go r.Echo()
	return r
}

func dialRaw(t *testing.T, addr net.Addr) net.Conn {
	t.Helper()
	conn, err := net.Dial(addr.Network(), addr.String())
	if err != nil {
		t.Fatal(err)
	}
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	t.Cleanup(func() { conn.Close() })
	return conn
}

func dial(t *testing.T, addr net.Addr, kind zmq4.SocketType, identity string) *zmq4.Conn {
	t.Helper()
	conn, err := zmq4.Open(dialRaw(t, addr), null.Security(), kind, zmq4.SocketIdentity(identity), false, nil)
	if err != nil {
		t.Fatal(err)
	}
	return conn
}

func write(t *testing.T, w io.Writer, data []byte) {
	t.Helper()
	if _, err := w.Write(data); err != nil {
		t.Fatal(err)
	}
}

func send(t *testing.T, conn *zmq4.Conn, frames ...string) {
	t.Helper()
	if err := conn.SendMsg(zmq4.NewMsgFromString(frames)); err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, conn *zmq4.Conn, frames ...string) {
	t.Helper()
	msg, err := conn.RecvMsg()
	if err != nil || !slices.EqualFunc(msg.Frames, frames, func(a []byte, b string) bool { return string(a) == b }) {
		t.Fatalf("received %.80q, %v; want %.80q", msg.Frames, err, frames)
	}
}

func TestOversizedMessageIsDroppedAndTheNextArrives(t *testing.T) {
	at, logged := testEndpoint()
	conn := dial(t, echoRouter(t, at).listener.Addr(), zmq4.Dealer, "")
	half := strings.Repeat("x", 500)
	send(t, conn, half, half, "one byte too many", "")
	send(t, conn, half, "", half)
	expect(t, conn, half, "", half)
	logged.expect(t, "more than 1000 bytes")
}

func TestBadPeersDoNotDisturbGoodOnes(t *testing.T) {
	at, logged := testEndpoint()
	addr := echoRouter(t, at).listener.Addr()
	dialRaw(t, addr) // stays silent
	good := dial(t, addr, zmq4.Dealer, "")

	write(t, dial(t, addr, zmq4.Dealer, ""), binary.BigEndian.AppendUint64([]byte{flagLong}, 1<<60))
	logged.expect(t, "malformed frame")

	write(t, dial(t, addr, zmq4.Dealer, ""), bytes.Repeat([]byte{flagMore, 0}, maxFrames+1))
	logged.expect(t, "too many frames")

	write(t, dialRaw(t, addr), bytes.Repeat([]byte("GET / HTTP/1.1\r\n"), 4))
	logged.expect(t, "greeting")

	greeting := make([]byte, greetingBytes)
	copy(greeting, "\xff\x00\x00\x00\x00\x00\x00\x00\x00\x7f\x03\x00NULL")
	write(t, dialRaw(t, addr), append(greeting, "\x04\x08\x05READY\x01a"...))
	logged.expect(t, "malformed handshake")

	send(t, good, "still here")
	expect(t, good, "still here")
}

func TestPingGetsItsContextBack(t *testing.T) {
	at, _ := testEndpoint()
	conn := dial(t, echoRouter(t, at).listener.Addr(), zmq4.Dealer, "")
	if err := conn.SendCmd(zmq4.CmdPing, []byte("\x00\x01abc")); err != nil {
		t.Fatal(err)
	}
	if pong, err := conn.RecvCmd(); err != nil || pong.Name != zmq4.CmdPong || string(pong.Body) != "abc" {
		t.Errorf("got %q, %v", pong, err)
	}
}

func TestPeersWithOneIdentityGetTheirOwnReplies(t *testing.T) {
	at, _ := testEndpoint()
	addr := echoRouter(t, at).listener.Addr()
	first, second := dial(t, addr, zmq4.Dealer, "same"), dial(t, addr, zmq4.Dealer, "same")
	send(t, first, "1")
	expect(t, first, "1")
	send(t, second, "2")
	expect(t, second, "2")
	send(t, first, "3")
	expect(t, first, "3")
}

func TestStalledSubscriberIsDroppedAndTheOtherLosesNothing(t *testing.T) {
	at, logged := testEndpoint()
	pub, err := ListenPublisher(at, func(topic string) [][]byte { return [][]byte{[]byte("welcome " + topic)} })
	if err != nil {
		t.Fatal(err)
	}
	defer pub.Close(time.Now())
	stalled, healthy := dial(t, pub.listener.Addr(), zmq4.Sub, ""), dial(t, pub.listener.Addr(), zmq4.Sub, "")
	for _, conn := range []*zmq4.Conn{stalled, healthy} {
		send(t, conn, "\x01out")
		expect(t, conn, "welcome out")
	}
	const count = 4000
	payload := strings.Repeat("x", 16<<10) // in all, more than the system buffers
	go func() {
		pub.Publish([][]byte{[]byte("another topic")})
		for i := range count {
			pub.Publish([][]byte{[]byte("out" + strconv.Itoa(i)), []byte(payload)})
		}
	}()
	for i := range count {
		expect(t, healthy, "out"+strconv.Itoa(i), payload)
	}
	logged.expect(t, "stopped reading")
}

func TestLeftOverSocketFileIsReplacedButALiveOneIsNot(t *testing.T) {
	at, _ := testEndpoint()
	t.Chdir(t.TempDir()) // socket paths must be short
	at.Network, at.Address = "unix", "kernel-1"
	killed, err := net.ListenUnix("unix", &net.UnixAddr{Name: at.Address})
	if err != nil {
		t.Fatal(err)
	}
	killed.SetUnlinkOnClose(false)
	killed.Close()

	addr := echoRouter(t, at).listener.Addr()
	if _, err := ListenRouter(at); err == nil {
		t.Error("a second socket took the address of a live one")
	}
	conn := dial(t, addr, zmq4.Req, "")
	send(t, conn, "", "ping")
	expect(t, conn, "", "ping")
}

// replay is a connection that has the given bytes to read.
type replay struct {
	net.Conn
	data io.Reader
}

func (r replay) Read(into []byte) (int, error) { return r.data.Read(into) }
func (replay) Write(data []byte) (int, error)  { return len(data), nil }
func (replay) SetDeadline(time.Time) error     { return nil }
func (replay) Close() error                    { return nil }

func FuzzFrames(f *testing.F) {
	ready := "\x04\x1c\x05READY\x0bSocket-Type\x00\x00\x00\x06DEALER"
	f.Add([]byte(ready + "\x01\x01a\x00\x02bc"))
	f.Add([]byte(ready + "\x04\x07\x04PING\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x01x"))
	f.Add([]byte(ready + "\x00\xff" + strings.Repeat("x", 255)))
	f.Fuzz(func(t *testing.T, data []byte) {
		greeting := make([]byte, greetingBytes)
		copy(greeting, "\xff\x00\x00\x00\x00\x00\x00\x00\x00\x7f\x03\x01NULL")
		s := &socket{Endpoint: Endpoint{Limits: DefaultLimits, Log: log.New(io.Discard, "", 0)}, kind: zmq4.Router}
		s.Limits.MessageBytes = 100
		s.receive = func(_ *peer, frames [][]byte) {
			if size := len(slices.Concat(frames...)); size > 100 || len(frames) > maxFrames {
				t.Errorf("received %d bytes in %d frames", size, len(frames))
			}
		}
		s.serve(replay{data: bytes.NewReader(append(greeting, data...))})
	})
}
