// Package callsite finds the line of a user's code that is calling a library, in a cell or in compiled Go.
package callsite

import (
	"fmt"
	"go/token"
	"path/filepath"
	"runtime"
	"strings"
	"weak"
)

// InCell gives the place that the calling goroutine has reached in a cell, or
// nil if it runs none. The interpreter sets it, if it is linked.
var InCell = func() (*token.File, token.Pos) { return nil, token.NoPos }

// Call is a place at which a user's code calls a library.
type Call struct {
	// Line is "file:line", or "" if that is not known.
	Line string
	// Function is the one that is called, without its package or its receiver.
	Function string

	source any // a key of sources
	line   int
	id     uintptr // tells the calls on a line apart
}

// Outside returns the line of [Into].
func Outside(pkg string) string { return Into(pkg).Line }

// Into returns the innermost call into a package from outside it.
func Into(pkg string) (c Call) {
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	var entry uintptr
	for {
		frame, more := frames.Next()
		// Inlined calls on one line share a PC, so take that of the real call inside them.
		if frame.Entry != entry {
			entry, c.id = frame.Entry, frame.PC
		}
		if (strings.HasPrefix(frame.Function, pkg+".") || frame.Function == "npulab/internal/callsite.Outside") && more {
			c.Function = strings.TrimSuffix(frame.Function[strings.LastIndex(frame.Function, ".")+1:], "-fm")
			continue
		}
		// Cells call compiled code by reflection.
		if !strings.HasPrefix(frame.Function, "reflect.") && !strings.HasPrefix(frame.Function, "npulab/repl/internal/cell/") {
			c.Line, c.source, c.line = fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line), frame.File, frame.Line
		} else if file, at := InCell(); file != nil {
			p := file.Position(at)
			c.Line, c.source, c.line, c.id = fmt.Sprintf("%s:%d", p.Filename, p.Line), weak.Make(file), p.Line, uintptr(at)
		}
		return c
	}
}
