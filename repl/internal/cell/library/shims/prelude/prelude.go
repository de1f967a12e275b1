// Package prelude is interpreted in every session. The functions with empty
// bodies are replaced by the machine's.
//
//nolint:unused // cells are the callers
package prelude

// must returns v, or fails the cell if err is not nil.
func must[T any](v T, err error) T {
	_check(err)
	return v
}

// _must2 is must for a call with two results and an error.
func _must2[T, U any](v T, w U, err error) (T, U) {
	_check(err)
	return v, w
}

// _check is must for a lone error.
func _check(err error) {}

// display shows each value as a cell shows its last expression.
func display(values ...any) {}

// updateDisplay shows a value under an id. Later calls with that id replace it
// in place, where the front end can.
func updateDisplay(id string, value any) {}

// clearOutput erases what the cell has shown so far, where the front end can.
func clearOutput() {}

// input asks the user for a line.
func input(prompt string) string { return "" }

// inputPassword is input that does not show what is typed.
func inputPassword(prompt string) string { return "" }

// _result takes a cell's last expression.
func _result(values ...any) {}

// _resultOrError takes a last expression that is a call ending in an error.
func _resultOrError(values ...any) {
	last := len(values) - 1
	switch {
	case values[last] != nil && last == 0:
		_result(values...)
	case values[last] != nil:
		_check(values[last].(error))
	case last > 0:
		_result(values[:last]...)
	}
}

// _passing takes any other expression at a cell's top level.
func _passing(values ...any) {
	for _, v := range values {
		if _, failed := v.(error); failed {
			return
		}
	}
	for _, v := range values {
		if _, rich := v.(interface {
			MIMEBundle() (map[string][]byte, error)
		}); rich {
			display(v)
		}
	}
}

// _declared says how many of a cell's variable declarations have run.
func _declared(statements int) {}
