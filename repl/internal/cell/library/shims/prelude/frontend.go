//nolint:unused // cells are the callers
package prelude

// updateDisplay shows a value under an id. Later calls with that id replace it
// in place, where the front end can.
func updateDisplay(id string, value any) {}

// clearOutput erases what the cell has shown so far, where the front end can.
func clearOutput() {}

// input asks the user for a line.
func input(prompt string) string { return "" }

// inputPassword is input that does not show what is typed.
func inputPassword(prompt string) string { return "" }
