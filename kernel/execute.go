package kernel

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"npulab/repl/output"
	"npulab/repl/shell"
)

const (
	// A client's "run all" is a burst of requests, and the first may fail before
	// the last has arrived. The burst is over after this much silence.
	burstGap      = 50 * time.Millisecond
	maxBacklog    = 64 << 20 // bytes
	stdinPatience = 2 * time.Second
)

type executeContent struct {
	Code            string            `json:"code"`
	Silent          bool              `json:"silent"`
	StoreHistory    *bool             `json:"store_history"`
	UserExpressions map[string]string `json:"user_expressions"`
	AllowStdin      bool              `json:"allow_stdin"`
	StopOnError     *bool             `json:"stop_on_error"`
}

func trueByDefault(flag *bool) bool { return flag == nil || *flag }

func (k *kernel) execute(ctx context.Context, r *request, c executeContent) {
	if r.aborted {
		k.reply(r, object{"status": "aborted", "execution_count": k.shell.Count()})
		return
	}
	payload := []object{}
	if k.shell.IsExitCommand(c.Code) { // a console then leaves; a notebook does nothing
		payload = append(payload, object{"source": "ask_exit", "keepkernel": false})
		k.reply(r, object{"execution_count": k.shell.Count(), "payload": payload, "user_expressions": object{}})
		return
	}
	var pages []string
	cell := shell.Cell{
		Code:    c.Code,
		Counted: !c.Silent && trueByDefault(c.StoreHistory),
		Emit:    k.capture.Emit,
		Page: func(text string) {
			pages = append(pages, text)
		},
		Replace: func(code string) {
			payload = append(payload, object{"source": "set_next_input", "text": code, "replace": true})
		},
		Input: func(ctx context.Context, prompt string, password bool) (string, error) {
			if !c.AllowStdin {
				return "", errors.New("this client takes no input")
			}
			return k.ask(ctx, r, prompt, password)
		},
	}
	count := k.shell.Count()
	if cell.Counted {
		count++
	}
	if !c.Silent {
		k.publish(r, "execute_input", object{"code": c.Code, "execution_count": count})
	}

	defer k.delegateReply(r, count)()
	before := k.outputParent.Load()
	r.muted = c.Silent
	if c.Silent {
		k.capture.Flush() // what an earlier cell's goroutines wrote is still to be shown
		defer k.outputParent.Store(before)
	}
	k.outputParent.Store(r)
	failure := k.run(ctx, cell)

	if len(pages) > 0 { // as one, since JupyterLab shows only the first
		payload = append(payload, object{"source": "page", "data": output.Text(strings.Join(pages, "\n")).JSON(), "start": 0})
	}
	reply, expressions := object{}, object{}
	if failure == nil {
		for _, name := range slices.Sorted(maps.Keys(c.UserExpressions)) {
			expressions[name] = k.evaluate(ctx, c.UserExpressions[name])
		}
	} else {
		reply = errorContent(failure)
	}
	k.capture.Flush()
	if failure != nil && !c.Silent && trueByDefault(c.StopOnError) {
		k.abortQueued()
	}
	reply["execution_count"], reply["payload"], reply["user_expressions"] = count, payload, expressions
	k.reply(r, reply)
}

// run runs a cell with its standard streams in place.
func (k *kernel) run(ctx context.Context, cell shell.Cell) *output.Error {
	stop, err := k.stdin.Serve(ctx, func(ctx context.Context) (string, error) { return cell.Input(ctx, "", false) })
	if err == nil {
		defer stop()
		err = k.capture.Renew()
	}
	if err != nil { // the cell may be the one that closes some files
		k.log.Printf("cannot renew the standard streams: %v", err)
	}
	return k.shell.Execute(ctx, cell)
}

func (k *kernel) evaluate(ctx context.Context, expression string) object {
	value, failure := k.shell.Evaluate(ctx, expression)
	if failure != nil {
		return errorContent(failure)
	}
	return object{"status": "ok", "data": value.JSON(), "metadata": object{}}
}

// abortQueued moves the requests behind a failed cell to the backlog. It runs
// before that cell's reply, so that none sent in answer to the reply is among them.
func (k *kernel) abortQueued() {
	quiet := time.NewTimer(burstGap)
	defer quiet.Stop()
	for size := 0; size < maxBacklog; {
		select {
		case m := <-k.requests.Incoming():
			if r := k.verify(k.requests, m); r != nil {
				r.aborted = true
				k.backlog = append(k.backlog, r)
				size += 256 + len(r.Header) + len(r.Content)
				if r.Type == "execute_request" {
					quiet.Reset(burstGap)
				}
			}
		case <-quiet.C:
			return
		}
	}
}

// ask gets a line from the user of the client that sent r.
func (k *kernel) ask(ctx context.Context, r *request, prompt string, password bool) (string, error) {
	k.capture.Flush()
	for len(k.input.Incoming()) > 0 { // late answers to questions that were interrupted
		select {
		case <-k.input.Incoming():
		default:
		}
	}
	question := k.codec.Encode(r.Prefix, "input_request", r.Message, object{"prompt": prompt, "password": password})
	for start := time.Now(); !k.input.Send(r.from, question); time.Sleep(10 * time.Millisecond) {
		if ctx.Err() != nil || time.Since(start) > stdinPatience {
			return "", errors.New("the client is not connected to the stdin channel")
		}
	}
	for {
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case m := <-k.input.Incoming():
			answer := k.verify(k.input, m)
			if answer == nil {
				continue
			}
			var content struct{ Value string }
			if answer.Type != "input_reply" || json.Unmarshal(answer.Content, &content) != nil {
				k.log.Print("dropped a message: expected an input_reply with a string value")
				continue
			}
			if content.Value == "\x04" { // how consoles pass on Ctrl-D
				return "", io.EOF
			}
			return content.Value, nil
		}
	}
}
