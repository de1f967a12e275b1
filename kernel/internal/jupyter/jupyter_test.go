package jupyter

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
	"testing"
)

func signed(c *Codec, parts ...string) [][]byte {
	var frames [][]byte
	for _, part := range parts {
		frames = append(frames, []byte(part))
	}
	return append([][]byte{[]byte("route"), delimiter, hex.AppendEncode(nil, c.sign(frames))}, frames...)
}

const goodHeader = `{"msg_id":"1","msg_type":"kernel_info_request"}`

func TestDecodeRefuses(t *testing.T) {
	c := newCodec("key", sha256.New)
	good := signed(c, goodHeader, "{}", "{}", "{}")
	if m, err := c.Decode(good); err != nil || m.Type != "kernel_info_request" || string(m.Prefix[0]) != "route" {
		t.Fatalf("got %+v, %v", m, err)
	}
	shouted := signed(c, goodHeader, "{}", "{}", "{}")
	shouted[2] = bytes.ToUpper(shouted[2])
	for _, test := range []struct {
		want   string
		frames [][]byte
	}{
		{"replayed", good},
		{"bad signature", shouted},
		{"bad signature", signed(newCodec("other", sha256.New), goodHeader, "{}", "{}", "{}")},
		{"bad signature", signed(newCodec("", sha256.New), goodHeader, "{}", "{}", "{}")},
		{"frames are missing", good[:6]},
		{"frames are missing", good[2:]},
		{"content is not", signed(c, goodHeader, "{}", "{}", "[]")},
		{"parent header is not", signed(c, goodHeader, "{", "{}", "{}")},
		{"lacks msg_id", signed(c, "{}", "{}", "{}", "{}")},
		{"malformed", signed(c, `{"msg_id":1,"msg_type":"x"}`, "{}", "{}", "{}")},
	} {
		if _, err := c.Decode(test.frames); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%q: got %v, want %q", test.frames, err, test.want)
		}
	}
}

func TestMemoryOfSignaturesIsBounded(t *testing.T) {
	c := newCodec("key", sha256.New)
	signature := func(i int) [16]byte { return [16]byte{byte(i), byte(i >> 8), byte(i >> 16)} }
	const count = 3*rememberedSignatures + 1
	for i := range count {
		c.firstSight(signature(i))
	}
	if held := len(c.recent) + len(c.past); held > 2*rememberedSignatures {
		t.Errorf("%d signatures are held", held)
	}
	if c.firstSight(signature(count - rememberedSignatures)) {
		t.Error("a signature inside the window was forgotten")
	}
}

func TestConnectionErrorsNameTheField(t *testing.T) {
	const ports = `"shell_port":1,"iopub_port":2,"stdin_port":3,"control_port":4`
	for text, want := range map[string]string{
		`{` + ports + `}`:                                              "hb_port is missing",
		`{` + ports + `,"hb_port":"5"}`:                                "hb_port",
		`{` + ports + `,"hb_port":5,"transport":"udp"}`:                "use tcp or ipc",
		`{` + ports + `,"hb_port":5,"signature_scheme":"hmac-sha265"}`: "did you mean",
		``: "not a Jupyter connection file",
	} {
		if _, err := parseConnection(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(goodHeader, "{}", "{}", `{"code":"1"}`, uint8(7))
	f.Add(goodHeader, `{"msg_id":"0"}`, "null", "{}", uint8(3))
	f.Fuzz(func(t *testing.T, head, parent, metadata, content string, keep uint8) {
		c := newCodec("key", sha256.New)
		frames := signed(c, head, parent, metadata, content)
		m, err := c.Decode(frames[:min(int(keep), len(frames))])
		if err != nil {
			return
		}
		reply, err := c.Decode(c.Encode(m.Prefix, "reply", m, m.Content))
		if err != nil || reply.ParentID != m.ID || !json.Valid(reply.Content) {
			t.Errorf("the reply to %q reads as %+v, %v", frames, reply, err)
		}
	})
}

func FuzzConnection(f *testing.F) {
	f.Add(`{"shell_port":1,"iopub_port":2,"stdin_port":3,"control_port":4,"hb_port":5,"key":"k"}`)
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := parseConnection(text); err == nil {
			codec := c.Codec()
			if _, err := codec.Decode(codec.Encode(nil, "status", nil, struct{}{})); err != nil {
				t.Error(err)
			}
		}
	})
}
