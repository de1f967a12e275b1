package shell

import (
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"strings"
	"time"

	"npulab/repl/internal/cell/machine"
	"npulab/repl/internal/session"
)

// stopwatchID is a display id that marks the time, and shows nothing. Marks made
// by the running code leave out the time that it takes to compile.
const stopwatchID = "%timeit"

type stopwatch struct {
	machine.Frontend
	marks chan time.Time
}

func (w stopwatch) UpdateDisplay(id string, value any) error {
	if id != stopwatchID {
		return w.Frontend.UpdateDisplay(id, value)
	}
	select {
	case w.marks <- time.Now():
	default:
	}
	return nil
}

// looper returns a function that times a loop around the cell's code.
func (s *Shell) looper(ctx context.Context, c Cell) (func(loops int) (time.Duration, error), error) {
	body, mark := c.Code, fmt.Sprintf("updateDisplay(%q, 0); ", stopwatchID)
	if s.definition("updateDisplay") != nil {
		mark = ""
	}
	repeat := func(loops int) (time.Duration, error) {
		watch, head := stopwatch{s.frontend, make(chan time.Time, 2)}, fmt.Sprintf("%sfor range %d { ", mark, loops)
		start := time.Now()
		_, err := s.runAside(machine.WithFrontend(ctx, watch), c.with(head+body+"\n}; "+mark))
		end := time.Now()
		if len(watch.marks) == 2 {
			start, end = <-watch.marks, <-watch.marks
		}
		if failure, ok := errors.AsType[*session.Error](err); ok {
			hideHead(failure, head, fmt.Sprintf("%s:%d:", c.Name, c.Line+1))
		}
		return end.Sub(start), err
	}
	_, err := repeat(0)
	if err != nil && strings.Contains(err.Error(), "is not used") {
		body = discardLast(body)
		_, err = repeat(0)
	}
	return repeat, err
}

// discardLast assigns a final expression to _: Go does not let x+1 stand alone.
func discardLast(code string) string {
	const head = "package p; func _() {"
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", head+code+"\n}", 0)
	if err != nil {
		return code
	}
	statements := file.Decls[0].(*ast.FuncDecl).Body.List
	if n := len(statements); n > 0 {
		if last, ok := statements[n-1].(*ast.ExprStmt); ok {
			at := files.Position(last.Pos()).Offset - len(head)
			return code[:at] + "_ = " + code[at:]
		}
	}
	return code
}

// hideHead takes the loop's head, which starts the line at place, out of an error.
func hideHead(failure *session.Error, head, place string) {
	unshift := func(text string) string {
		var column int
		if rest, ok := strings.CutPrefix(text, place); ok {
			if _, err := fmt.Sscanf(rest, "%d:", &column); err == nil && column > len(head) {
				return fmt.Sprint(place, column-len(head), rest[strings.IndexByte(rest, ':'):])
			}
		}
		return text
	}
	failure.Message = unshift(failure.Message)
	underHead := false
	for i, line := range failure.Traceback {
		if underHead && strings.TrimSpace(line) == "^" {
			line = strings.Replace(line, strings.Repeat(" ", len(head)), "", 1)
		}
		underHead = strings.Contains(line, head)
		failure.Traceback[i] = unshift(strings.Replace(line, head, "", 1))
	}
}
