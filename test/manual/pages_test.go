package manual

import (
	"bytes"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"npulab/test/testenv"
)

type page struct {
	name     string // from the root of the checkout
	blocks   []block
	spans    []string // of code in the prose
	links    []string
	headings []string // as anchors
}

type block struct {
	language, code string
	line           int // of the opening fence
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readPages(t *testing.T) (pages []page) {
	root := os.DirFS(testenv.Root(t))
	names, err := fs.Glob(root, "docs/*.md")
	check(t, err)
	for _, name := range append(names, "README.md") {
		source, err := fs.ReadFile(root, name)
		check(t, err)
		pages = append(pages, parsePage(name, source))
	}
	return pages
}

var notInAnchors = regexp.MustCompile(`[^\pL\pN _-]`)

func parsePage(name string, source []byte) page {
	p := page{name: name}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch n := node.(type) {
		case *ast.FencedCodeBlock:
			line := bytes.Count(source[:n.Lines().At(0).Start], []byte("\n"))
			p.blocks = append(p.blocks, block{string(n.Language(source)), string(n.Lines().Value(source)), line})
		case *ast.CodeSpan:
			var span []byte
			for part := n.FirstChild(); part != nil; part = part.NextSibling() {
				span = append(span, part.(*ast.Text).Value(source)...)
			}
			p.spans = append(p.spans, string(span))
		case *ast.Link:
			p.links = append(p.links, string(n.Destination))
		case *ast.Image:
			p.links = append(p.links, string(n.Destination))
		case *ast.Heading:
			words := notInAnchors.ReplaceAllString(strings.ToLower(string(n.Lines().Value(source))), "")
			p.headings = append(p.headings, strings.ReplaceAll(words, " ", "-"))
		}
		return ast.WalkContinue, nil
	})
	return p
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := readPages(t)
	for _, p := range pages {
		for _, link := range p.links {
			if strings.Contains(link, "://") {
				continue
			}
			file, anchor, _ := strings.Cut(link, "#")
			target := p.name
			if file != "" {
				target = path.Join(path.Dir(p.name), file)
			}
			_, err := os.Stat(filepath.Join(testenv.Root(t), target))
			lacksAnchor := func(other page) bool { return other.name == target && !slices.Contains(other.headings, anchor) }
			if err != nil || anchor != "" && slices.ContainsFunc(pages, lacksAnchor) {
				t.Errorf("%s: the link to %s is broken", p.name, link)
			}
		}
	}
	readme := pages[len(pages)-1]
	for _, p := range pages[:len(pages)-1] {
		if !slices.Contains(readme.links, p.name) {
			t.Errorf("the README has no link to %s", p.name)
		}
	}
}
