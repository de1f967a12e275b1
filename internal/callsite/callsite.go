// Package callsite finds the line of a user's code that is calling a library, in a cell or in compiled Go.
package callsite

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
)

// InCell gives the line that the calling goroutine has reached in a cell, or
// "" if it runs none. The interpreter sets it, if it is linked.
var InCell = func() string { return "" }

// Outside returns "file:line" for the innermost caller that is not in the given package.
func Outside(pkg string) string {
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for {
		frame, more := frames.Next()
		if strings.HasPrefix(frame.Function, pkg+".") && more {
			continue
		}
		// Cells call compiled code by reflection.
		if strings.HasPrefix(frame.Function, "reflect.") || strings.HasPrefix(frame.Function, "npulab/repl/internal/cell/") {
			return InCell()
		}
		return fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line)
	}
}
