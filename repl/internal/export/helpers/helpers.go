// Package helpers is what an exported program has in place of the functions of
// the prelude. It is compiled only to be checked: the export copies its text.
//
//nolint:unused // exported programs are the callers
package helpers

import (
	"fmt"
	"log"
	"os"
	"strings"
)

func must[T any](v T, err error) T {
	mustSucceed(err)
	return v
}

func mustBoth[T, U any](v T, w U, err error) (T, U) {
	mustSucceed(err)
	return v, w
}

func mustSucceed(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// mustEndWell takes the results of a call that end in an error, and returns the others.
func mustEndWell(results ...any) []any {
	last := len(results) - 1
	err, _ := results[last].(error)
	mustSucceed(err)
	return results[:last]
}

type richValue interface {
	MIMEBundle() (map[string][]byte, error)
}

var plotsSaved int

// display prints each value, and saves the plots among them.
func display(values ...any) {
	for _, v := range values {
		var forms map[string][]byte
		if rich, ok := v.(richValue); ok {
			forms = must(rich.MIMEBundle())
		}
		if text, ok := forms["text/plain"]; ok {
			v = string(text)
		}
		fmt.Println(strings.TrimRight(fmt.Sprintf("%+v", v), "\n"))
		if png, ok := forms["image/png"]; ok {
			plotsSaved++
			name := fmt.Sprintf("plot-%d.png", plotsSaved)
			mustSucceed(os.WriteFile(name, png, 0o666))
			fmt.Println("plot saved to", name)
		}
	}
}

// displayRich displays only the values that have a rich form.
func displayRich(values ...any) {
	for _, v := range values {
		if _, ok := v.(richValue); ok {
			display(v)
		}
	}
}

// displayOrFail takes the results of a call that end in an error.
func displayOrFail(values ...any) {
	last := len(values) - 1
	if err, failed := values[last].(error); failed && last > 0 {
		mustSucceed(err)
	} else if failed {
		display(err)
	}
	display(values[:last]...)
}

func updateDisplay(_ string, value any) { display(value) }

func clearOutput() {}

func input(prompt string) string {
	fmt.Fprint(os.Stderr, prompt)
	var line []byte
	for next := make([]byte, 1); ; line = append(line, next[0]) {
		if n, _ := os.Stdin.Read(next); n == 0 || next[0] == '\n' {
			return strings.TrimSuffix(string(line), "\r")
		}
	}
}

// inputPassword, unlike the session's, shows what is typed.
func inputPassword(prompt string) string { return input(prompt) }
