package terminal

import (
	"strings"
	"unicode/utf8"

	"github.com/reeflective/readline"
	"github.com/reeflective/readline/inputrc"

	"npulab/repl/history"
	"npulab/repl/internal/assist"
	"npulab/repl/internal/syntax"
	"npulab/repl/shell"
)

const indentation = "    "

var classColours = map[syntax.Class]string{
	syntax.Keyword: green, syntax.String: yellow, syntax.Number: cyan, syntax.Comment: grey, syntax.Magic: magenta,
}

// editor is the line editor, set up to behave like IPython's.
type editor struct {
	*readline.Shell
	shell *shell.Shell
	out   screen
}

func newEditor(sh *shell.Shell, past *history.History, out screen) *editor {
	e := &editor{Shell: readline.NewShell(inputrc.WithApp("npurepl")), shell: sh, out: out}
	for name, value := range map[string]any{
		"enable-bracketed-paste": true,
		"cursor-position-probe":  false, // it hangs where nothing answers; the prompt starts its line anyway
		"convert-meta":           false, // these three let UTF-8 through
		"input-meta":             true,
		"output-meta":            true,
		"multiline-column":       false,
	} {
		_ = e.Config.Set(name, value) // cannot fail
	}
	recall := readline.NewInMemoryHistory() // The shell does the storing.
	for _, entry := range past.Search("*", true) {
		_, _ = recall.Write(strings.TrimRight(entry.Code, "\n"))
	}
	e.History.Add("history", recall)
	e.Prompt.Primary(func() string { return out.paint(green, prompt(sh)) })
	e.Prompt.Secondary(func() string { return "" })
	e.AcceptMultiline = isFinished
	e.Completer = e.menu
	if out.colour {
		e.SyntaxHighlighter = e.highlight
	}

	accept, openMenu := e.Keymap.Commands()["accept-line"], e.Keymap.Commands()["menu-complete"]
	e.Keymap.Register(map[string]func(){
		"accept-line":        func() { e.enter(accept) },
		"indent-or-complete": func() { e.tab(openMenu) },
		"close-brace":        e.closeBrace,
		"open-line":          e.openLine,
	})
	for _, keymap := range []string{"emacs", "vi-insert"} {
		for keys, command := range map[string]string{
			`\C-i`: "indent-or-complete", `}`: "close-brace", string(inputrc.Enmeta('\r')): "open-line", `\C-o`: "open-line",
			`\M-[A`: "up-line-or-history", `\M-OA`: "up-line-or-history",
			`\M-[B`: "down-line-or-history", `\M-OB`: "down-line-or-history",
		} {
			_ = e.Config.Bind(keymap, inputrc.Unescape(keys), command, false)
		}
	}
	return e
}

func isFinished(code []rune) bool {
	state, _ := shell.Completeness(string(code))
	return state != shell.Incomplete
}

func (e *editor) highlight(code []rune) string {
	return syntax.Highlight(string(code), func(class syntax.Class, piece string) string {
		lines := strings.Split(piece, "\n") // the library draws line by line
		for i, line := range lines {
			lines[i] = e.out.paint(classColours[class], line)
		}
		return strings.Join(lines, "\n")
	})
}

func (e *editor) beforeCursor() string { return string((*e.Line())[:e.Cursor().Pos()]) }

// leadingSpace returns what is before the cursor on its line, if that is blank.
func (e *editor) leadingSpace() (space string, blank bool) {
	before := e.beforeCursor()
	space = before[strings.LastIndexByte(before, '\n')+1:]
	return space, strings.TrimSpace(space) == ""
}

func (e *editor) insert(text string) { e.Cursor().InsertAt([]rune(text)...) }

// enter runs a finished cell, and otherwise starts an indented line.
func (e *editor) enter(accept func()) {
	length := e.Line().Len()
	accept()
	if e.Line().Len() == length+1 && strings.HasSuffix(e.beforeCursor(), "\n") {
		e.indent()
	}
}

func (e *editor) openLine() {
	e.insert("\n")
	e.indent()
}

func (e *editor) indent() {
	_, depth := shell.Completeness(e.beforeCursor())
	e.insert(strings.Repeat(indentation, depth))
}

func (e *editor) closeBrace() {
	if space, blank := e.leadingSpace(); blank && strings.HasSuffix(space, indentation) {
		if _, depth := shell.Completeness(e.beforeCursor()); depth > 0 && len(space) >= depth*len(indentation) {
			end := e.Cursor().Pos()
			e.Cursor().Move(-len(indentation))
			e.Line().Cut(end-len(indentation), end)
		}
	}
	e.insert("}")
}

// tab indents, or types what all candidates share, or offers them.
func (e *editor) tab(openMenu func()) {
	if _, blank := e.leadingSpace(); blank {
		e.insert(indentation)
		return
	}
	typed, candidates := e.candidates(*e.Line(), e.Cursor().Pos())
	if len(candidates) == 0 {
		return
	}
	shared := candidates[0].Text
	for _, c := range candidates {
		for !strings.HasPrefix(c.Text, shared) {
			_, size := utf8.DecodeLastRuneInString(shared)
			shared = shared[:len(shared)-size]
		}
	}
	if len(shared) > len(typed) {
		e.insert(shared[len(typed):])
	} else if len(candidates) > 1 {
		openMenu()
	}
}

func (e *editor) candidates(code []rune, cursor int) (typed string, candidates []assist.Candidate) {
	before := string(code[:cursor])
	from, candidates := e.shell.Complete(string(code), len(before))
	return before[from:], candidates
}

func (e *editor) menu(code []rune, cursor int) readline.Completions {
	typed, candidates := e.candidates(code, cursor)
	// The library replaces a prefix, which it measures in bytes and must not find
	// empty. One ASCII character suits it, whatever was really typed.
	if cursor == 0 || code[cursor-1] >= utf8.RuneSelf {
		return readline.CompleteMessage("%d names start with %s", len(candidates), typed)
	}
	last := string(code[cursor-1])
	var values []readline.Completion
	for _, c := range candidates {
		values = append(values, readline.Completion{Value: last + c.Text[len(typed):], Display: c.Text})
	}
	menu := readline.CompleteRaw(values)
	menu.PREFIX = last
	return menu
}
