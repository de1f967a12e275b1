// Package output is the vocabulary between running cells and whatever shows
// their results: a kernel, a terminal or a notebook file.
package output

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"unicode/utf8"
)

// Kind says what an Event is. The values are Jupyter's message types.
type Kind string

// The kinds of event.
const (
	Stream  Kind = "stream"
	Display Kind = "display_data"
	Update  Kind = "update_display_data"
	Result  Kind = "execute_result"
	Failure Kind = "error"
	Clear   Kind = "clear_output"
)

// The names of the streams.
const (
	Stdout = "stdout"
	Stderr = "stderr"
)

// Bundle maps MIME types to the raw bytes of one value's forms.
type Bundle map[string][]byte

// Text returns a bundle with only a plain form.
func Text(text string) Bundle { return Bundle{"text/plain": []byte(text)} }

// Plain returns the bundle's plain form.
func (b Bundle) Plain() string { return string(b["text/plain"]) }

// JSON returns the bundle as Jupyter's messages and files hold it: JSON forms
// as values, text as strings, and anything else in base64.
func (b Bundle) JSON() map[string]any {
	forms := make(map[string]any, len(b))
	for mime, data := range b {
		switch {
		case isJSON(mime) && json.Valid(data):
			forms[mime] = json.RawMessage(data)
		case IsText(mime) || isJSON(mime) && utf8.Valid(data):
			forms[mime] = string(data)
		default:
			forms[mime] = base64.StdEncoding.EncodeToString(data)
		}
	}
	return forms
}

// isJSON reports whether data of this MIME type is JSON.
func isJSON(mime string) bool {
	return mime == "application/json" || strings.HasSuffix(mime, "+json")
}

// IsText reports whether data of this MIME type is text other than JSON.
func IsText(mime string) bool {
	return strings.HasPrefix(mime, "text/") || strings.HasSuffix(mime, "+xml") || mime == "application/javascript"
}

// Error is why a cell failed.
type Error struct {
	Name, Value string
	Traceback   []string // everything to show, the message included
	ExitCode    int      // what the cell passed to os.Exit, if that ended it
}

// NewError returns an Error whose traceback has its message, and then the given lines.
func NewError(name, value string, lines ...string) *Error {
	return &Error{Name: name, Value: value, Traceback: append([]string{name + ": " + value}, lines...)}
}

func (e *Error) Error() string { return e.Name + ": " + e.Value }

// Crashed is the failure of a cell whose process died.
func Crashed(cause string) *Error {
	return NewError("Crash", cause, "The session has ended, and its variables are gone.")
}

// Event is one thing to show.
type Event struct {
	Kind Kind

	Stream, Text string // Stream
	Data         Bundle // Display, Update, Result
	ID           string // Display, Update: names a display that can be updated
	Count        int    // Result: the cell's execution count
	Wait         bool   // Clear: not before there is something new to show
	Error        *Error // Failure

	// Progress marks the Display and Updates of a progress bar, which is not
	// worth keeping, and Final the last of them.
	Progress, Final bool
}

// Fields returns what the event's message and its entry in a notebook share.
func (e Event) Fields() map[string]any {
	switch e.Kind {
	case Stream:
		return map[string]any{"name": e.Stream, "text": e.Text}
	case Clear:
		return map[string]any{"wait": e.Wait}
	case Failure:
		return map[string]any{"ename": e.Error.Name, "evalue": e.Error.Value, "traceback": e.Error.Traceback}
	}
	fields := map[string]any{"data": e.Data.JSON(), "metadata": struct{}{}}
	if e.Kind == Result {
		fields["execution_count"] = e.Count
	}
	return fields
}
