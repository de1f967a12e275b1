package kernel

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-zeromq/zmq4"

	"npulab/kernel/internal/jupyter"
)

// These tests need nothing but Go. Those in interop_test.go go much further.

func TestServeAnswersAStockClient(t *testing.T) {
	t.Chdir(t.TempDir()) // socket paths must be short
	t.Setenv("NPULAB_HISTORY", "")
	const file = `{"transport":"ipc","ip":"k","key":"secret","shell_port":1,"iopub_port":2,"stdin_port":3,"control_port":4,"hb_port":5}`
	if err := os.WriteFile("connection.json", []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	connection, err := jupyter.ReadConnection("connection.json")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	served := make(chan error, 1)
	go func() { served <- Serve(ctx, "connection.json") }()

	client, codec := zmq4.NewDealer(ctx, zmq4.WithDialerRetry(10*time.Millisecond), zmq4.WithDialerMaxRetries(6000)), connection.Codec()
	defer client.Close()
	var replies []string
	err = client.Dial("ipc://k-1")
	for _, request := range [][2]string{
		{"execute_request", `{"code":"x := 6","user_expressions":{"e":"x * 7"}}`},
		{"unheard_of_request", `{}`},
		{"shutdown_request", `{}`},
	} {
		var reply zmq4.Msg
		if err == nil {
			err = client.SendMulti(zmq4.NewMsgFrom(codec.Encode(nil, request[0], nil, json.RawMessage(request[1]))...))
		}
		if err == nil {
			reply, err = client.Recv()
		}
		replies = append(replies, string(reply.Bytes()))
	}
	// Only now, since the kernel has had the standard streams, can the test speak.
	if serveErr := <-served; serveErr != nil || err != nil {
		t.Fatal(serveErr, err)
	}
	for i, want := range []string{`"text/plain":"42"`, `"ename":"UnsupportedRequest"`, `"restart":false`} {
		if !strings.Contains(replies[i], want) {
			t.Errorf("got %s, want %s in it", replies[i], want)
		}
	}
	if left, _ := filepath.Glob("k-*"); left != nil {
		t.Errorf("%v are left", left)
	}
}

func TestInstallForAUserCopiesATemporaryBuild(t *testing.T) {
	data := t.TempDir()
	t.Setenv("JUPYTER_DATA_DIR", data)
	dir, err := Install("")
	if err != nil || dir != filepath.Join(data, "kernels", "npulab") {
		t.Fatalf("got %s, %v", dir, err)
	}
	var spec struct{ Argv []string }
	text, _ := os.ReadFile(filepath.Join(dir, "kernel.json"))
	if err := json.Unmarshal(text, &spec); err != nil {
		t.Fatal(err)
	}
	// "go test" builds where "go run" does.
	if _, err := os.Stat(spec.Argv[0]); err != nil || filepath.Dir(spec.Argv[0]) != dir {
		t.Errorf("the kernel is started with %q: %v", spec.Argv, err)
	}
}
