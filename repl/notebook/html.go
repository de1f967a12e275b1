package notebook

import (
	"cmp"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"mime"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/microcosm-cc/bluemonday"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"

	"npulab/repl/internal/syntax"
	"npulab/viz"
)

//go:embed page.html
var pageSource string

var (
	imageTypes   = []string{"image/png", "image/jpeg", "image/gif", "image/svg+xml"}
	colourEscape = regexp.MustCompile("\x1b\\[[0-9;]*[A-Za-z]")
	overwritten  = regexp.MustCompile(`(?m)^.*\r([^\r\n])`)
)

// block is one row of the page. One of Text, Markup and Image is set.
type block struct {
	Class, Prompt string
	Text          string
	Markup        template.HTML
	Image         template.URL
	Alt           string
}

// WriteHTML renders the notebook, read from path, as one page that needs no
// other file. The page's policy lets nothing be fetched, and no script run but the timeline's.
func (nb *Notebook) WriteHTML(w io.Writer, path string) error {
	var blocks []block
	for _, c := range nb.cells {
		switch c.kind {
		case "markdown":
			blocks = append(blocks, block{Class: "prose", Markup: markdown(c.source, c, filepath.Dir(path))})
		case "raw":
			blocks = append(blocks, block{Class: "raw", Text: c.source})
		case "code":
			prompt := fmt.Sprintf("[%v]", cmp.Or(c.fields["execution_count"], any(" ")))
			blocks = append(blocks, block{Class: "code", Prompt: prompt, Markup: highlight(c.source)})
			for _, entry := range c.fields["outputs"].([]any) {
				blocks = append(blocks, outputBlock(entry))
			}
		}
	}
	page := template.Must(template.New("page").Parse(pageSource))
	title, _ := lookup(nb.fields, "metadata", "title").(string)
	name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	return page.Execute(w, object{"Title": cmp.Or(title, name), "Blocks": blocks, "Scripts": viz.ScriptSource()})
}

func highlight(code string) template.HTML {
	markup := syntax.Highlight(code, func(class syntax.Class, piece string) string {
		if class == syntax.Plain {
			return template.HTMLEscapeString(piece)
		}
		return fmt.Sprintf(`<span class="%s">%s</span>`, class, template.HTMLEscapeString(piece))
	})
	return template.HTML("<pre>" + markup + "</pre>")
}

func outputBlock(entry any) block {
	switch lookup(entry, "output_type") {
	case "stream":
		name, _ := lookup(entry, "name").(string)
		printed, _ := joinLines(lookup(entry, "text"))
		return block{Class: "output " + name, Text: asShown(printed)}
	case "error":
		lines, _ := lookup(entry, "traceback").([]any)
		var traceback strings.Builder
		for _, line := range lines {
			fmt.Fprintln(&traceback, line)
		}
		return block{Class: "output stderr", Text: asShown(traceback.String())}
	}
	data := lookup(entry, "data")
	plain, _ := joinLines(lookup(data, "text/plain"))
	if markup, ok := joinLines(lookup(data, "text/html")); ok {
		return block{Class: "output", Markup: template.HTML(markup)}
	}
	if source, ok := joinLines(lookup(data, "text/markdown")); ok {
		return block{Class: "output", Markup: markdown(source, &cell{}, "")}
	}
	if image := imageURL(data); image != "" {
		caption, _, _ := strings.Cut(plain, "\n")
		return block{Class: "output", Image: template.URL(image), Alt: caption}
	}
	return block{Class: "output", Text: asShown(plain)}
}

// asShown drops the colours, and what a carriage return wrote over.
func asShown(printed string) string {
	printed = colourEscape.ReplaceAllString(printed, "")
	if strings.Contains(printed, "\r") {
		printed = overwritten.ReplaceAllString(printed, "$1")
	}
	return printed
}

// imageURL returns a data URL of the bundle's image, or "".
func imageURL(bundle any) string {
	for _, kind := range imageTypes {
		if data, ok := joinLines(lookup(bundle, kind)); ok {
			if kind == "image/svg+xml" {
				return dataURL(kind, []byte(data))
			}
			return "data:" + kind + ";base64," + strings.Join(strings.Fields(data), "")
		}
	}
	return ""
}

func dataURL(kind string, data []byte) string {
	return "data:" + kind + ";base64," + base64.StdEncoding.EncodeToString(data)
}

// markdown renders source, and embeds the images that are attached to c or lie under dir.
func markdown(source string, c *cell, dir string) template.HTML {
	converter := goldmark.New(
		goldmark.WithExtensions(extension.GFM),
		goldmark.WithParserOptions(parser.WithAutoHeadingID(), parser.WithInlineParsers(util.Prioritized(texParser{}, 150))),
		goldmark.WithRendererOptions(html.WithUnsafe()), // as in Jupyter, Markdown may hold HTML, which is then cleaned
	)
	document := converter.Parser().Parse(text.NewReader([]byte(source)))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if image, ok := node.(*ast.Image); ok && entering {
			target := string(image.Destination)
			image.Destination = []byte(cmp.Or(embedded(target, c, dir), target))
		}
		return ast.WalkContinue, nil
	})
	var markup strings.Builder
	_ = converter.Renderer().Render(&markup, []byte(source), document) // a Builder cannot fail
	policy := bluemonday.UGCPolicy()
	policy.AllowDataURIImages()
	policy.AllowStyles("text-align").OnElements("th", "td")
	return template.HTML(policy.Sanitize(markup.String()))
}

func embedded(target string, c *cell, dir string) string {
	if unescaped, err := url.PathUnescape(target); err == nil {
		target = unescaped
	}
	if name, ok := strings.CutPrefix(target, "attachment:"); ok {
		return imageURL(lookup(c.fields, "attachments", name))
	}
	kind := mime.TypeByExtension(filepath.Ext(target))
	if dir == "" || !strings.HasPrefix(kind, "image/") {
		return ""
	}
	data, err := os.ReadFile(filepath.Join(dir, filepath.FromSlash(target)))
	if err != nil {
		return ""
	}
	return dataURL(kind, data)
}
