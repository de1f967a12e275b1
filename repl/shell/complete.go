package shell

import (
	"strings"

	"npulab/repl/internal/assist"
	"npulab/repl/internal/cell/check"
	"npulab/repl/internal/syntax"
)

// The answers of Completeness, in Jupyter's words.
const (
	Complete   = "complete"
	Incomplete = "incomplete"
	Invalid    = "invalid"
)

// Completeness says whether Enter should run the code, and if not, how many
// levels to indent the next line. A cell magic ends with a blank line.
func Completeness(code string) (state string, depth int) {
	parts := syntax.Split(code)
	if len(parts) == 0 {
		return Complete, 0
	}
	last := parts[len(parts)-1]
	unfinished := false
	switch last.Kind {
	case syntax.Code:
		unfinished, depth = syntax.Unfinished(last.Text)
	case syntax.CellMagic:
		unfinished, depth = syntax.Unfinished(last.Body)
		lastLine := code[strings.LastIndexByte(code, '\n')+1:]
		unfinished = unfinished && last.Name != "%%writefile" || strings.TrimSpace(lastLine) != ""
	}
	if unfinished {
		return Incomplete, depth
	}
	for _, part := range parts {
		if part.Kind == syntax.Code && !check.Parses(part.Text) {
			return Invalid, 0
		}
	}
	return Complete, 0
}

// Complete returns what could replace code[from:cursor].
func (s *Shell) Complete(code string, cursor int) (from int, candidates []assist.Candidate) {
	parts := syntax.Split(code[:cursor])
	if len(parts) == 0 || strings.HasSuffix(code[:cursor], "\n") {
		return assist.Complete(s.session.Scope, code, cursor)
	}
	last := parts[len(parts)-1]
	word := last.Text[strings.LastIndexAny(last.Text, " \t\n")+1:]
	switch {
	case last.Kind == syntax.Code:
	case word == last.Name && strings.HasPrefix(word, "%") && last.Body == "":
		return cursor - len(word), assist.Words(magicNames(), word, "magic")
	case last.Name == "%help":
		from, candidates = assist.Complete(s.session.Scope, word, len(word))
		return cursor - len(word) + from, candidates
	case !syntax.TimesCode(last.Name):
		return cursor - len(word), assist.Files(word)
	}
	return assist.Complete(s.session.Scope, code, cursor)
}
