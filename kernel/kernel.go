// Package kernel runs a session as a Jupyter kernel, and registers it with Jupyter.
package kernel

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"npulab/kernel/internal/jupyter"
	"npulab/kernel/internal/transport"
	"npulab/repl/capture"
	"npulab/repl/history"
	"npulab/repl/shell"
)

// exitGrace is how long the end of a kernel waits for a cell, and then for clients.
const exitGrace = time.Second

type kernel struct {
	codec   *jupyter.Codec
	log     *log.Logger
	capture *capture.Capture
	stdin   capture.Stdin
	shell   *shell.Shell
	history *history.History
	quit    context.CancelFunc

	requests, control, input *transport.Router
	iopub                    *transport.Publisher

	backlog      []*request              // read ahead after a failed cell
	outputParent atomic.Pointer[request] // the request that output belongs to

	cancelCell atomic.Pointer[context.CancelFunc] // of the latest cell
}

// request is a verified message, and the way to answer it.
type request struct {
	*jupyter.Message
	socket  *transport.Router
	from    transport.Route
	muted   bool // its output is not published
	aborted bool // queued behind a failed cell
}

// Serve runs a kernel on the sockets that a connection file names. It returns
// when a client asks it to, when ctx ends, or when the Jupyter that started the
// process is gone. Meanwhile it owns the process's standard streams and SIGINT.
// It starts a second copy of the program, which never reaches main, to tell clients of a crash.
func Serve(ctx context.Context, connectionFile string) error {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)

	connection, err := jupyter.ReadConnection(connectionFile)
	if err != nil {
		return err
	}
	k := &kernel{codec: connection.Codec(), history: history.Open(history.DefaultPath())}
	ctx, k.quit = context.WithCancel(ctx)
	defer k.quit()

	defer monitor.Start()()
	monitor.Send(note{Connection: connection})
	if k.capture, err = capture.Start(k.publishOutput); err != nil {
		return fmt.Errorf("cannot redirect the standard streams: %w", err)
	}
	defer k.capture.Stop()
	k.log = log.New(k.capture.Stderr, "npukernel: ", log.LstdFlags|log.Lmsgprefix)

	closeSockets, err := k.listen(connection)
	defer closeSockets()
	if err != nil {
		return fmt.Errorf("%s: %w", connectionFile, err)
	}
	k.publishStatus(nil, "starting")
	if k.shell, err = shell.New(k.history); err != nil {
		return err
	}

	var serving sync.WaitGroup
	serving.Go(func() { k.serve(ctx, k.requests, shellHandlers) })
	serving.Go(func() { k.serve(ctx, k.control, controlHandlers) })
	go k.watchParent(ctx)
	for ctx.Err() == nil {
		select {
		case <-interrupts:
			k.interruptCell()
		case <-ctx.Done():
		}
	}
	served := make(chan struct{})
	go func() {
		serving.Wait()
		k.capture.Flush()
		close(served)
	}()
	select {
	case <-served:
	case <-time.After(exitGrace):
	}
	return nil
}

// watchParent ends the kernel when the Jupyter that started it is gone. Jupyter names
// itself in JPY_PARENT_PID, and leaves that unset for a kernel that is meant to outlive it.
func (k *kernel) watchParent(ctx context.Context) {
	parent, err := strconv.Atoi(os.Getenv("JPY_PARENT_PID"))
	if err != nil || parent <= 0 {
		return
	}
	for alive := aliveCheck(parent); alive(); time.Sleep(500 * time.Millisecond) {
		if ctx.Err() != nil {
			return
		}
	}
	k.log.Print("exiting: the process that started this kernel is gone")
	k.quit()
}

// listen binds the five sockets. Call closeAll even if it fails.
func (k *kernel) listen(c *jupyter.Connection) (closeAll func(), err error) {
	var closers []func(time.Time)
	closeAll = func() {
		deadline := time.Now().Add(exitGrace)
		for _, closeSocket := range closers {
			closeSocket(deadline)
		}
	}
	endpoint := func(port int) transport.Endpoint {
		network, address := c.Address(port)
		return transport.Endpoint{Network: network, Address: address, Limits: transport.DefaultLimits, Log: k.log}
	}
	router := func(port int) (r *transport.Router) {
		if err == nil {
			if r, err = transport.ListenRouter(endpoint(port)); err == nil {
				closers = append(closers, r.Close)
			}
		}
		return r
	}
	if k.iopub, err = transport.ListenPublisher(endpoint(c.IOPub), k.welcome); err != nil {
		return closeAll, err
	}
	closers = append(closers, k.iopub.Close)
	k.requests, k.control, k.input = router(c.Shell), router(c.Control), router(c.Stdin)
	if heartbeat := router(c.Heartbeat); err == nil {
		go heartbeat.Echo()
	}
	return closeAll, err
}

// serve answers one socket's requests in order, each between busy and idle.
func (k *kernel) serve(ctx context.Context, socket *transport.Router, handlers map[string]handler) {
	for ctx.Err() == nil {
		var r *request
		if socket == k.requests && len(k.backlog) > 0 {
			r, k.backlog[0], k.backlog = k.backlog[0], nil, k.backlog[1:]
		} else {
			select {
			case m := <-socket.Incoming():
				r = k.verify(socket, m)
			case <-ctx.Done():
			}
		}
		if r != nil {
			k.dispatch(ctx, r, handlers[r.Type])
		}
	}
}

// verify returns nil for a message that must be dropped.
func (k *kernel) verify(socket *transport.Router, m transport.Message) *request {
	message, err := k.codec.Decode(m.Frames)
	if err != nil {
		k.log.Printf("dropped a message: %v", err)
		return nil
	}
	return &request{Message: message, socket: socket, from: m.From}
}

func (k *kernel) dispatch(ctx context.Context, r *request, handle handler) {
	if r.Type == "execute_request" {
		// A client may interrupt as soon as it sees the kernel busy.
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		k.cancelCell.Store(&cancel)
	}
	k.publishStatus(r, "busy")
	defer k.publishStatus(r, "idle")
	defer func() {
		if fault := recover(); fault != nil {
			k.refuse(r, "InternalError", fmt.Sprint(fault))
		}
	}()
	if handle == nil {
		k.refuse(r, "UnsupportedRequest", "this kernel does not take such messages on this channel")
	} else if err := handle(k, ctx, r); err != nil {
		k.refuse(r, "BadRequest", err.Error())
	}
}

func (k *kernel) interruptCell() {
	if cancel := k.cancelCell.Load(); cancel != nil {
		(*cancel)()
	}
}

// handler answers a request, or says why its content is malformed.
type handler func(*kernel, context.Context, *request) error

// decoding makes a handler of a function that takes the request's content.
func decoding[T any](handle func(*kernel, context.Context, *request, T)) handler {
	return func(k *kernel, ctx context.Context, r *request) error {
		var content T
		if err := json.Unmarshal(r.Content, &content); err != nil {
			return err
		}
		handle(k, ctx, r, content)
		return nil
	}
}
