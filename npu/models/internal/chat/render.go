package chat

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/ardanlabs/jinja"

	"npulab/internal/lists"
)

// A template comes with a downloaded model, and Jinja can loop, recurse and allocate without end. The library
// has no way to reach a file, but none to be stopped either, so it runs in a copy of this program.
const (
	childVariable = "NPULAB_RENDER_CHAT_TEMPLATE"
	mostMemory    = 256 << 20
	// mostAdded is how much longer than its messages a text may be.
	mostAdded = 1 << 20
)

var mostTime = 5 * time.Second

// Message is one turn. Its fields are values for the template, and are never rendered themselves.
type Message struct{ Role, Content string }

type request struct {
	Template
	Messages []Message
	Prompts  bool
	Time     time.Duration
}

type answer struct {
	Text, Error string
	Refused     bool
}

// Refusal is the template's own error, as opposed to that of a process that failed or was stopped.
type Refusal struct{ error }

// Render returns the text of a conversation. If prompts is set, it ends where the model's next turn begins.
func (t *Template) Render(ctx context.Context, messages []Message, prompts bool) (string, error) {
	program, err := os.Executable()
	if err != nil {
		return "", err
	}
	if runtime.GOOS == "linux" { // An upgrade may have replaced or removed the file since this program started.
		program = "/proc/self/exe"
	}
	input, _ := json.Marshal(request{*t, messages, prompts, mostTime}) // strings always encode
	child := exec.CommandContext(ctx, program)
	child.Env, child.Stdin = append(os.Environ(), childVariable+"=1"), bytes.NewReader(input)
	output, err := child.Output()
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	// What the program's other packages print as they start comes before the last line.
	var a answer
	if garbled := json.Unmarshal(output[bytes.LastIndexByte(output, '\n')+1:], &a); garbled != nil {
		return "", fmt.Errorf("the process that renders it gave no answer: %w", cmp.Or(err, garbled))
	}
	if a.Refused {
		return "", Refusal{errors.New(a.Error)}
	} else if a.Error != "" {
		return "", errors.New(a.Error)
	}
	return a.Text, nil
}

// init serves in the copy, so that every program that imports this package can render.
func init() {
	if os.Getenv(childVariable) == "" {
		return
	}
	var r request
	if json.NewDecoder(os.Stdin).Decode(&r) != nil {
		os.Exit(1)
	}
	output, _ := json.Marshal(r.watch())
	fmt.Printf("\n%s", output)
	os.Exit(0)
}

// watch returns as soon as a limit is passed, and leaves the template running.
func (r request) watch() answer {
	used := func() uint64 {
		sample := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	done, late, before := make(chan answer), time.After(r.Time), used()
	go func() {
		text, err := r.render()
		if err != nil {
			done <- answer{Error: fmt.Sprintf("%.300s", err), Refused: true}
		} else {
			done <- answer{Text: text}
		}
	}()
	for tick := time.Tick(time.Millisecond); used() < before+mostMemory; {
		select {
		case a := <-done:
			return a
		case <-late:
			return answer{Error: fmt.Sprintf("it was stopped after %v", r.Time)}
		case <-tick:
		}
	}
	return answer{Error: fmt.Sprintf("it was stopped at %d MiB of memory", mostMemory>>20)}
}

// render gives the template the variables that transformers does.
func (r request) render() (text string, err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%v", fault)
		}
	}()
	source, err := respell(r.Source)
	if err != nil {
		return "", err
	}
	compiled, err := jinja.Compile(source)
	if err != nil {
		return "", err
	}
	most := mostAdded
	messages := lists.Map(r.Messages, func(m Message) jinja.Value {
		most += 2 * len(m.Content)
		message := jinja.NewDict() // a map would lose the order of its keys
		message.AsDict().Set("role", jinja.NewString(m.Role))
		message.AsDict().Set("content", jinja.NewString(m.Content))
		return message
	})
	variables := map[string]jinja.Value{
		"messages": jinja.NewList(messages), "add_generation_prompt": jinja.NewBool(r.Prompts), "tools": jinja.None(), "documents": jinja.None(),
	}
	for name, token := range r.Tokens {
		variables[name] = jinja.NewString(token)
	}
	if text, err = compiled.RenderValues(variables); len(text) > most {
		return "", fmt.Errorf("it adds over %d MiB to the messages", mostAdded>>20)
	}
	return text, err
}
