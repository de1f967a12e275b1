package notebook

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"npulab/repl/output"
)

// asJupyterWrites has fields and digits that a careless reader would lose.
const asJupyterWrites = `{
 "cells": [
  {
   "attachments": {
    "a b.png": {
     "image/png": "QUJD"
    }
   },
   "cell_type": "markdown",
   "id": "intro",
   "metadata": {},
   "source": [
    "# Größe & <b>more</b><script>alert(1)</script>\n",
    "![x](attachment:a%20b.png) ![y](beside.png)"
   ]
  },
  {
   "cell_type": "code",
   "execution_count": null,
   "id": "first",
   "metadata": {
    "mine": [
     1.0,
     12345678901234567890
    ]
   },
   "outputs": [],
   "source": "if a<b { print(\"</pre><script>\") }"
  }
 ],
 "metadata": {
  "title": "</title>"
 },
 "nbformat": 4,
 "nbformat_minor": 5
}
`

func parse(t *testing.T, text string) *Notebook {
	t.Helper()
	nb, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return nb
}

func written(t *testing.T, nb *Notebook) string {
	t.Helper()
	var text strings.Builder
	if err := nb.Write(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestWritingChangesNoByte(t *testing.T) {
	if got := written(t, parse(t, asJupyterWrites)); got != asJupyterWrites {
		t.Errorf("got\n%s", got)
	}
}

func TestDuplicateIDsAreReplaced(t *testing.T) {
	nb := parse(t, strings.Replace(asJupyterWrites, `"first"`, `"intro"`, 1))
	written(t, nb)
	if a, b := nb.cells[0].fields["id"], nb.cells[1].fields["id"].(string); a != "intro" || b == a || !validID.MatchString(b) {
		t.Errorf("the ids are %q and %q", a, b)
	}
}

func TestParseErrors(t *testing.T) {
	for text, want := range map[string]string{
		"":                    "empty or cut short",
		asJupyterWrites[:100]: "empty or cut short",
		asJupyterWrites + "}": "text follows",
		"{\n\"a\": 1,\n}":     "line 3",
		"{\n<<<<<<< HEAD\n":   "line 2: not a notebook: resolve its merge conflict",
		"version https://git-lfs.github.com/spec/v1": "git lfs pull",
		`[]`:                         "not an object",
		`{"nbformat":3}`:             "jupyter nbconvert",
		`{"nbformat":{}}`:            "only 4",
		`{"nbformat":4}`:             `"cells" is missing`,
		`{"nbformat":4,"cells":[1]}`: "cell 1: not a JSON object",
		`{"nbformat":4,"cells":[{"cell_type":"cod"}]}`:               `did you mean "code"`,
		`{"nbformat":4,"cells":[{"cell_type":"code","source":[1]}]}`: `cell 1: "source"`,
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func record(nb *Notebook, events ...output.Event) {
	r := newRecorder()
	r.begin(nb.cells[1], 1)
	for _, e := range events {
		r.record(e)
	}
	r.store()
}

func printed(text string) output.Event {
	return output.Event{Kind: output.Stream, Stream: output.Stdout, Text: text}
}

func TestRecorderMergesUpdatesAndClears(t *testing.T) {
	nb := parse(t, asJupyterWrites)
	record(nb,
		printed("cleared"),
		output.Event{Kind: output.Clear, Wait: true},
		output.Event{Kind: output.Display, ID: "d", Data: output.Text("old")},
		printed("a"),
		output.Event{Kind: output.Display, ID: "bar", Data: output.Text("50%"), Progress: true},
		output.Event{Kind: output.Update, ID: "d", Data: output.Text("new")},
		printed("b"),
		output.Event{Kind: output.Clear, Wait: true},
	)
	var got []string
	for _, entry := range nb.cells[1].fields["outputs"].([]any) {
		got = append(got, outputBlock(entry).Text)
	}
	if strings.Join(got, "|") != "new|ab" {
		t.Errorf("the outputs are %q", got)
	}
}

func TestHTMLEmbedsImagesAndKeepsTextAsText(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "beside.png"), []byte("DEF"), 0o666); err != nil {
		t.Fatal(err)
	}
	nb := parse(t, asJupyterWrites)
	record(nb,
		printed("10%\r\x1b[1m<script>100%\x1b[0m\n"),
		output.Event{Kind: output.Display, Data: output.Bundle{"image/png": []byte("GHI"), "text/plain": []byte(`"><script>`)}},
		output.Event{Kind: output.Result, Data: output.Bundle{"text/html": []byte("<table></table>")}},
		output.Event{Kind: output.Failure, Error: &output.Error{Traceback: []string{"Panic: <script>"}}},
	)
	var page strings.Builder
	if err := nb.WriteHTML(&page, filepath.Join(dir, "nb.ipynb")); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"<title>&lt;/title&gt;</title>", "Größe &amp; <b>more</b></h1>", `<span class="keyword">if</span> a&lt;b`,
		`src="data:image/png;base64,QUJD"`, `src="data:image/png;base64,REVG"`, `src="data:image/png;base64,R0hJ"`,
		"\n&lt;script&gt;100%\n", "<table></table>", "Panic: &lt;script&gt;",
	} {
		if !strings.Contains(page.String(), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if strings.Contains(page.String(), "<script") {
		t.Error("text became markup")
	}
}

func TestMarkdownLeavesTeXAsWritten(t *testing.T) {
	for source, want := range map[string]string{
		`$a*b*c$ and *d*`:        `$a*b*c$ and <em>d</em>`,
		`$\{x<y\}$`:              `$\{x&lt;y\}$`,
		"$$\na \\\\ *b*\n$$ *c*": "$$\na \\\\ *b*\n$$ <em>c</em>",
		`$5 is *less* than $6`:   `$5 is <em>less</em> than $6`,
		"`$a` and `b$`":          "<code>$a</code> and <code>b$</code>",
	} {
		if got := strings.TrimSpace(string(markdown(source, &cell{}, ""))); got != "<p>"+want+"</p>" {
			t.Errorf("%q became %q, want %q", source, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(asJupyterWrites)
	f.Add(`{"nbformat":4,"cells":[{"cell_type":"code","source":"","execution_count":[],"outputs":[1,{"output_type":"error"},{"data":{"image/svg+xml":["<svg/>"]}}]}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		nb, err := Parse(text)
		if err != nil {
			return
		}
		once := written(t, nb)
		if twice := written(t, parse(t, once)); twice != once {
			t.Errorf("wrote\n%s\nand then\n%s", once, twice)
		}
		if err := nb.WriteHTML(new(strings.Builder), filepath.Join(t.TempDir(), "nb.ipynb")); err != nil {
			t.Error(err)
		}
	})
}
