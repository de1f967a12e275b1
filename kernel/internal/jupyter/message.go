// Package jupyter reads and writes Jupyter's messages and connection files, as
// https://jupyter-client.readthedocs.io/en/stable/messaging.html specifies them.
package jupyter

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// ProtocolVersion is the version of the messaging protocol spoken here.
const ProtocolVersion = "5.4"

// rememberedSignatures is how far back a replay is noticed, as in jupyter_client.
const rememberedSignatures = 1 << 16

var (
	delimiter   = []byte("<IDS|MSG>")
	emptyObject = []byte("{}")
)

// Message is a message that was received.
type Message struct {
	Prefix   [][]byte // the routing frames, which a reply repeats
	ID, Type string
	ParentID string
	Header   json.RawMessage
	Content  json.RawMessage
}

type header struct {
	ID       string `json:"msg_id"`
	Type     string `json:"msg_type"`
	Session  string `json:"session"`
	Username string `json:"username"`
	Date     string `json:"date"`
	Version  string `json:"version"`
}

// Codec signs and verifies the messages of one kernel. It is safe for concurrent use.
type Codec struct {
	key     []byte
	hash    func() hash.Hash
	session string
	sent    atomic.Int64

	mu           sync.Mutex
	recent, past map[[16]byte]bool // signatures, in two generations
}

func newCodec(key string, hash func() hash.Hash) *Codec {
	return &Codec{key: []byte(key), hash: hash, session: rand.Text(), recent: map[[16]byte]bool{}}
}

// sign returns nothing for an empty key, which turns signing off.
func (c *Codec) sign(parts [][]byte) []byte {
	if len(c.key) == 0 {
		return nil
	}
	mac := hmac.New(c.hash, c.key)
	for _, part := range parts {
		mac.Write(part)
	}
	return mac.Sum(nil)
}

// Encode returns the frames of a new message. The parent may be nil.
func (c *Codec) Encode(prefix [][]byte, kind string, parent *Message, content any) [][]byte {
	parentHeader := emptyObject
	if parent != nil {
		parentHeader = parent.Header
	}
	head := header{
		ID:       c.session + "_" + strconv.FormatInt(c.sent.Add(1), 10),
		Type:     kind,
		Session:  c.session,
		Username: "kernel",
		Date:     time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"),
		Version:  ProtocolVersion,
	}
	parts := [][]byte{marshal(head), parentHeader, emptyObject, marshal(content)}
	return slices.Concat(prefix, [][]byte{delimiter, hex.AppendEncode(nil, c.sign(parts))}, parts)
}

func marshal(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err) // contents are built from strings, numbers and valid JSON
	}
	return data
}

// Decode verifies and parses a message. Nothing is parsed before it is verified.
func (c *Codec) Decode(frames [][]byte) (*Message, error) {
	at := slices.IndexFunc(frames, func(frame []byte) bool { return bytes.Equal(frame, delimiter) })
	if at < 0 || len(frames) < at+6 {
		return nil, errors.New("malformed message: frames are missing")
	}
	signature, parts := frames[at+1], frames[at+2:at+6]
	if want := c.sign(parts); want != nil {
		if !hmac.Equal(signature, hex.AppendEncode(nil, want)) {
			return nil, errors.New("bad signature")
		}
		if !c.firstSight([16]byte(want)) {
			return nil, errors.New("replayed message")
		}
	}
	for i, name := range []string{"header", "parent header", "metadata", "content"} {
		if !bytes.HasPrefix(bytes.TrimSpace(parts[i]), []byte("{")) || !json.Valid(parts[i]) {
			return nil, fmt.Errorf("malformed message: the %s is not a JSON object", name)
		}
	}
	var head, parent struct {
		ID   string `json:"msg_id"`
		Type string `json:"msg_type"`
	}
	if err := errors.Join(json.Unmarshal(parts[0], &head), json.Unmarshal(parts[1], &parent)); err != nil {
		return nil, fmt.Errorf("malformed message: %w", err)
	}
	if head.ID == "" || head.Type == "" {
		return nil, errors.New("malformed message: the header lacks msg_id or msg_type")
	}
	return &Message{
		Prefix: frames[:at], ID: head.ID, Type: head.Type, ParentID: parent.ID,
		Header: parts[0], Content: parts[3],
	}, nil
}

func (c *Codec) firstSight(signature [16]byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.recent[signature] || c.past[signature] {
		return false
	}
	if len(c.recent) == rememberedSignatures {
		c.recent, c.past = map[[16]byte]bool{}, c.recent
	}
	c.recent[signature] = true
	return true
}
