package jupyter

import (
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/json"
	"fmt"
	"hash"
	"maps"
	"net"
	"slices"
	"strconv"

	"npulab/internal/fileio"
	"npulab/internal/spell"
)

var signatureSchemes = map[string]func() hash.Hash{
	"hmac-sha1":   sha1.New,
	"hmac-sha256": sha256.New,
	"hmac-sha384": sha512.New384,
	"hmac-sha512": sha512.New,
}

// Connection is a connection file: where a kernel listens, and its key.
type Connection struct {
	Transport string `json:"transport"`
	IP        string `json:"ip"`
	Shell     int    `json:"shell_port"`
	IOPub     int    `json:"iopub_port"`
	Stdin     int    `json:"stdin_port"`
	Control   int    `json:"control_port"`
	Heartbeat int    `json:"hb_port"`
	Key       string `json:"key"`
	Scheme    string `json:"signature_scheme"`
}

// ReadConnection reads and checks a connection file.
func ReadConnection(path string) (*Connection, error) {
	text, err := fileio.ReadText(path)
	if err != nil {
		return nil, err
	}
	c, err := parseConnection(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

func parseConnection(text string) (*Connection, error) {
	var c Connection
	if err := json.Unmarshal([]byte(text), &c); err != nil {
		return nil, fmt.Errorf("not a Jupyter connection file: %w", err)
	}
	c.Transport = cmp.Or(c.Transport, "tcp")
	c.IP = cmp.Or(c.IP, "127.0.0.1")
	c.Scheme = cmp.Or(c.Scheme, "hmac-sha256")
	if c.Transport != "tcp" && c.Transport != "ipc" {
		return nil, fmt.Errorf("transport is %q; use tcp or ipc", c.Transport)
	}
	if signatureSchemes[c.Scheme] == nil {
		known := slices.Sorted(maps.Keys(signatureSchemes))
		return nil, fmt.Errorf("unknown signature_scheme %q%s", c.Scheme, spell.HintOrList(c.Scheme, known))
	}
	names := []string{"shell_port", "iopub_port", "stdin_port", "control_port", "hb_port"}
	for i, port := range []int{c.Shell, c.IOPub, c.Stdin, c.Control, c.Heartbeat} {
		if port < 1 || port > 65535 {
			return nil, fmt.Errorf("%s is missing or not between 1 and 65535", names[i])
		}
	}
	return &c, nil
}

// Address returns the arguments of net.Listen for one of the connection's ports.
func (c *Connection) Address(port int) (network, address string) {
	if c.Transport == "ipc" {
		return "unix", c.IP + "-" + strconv.Itoa(port)
	}
	host := c.IP
	if host == "*" {
		host = ""
	}
	return "tcp", net.JoinHostPort(host, strconv.Itoa(port))
}

// Codec returns a new codec with the connection's key.
func (c *Connection) Codec() *Codec { return newCodec(c.Key, signatureSchemes[c.Scheme]) }
