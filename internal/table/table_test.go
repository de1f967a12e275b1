package table

import (
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

func TestText(t *testing.T) {
	sizes := Table{Title: "Sizes", Columns: []string{"name", ">n", "why"}, Note: "And more."}
	sizes.Add("卷积层", "1,000", "")
	sizes.Add("a\tb", "7", "odd")
	var plain Table
	plain.Add("key", "value")
	want := `Sizes
  name        n  why
  卷积层  1,000
  a\tb        7  odd
  And more.

key  value`
	if got := Text(sizes, plain); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestHTMLKeepsTextAsText(t *testing.T) {
	const odd = `<script>alert("&")</script>`
	page := Bundle(Table{Title: odd, Columns: []string{odd}, Rows: [][]string{{odd}}, Note: odd})["text/html"]
	var texts []string
	for decoder := xml.NewDecoder(strings.NewReader(string(page))); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		if text, ok := token.(xml.CharData); ok && string(text) != "\n" {
			texts = append(texts, string(text))
		}
	}
	if !slices.Equal(texts, []string{odd, odd, odd, odd}) {
		t.Errorf("the page reads %q", texts)
	}
}
