package main

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"npulab/test/testenv"
)

// pane is a shell in a tmux server of its own.
type pane struct {
	t   *testing.T
	dir string
	env []string
}

func newPane(t *testing.T) pane {
	if _, err := exec.LookPath("tmux"); err != nil {
		testenv.Missing(t, "tmux is not on PATH")
	}
	dir, env := workspace(t)
	p := pane{t, dir, append(env, "PS1=$ ", "ENV=", "LC_ALL=C.UTF-8")}
	p.tmux("-u", "-f", "/dev/null", "new-session", "-d", "-x", "100", "-y", "200", "sh", "-i")
	t.Cleanup(func() { p.tmux("kill-server") })
	p.endsWith("$")
	return p
}

func (p pane) tmux(args ...string) string {
	p.t.Helper()
	command := exec.Command("tmux", append([]string{"-S", "./socket"}, args...)...)
	command.Dir, command.Env = p.dir, p.env
	out, err := command.CombinedOutput()
	if err != nil {
		p.t.Fatalf("tmux %q: %v\n%s", args, err, out)
	}
	return string(out)
}

func (p pane) press(keys ...string) pane {
	p.t.Helper()
	p.tmux(append([]string{"send-keys", "--"}, keys...)...)
	return p
}

func (p pane) waitFor(text string, match func(screen, text string) bool) {
	p.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		screen := strings.TrimSpace(p.tmux("capture-pane", "-p"))
		if match(screen, text) {
			return
		}
		if time.Now().After(deadline) {
			p.t.Fatalf("waited in vain for\n%s\non the screen\n%s", text, screen)
		}
	}
}

func (p pane) endsWith(text string) { p.t.Helper(); p.waitFor(text, strings.HasSuffix) }
func (p pane) shows(text string)    { p.t.Helper(); p.waitFor(text, strings.Contains) }
func (p pane) coloured() bool       { return strings.Contains(p.tmux("capture-pane", "-p", "-e"), "\x1b[3") }

func TestInARealTerminal(t *testing.T) {
	p := newPane(t)
	p.press("npurepl", "Enter").endsWith("In [1]:")

	t.Log("several lines are indented, and an earlier one can be edited")
	p.press("func größe(n int) int {", "Enter", "return n", "Enter", "}", "Up", "End").endsWith("}")
	p.press(" * 7").endsWith("In [1]: func größe(n int) int {\n            return n * 7\n        }")
	p.press("Enter").endsWith("In [2]:")

	t.Log("Tab completes a name, or offers several")
	p.press("grö", "Tab", "(6)", "Enter").endsWith("In [2]: größe(6)\nOut[2]: 42\n\nIn [3]:")
	p.press("fmt.Sp", "Tab").endsWith("In [3]: fmt.Sprint")
	p.press("Tab").shows("Sprintln")
	p.press("Tab", "(\"%03d\", 5)", "Enter").endsWith("In [4]:")
	p.shows(`In [3]: fmt.Sprintf("%03d", 5)`)

	t.Log("a paste is one cell, and waits for Enter")
	p.tmux("set-buffer", "a := 1\n\tb := 2\na + b")
	p.tmux("paste-buffer", "-p")
	p.endsWith("a + b")
	p.press("Enter").endsWith("Out[4]: 3\n\nIn [5]:")

	t.Log("Ctrl-C drops a line, or interrupts a cell")
	p.press("a = 100", "C-c").endsWith("In [5]:")
	p.press(`fmt.Println("spin" + "ning"); for {}`, "Enter").endsWith("spinning")
	p.press("C-c").endsWith("In [6]:")
	p.shows("Interrupt")

	t.Log("a cell reads the keyboard, and output without a newline survives")
	p.press(`fmt.Print(input("name? "), a)`, "Enter").endsWith("\nname?")
	p.press("Zoë", "Enter").endsWith("name? Zoë\nZoë1\n\nIn [7]:")

	t.Log("a progress bar is redrawn in place, and leaves no trace")
	p.press(`import "time"`, "Enter").endsWith("In [8]:")
	p.press("%timeit -n 1 -r 1000 time.Sleep(time.Second)", "Enter").shows("time.Second)\n%timeit ░░░░░░░░░░░░░░░░░░░░░░░░ 1/1000")
	p.press("C-c").endsWith("In [9]:")
	if screen := p.tmux("capture-pane", "-p"); strings.Count(screen, "░ ") > 0 {
		t.Errorf("a bar is left:\n%s", screen)
	}
	if !p.coloured() {
		t.Error("nothing is coloured")
	}

	t.Log("an interrupted read does not take the next line, and a password is not shown")
	p.press(`input("never? ")`, "Enter").endsWith("\nnever?")
	p.press("C-c").endsWith("In [10]:")
	p.press(`len(inputPassword("secret? "))`, "Enter").endsWith("\nsecret?")
	p.press("abcd", "Enter").endsWith("secret?\nOut[10]: 4\n\nIn [11]:")

	t.Log("Alt-Enter adds a line to a finished cell")
	p.press("c := 5", "M-Enter", "c", "Enter").endsWith("In [11]: c := 5\n         c\nOut[11]: 5\n\nIn [12]:")

	t.Log("Ctrl-D leaves, and the next session has the history")
	p.press("C-d").endsWith("$")
	p.press("clear; NO_COLOR=1 npurepl", "Enter").endsWith("In [1]:")
	p.press("Up").endsWith("In [1]: c := 5\n        c")
	p.press("C-c").endsWith("In [1]:")
	p.press("C-r", "%03").shows(`In [1]: fmt.Sprintf("%03d", 5)`)
	p.press("Enter").endsWith("In [2]:")
	p.shows("005")
	if p.coloured() {
		t.Errorf("NO_COLOR is not honoured: %q", p.tmux("capture-pane", "-p", "-e"))
	}

	t.Log("the keyboard outlives a cell that closes it")
	p.press(`import "os"; os.Stdin.Close()`, "Enter").endsWith("In [3]:")
	p.press(`input("again? ")`, "Enter").endsWith("\nagain?")
	p.press("C-c").endsWith("In [4]:")
	p.shows("Interrupt")
	p.press("exit", "Enter").endsWith("$")
}
