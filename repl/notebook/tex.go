package notebook

import (
	"regexp"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// formula follows pandoc's rule, which leaves prices such as $5 and $6 alone.
var formula = regexp.MustCompile(`^(\$\$[^$]+\$\$|\$[^\s$](?:[^$]*[^\s$])?\$)(?:\D|$)`)

// texParser keeps Markdown from reading a formula's *, _ and \ as its own.
type texParser struct{}

func (texParser) Trigger() []byte { return []byte{'$'} }

func (texParser) Parse(_ ast.Node, block text.Reader, _ parser.Context) ast.Node {
	startLine, start := block.Position()
	var rest []byte
	for line, _ := block.PeekLine(); line != nil && len(rest) < 1<<13; line, _ = block.PeekLine() {
		rest = append(rest, line...)
		block.AdvanceLine()
	}
	block.SetPosition(startLine, start)
	match := formula.FindSubmatch(rest)
	if match == nil {
		return nil
	}
	block.Advance(len(match[1]))
	node := ast.NewString(match[1])
	node.SetRaw(true)
	return node
}
