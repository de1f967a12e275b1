// Package capture takes over the process's standard streams, so that whatever
// a cell, compiled code or a child process writes becomes events, and a read
// of standard input becomes a question.
package capture

import (
	"bytes"
	"crypto/rand"
	"io"
	"log"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"npulab/repl/crashmonitor"
	"npulab/repl/output"
)

// active is the process's capture: there is one set of standard streams.
var active atomic.Pointer[Capture]

// Capture turns standard output and standard error into events.
type Capture struct {
	// Stdout and Stderr lead where the standard streams did before.
	Stdout, Stderr *os.File

	pipes [2]*pipe
	batch batch

	// marker is written to a pipe to learn when all before it has been read.
	marker  []byte
	syncing sync.Mutex
	stopped bool
}

// pipe carries one stream.
type pipe struct {
	name     string
	variable **os.File // os.Stdout or os.Stderr
	before   *os.File  // the variable's value before the capture
	lent     *os.File  // its value since, which a cell may close
	r, w     *os.File
	reached  chan struct{}
	restore  func()
}

// Start begins to send events to sink, one call at a time. Text is merged, so
// that even a tight loop of prints makes few events.
func Start(sink func(output.Event)) (*Capture, error) {
	c := &Capture{batch: batch{sink: sink}, marker: []byte("\xff" + rand.Text())}
	c.pipes = [2]*pipe{{name: output.Stdout, variable: &os.Stdout}, {name: output.Stderr, variable: &os.Stderr}}
	for i, original := range []**os.File{&c.Stdout, &c.Stderr} {
		p := c.pipes[i]
		var err error
		if p.r, p.w, err = os.Pipe(); err != nil {
			return nil, err
		}
		p.before, p.reached = *p.variable, make(chan struct{})
		if *original, err = p.takeOver(i + 1); err != nil {
			return nil, err
		}
		go c.pump(p)
	}
	active.Store(c)
	return c, c.Renew()
}

// takeOver leads a descriptor into the pipe. Nothing would read that during a fatal
// error, so descriptor 2 stays with the crash monitor, or Go is told to write elsewhere too.
func (p *pipe) takeOver(fd int) (original *os.File, err error) {
	if fd == 2 && crashmonitor.Divert(p.w) {
		p.restore = func() { crashmonitor.Divert(p.before) }
		return p.before, nil
	}
	if original, p.restore, err = redirect(fd, p.w); err == nil && fd == 2 {
		err = debug.SetCrashOutput(original, debug.CrashOptions{})
	}
	return original, err
}

// Renew points os.Stdout and os.Stderr at the capture. Call it before each
// cell, in case the last one closed them.
func (c *Capture) Renew() error {
	for _, p := range c.pipes {
		if p.lent != nil {
			if _, err := p.lent.Write(nil); err == nil {
				continue
			}
		}
		lent, err := duplicate(p.w, "/dev/"+p.name)
		if err != nil {
			return err
		}
		p.lent, *p.variable = lent, lent
		if p.name == output.Stderr {
			log.SetOutput(InOrder(lent))
		}
	}
	return nil
}

// Stop sends what is left, and gives the streams back.
func (c *Capture) Stop() {
	c.Flush()
	active.Store(nil)
	c.syncing.Lock()
	defer c.syncing.Unlock()
	c.stopped = true
	for _, p := range c.pipes {
		*p.variable = p.before
		p.restore()
		p.lent.Close()
		p.w.Close()
	}
	log.SetOutput(os.Stderr)
	_ = debug.SetCrashOutput(nil, debug.CrashOptions{}) // clearing cannot fail
}

// Emit sends an event after everything that has been written so far.
func (c *Capture) Emit(e output.Event) {
	c.sync(c.pipes[:]...)
	c.batch.flushThen(&e)
}

// Flush sends everything that has been written so far.
func (c *Capture) Flush() {
	c.sync(c.pipes[:]...)
	c.batch.flushThen(nil)
}

// sync waits until the batch has what was written to the pipes.
func (c *Capture) sync(pipes ...*pipe) {
	c.syncing.Lock()
	defer c.syncing.Unlock()
	if c.stopped {
		return
	}
	for _, p := range pipes {
		if _, err := p.w.Write(c.marker); err == nil {
			<-p.reached
		}
	}
}

func (c *Capture) pump(p *pipe) {
	defer p.r.Close()
	buffer := make([]byte, 64<<10)
	held := 0
	for {
		n, err := p.r.Read(buffer[held:])
		if err != nil {
			return
		}
		data := buffer[:held+n]
		if before, after, found := bytes.Cut(data, c.marker); found {
			data = append(c.forward(p, before), after...)
			p.reached <- struct{}{}
		}
		held = copy(buffer, c.forward(p, data))
	}
}

// forward adds data to the batch. It holds back a tail that may be an incomplete character or marker.
func (c *Capture) forward(p *pipe, data []byte) (rest []byte) {
	end := len(data)
	for n := min(end, len(c.marker)); n > 0; n-- {
		if bytes.HasPrefix(c.marker, data[end-n:]) {
			end -= n
			break
		}
	}
	for n := min(end, utf8.UTFMax-1); n > 0; n-- {
		if !utf8.FullRune(data[end-n : end]) {
			end -= n
			break
		}
	}
	c.batch.add(p.name, data[:end])
	return data[end:]
}

// InOrder returns w, except that writes to a captured standard error keep their
// place among those to standard output. Two pipes alone cannot tell that order.
func InOrder(w io.Writer) io.Writer {
	if c := active.Load(); c != nil && w == io.Writer(c.pipes[1].lent) {
		return orderedStderr{c}
	}
	return w
}

type orderedStderr struct{ c *Capture }

func (o orderedStderr) Write(data []byte) (int, error) {
	stdout, stderr := o.c.pipes[0], o.c.pipes[1]
	o.c.sync(stdout)
	defer o.c.sync(stderr)
	return stderr.w.Write(data)
}
