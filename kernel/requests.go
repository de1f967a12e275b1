package kernel

import (
	"cmp"
	"context"
	"runtime"
	"strings"
	"unicode/utf8"

	"npulab/internal/version"
	"npulab/kernel/internal/jupyter"
	"npulab/repl/history"
	"npulab/repl/output"
	"npulab/repl/shell"
)

var shellHandlers = map[string]handler{
	"execute_request":     decoding((*kernel).execute),
	"complete_request":    decoding((*kernel).complete),
	"inspect_request":     decoding((*kernel).inspect),
	"is_complete_request": decoding((*kernel).isComplete),
	"history_request":     decoding((*kernel).recall),
	"comm_info_request":   decoding((*kernel).commInfo),
	"comm_open":           decoding((*kernel).commOpen),
	"comm_msg":            ignore,
	"comm_close":          ignore,
	"kernel_info_request": decoding((*kernel).info),
	"shutdown_request":    decoding((*kernel).shutdown), // where clients before 5.4 send it
}

// These are served while a cell runs, so they must not touch the session.
var controlHandlers = map[string]handler{
	"kernel_info_request": decoding((*kernel).info),
	"interrupt_request":   decoding((*kernel).interrupt),
	"shutdown_request":    decoding((*kernel).shutdown),
}

func ignore(*kernel, context.Context, *request) error { return nil }

func (k *kernel) info(_ context.Context, r *request, _ struct{}) {
	k.reply(r, object{
		"protocol_version":       jupyter.ProtocolVersion,
		"implementation":         Name,
		"implementation_version": version.String(),
		"language_info":          shell.LanguageInfo(),
		"banner":                 shell.Banner(),
		"debugger":               false,
		"supported_features":     []string{},
		"help_links": []object{
			{"text": "Go language", "url": "https://go.dev/ref/spec"},
			{"text": "Go standard library", "url": "https://pkg.go.dev/std@" + strings.Fields(runtime.Version())[0]},
		},
	})
}

func (k *kernel) interrupt(_ context.Context, r *request, _ struct{}) {
	k.interruptCell()
	k.reply(r, object{})
}

type shutdownContent struct{ Restart bool }

// shutdown only exits. To restart, the client starts a new process.
func (k *kernel) shutdown(_ context.Context, r *request, c shutdownContent) {
	k.reply(r, object{"restart": c.Restart})
	k.publish(r, "shutdown_reply", object{"status": "ok", "restart": c.Restart})
	k.quit()
}

type cursorContent struct {
	Code   string `json:"code"`
	Cursor *int   `json:"cursor_pos"` // in code points
	Detail int    `json:"detail_level"`
}

func (c cursorContent) byteOffset() int {
	runes := []rune(c.Code)
	if c.Cursor == nil || *c.Cursor > len(runes) {
		return len(c.Code)
	}
	return len(string(runes[:max(0, *c.Cursor)])) // decoding JSON leaves only valid UTF-8
}

func (k *kernel) complete(_ context.Context, r *request, c cursorContent) {
	cursor := c.byteOffset()
	from, candidates := k.shell.Complete(c.Code, cursor)
	start, end := utf8.RuneCountInString(c.Code[:from]), utf8.RuneCountInString(c.Code[:cursor])
	matches, details := []string{}, []object{}
	for _, candidate := range candidates {
		matches = append(matches, candidate.Text)
		details = append(details, object{
			"start": start, "end": end, "text": candidate.Text, "type": candidate.Kind, "signature": candidate.Type,
		})
	}
	k.reply(r, object{
		"matches": matches, "cursor_start": start, "cursor_end": end,
		"metadata": object{"_jupyter_types_experimental": details}, // JupyterLab's icons
	})
}

func (k *kernel) inspect(_ context.Context, r *request, c cursorContent) {
	text, data := k.shell.Inspect(c.Code, c.byteOffset(), c.Detail > 0), object{}
	if text != "" {
		data = output.Text(text).JSON()
	}
	k.reply(r, object{"found": text != "", "data": data, "metadata": object{}})
}

func (k *kernel) isComplete(_ context.Context, r *request, c cursorContent) {
	state, depth := shell.Completeness(c.Code)
	reply := object{"status": state}
	if state == shell.Incomplete {
		reply["indent"] = strings.Repeat("\t", depth)
	}
	k.reply(r, reply)
}

type historyContent struct {
	Access               string `json:"hist_access_type"`
	Output, Unique       bool
	Session, Start, Stop int
	N                    *int
	Pattern              string
}

func (k *kernel) recall(_ context.Context, r *request, c historyContent) {
	var entries []history.Entry
	switch c.Access {
	case "tail":
		entries = k.history.All()
	case "search":
		entries = k.history.Search(cmp.Or(c.Pattern, "*"), c.Unique)
	case "range":
		entries, c.N = k.history.Range(c.Session, c.Start, c.Stop), nil
	}
	if c.N != nil {
		entries = entries[len(entries)-max(0, min(*c.N, len(entries))):]
	}
	rows := [][]any{}
	for _, e := range entries {
		var cell any = e.Code
		if c.Output && e.Result != "" {
			cell = []any{e.Code, e.Result}
		} else if c.Output {
			cell = []any{e.Code, nil}
		}
		rows = append(rows, []any{e.Session, e.Line, cell})
	}
	k.reply(r, object{"history": rows})
}

func (k *kernel) commInfo(_ context.Context, r *request, _ struct{}) {
	k.reply(r, object{"comms": object{}})
}

type commContent struct {
	ID string `json:"comm_id"`
}

// commOpen declines in the way the protocol asks for a target that a kernel lacks.
func (k *kernel) commOpen(_ context.Context, r *request, c commContent) {
	k.publish(r, "comm_close", object{"comm_id": c.ID, "data": object{}})
}
