package shell

import (
	"os"
	"slices"
	"strings"
	"testing"

	"npulab/repl/internal/cell/library"
	"npulab/repl/output"
)

const definitions = `import "strings"

// base is embedded.
type base struct{ depth int }

// A shape has a size.
type shape struct {
	base
	// größe is in cells.
	größe int
}

// Area is its size squared.
func (s *shape) Area() int { return s.größe * s.größe }

shapes := []shape{{}}
ref := 1`

func newShell(t testing.TB) *Shell {
	s, err := New(nil)
	if err != nil {
		t.Fatal(err)
	}
	if failure := s.Execute(t.Context(), Cell{Code: definitions, Emit: func(output.Event) {}}); failure != nil {
		t.Fatal(failure)
	}
	return s
}

// atCursor takes out the ‸ that marks the cursor, which is otherwise at the end.
func atCursor(marked string) (code string, cursor int) {
	before, after, _ := strings.Cut(marked, "‸")
	return before + after, len(before)
}

func TestComplete(t *testing.T) {
	s := newShell(t)
	t.Chdir("../../cmd")
	for marked, want := range map[string]string{
		"sha":                           "shape shapes",
		"shapes[0].":                    "Area base depth größe",
		"shapes[0].grö‸ + 1":            "größe",
		"shape{g":                       "go goto größe",
		"fallt":                         "fallthrough",
		"appe":                          "append",
		"clearO":                        "clearOutput",
		"strings.NewReplacer().R":       "Replace",
		"ref.Randn":                     "Randn",
		"npu.NewGraph(\"\").nod":        "",
		"local := &shape{}\nif local.A": "Area",
		"for i, each := range shapes {\n\tfmt.Println(i, each.d": "depth",
		"for range max(1, len(sha":                               "shape shapes",
		"switch {\ncase shapes[0].d":                             "depth",
		"func f(argument shape) int { return argu":               "argument",
		"func (s shape) New() {}\nshapes[0].A":                   "Area",
		"{ hidden := 1 }\nhid":                                   "",
		"lat‸\nlater := 1":                                       "",
		"lat‸\nfunc later() {}":                                  "later",
		"import \"time\"\ntime.Now().YearD":                      "YearDay",
		"import t2 \"time\"\nt2":                                 "t2",
		"1 2 3\nshapes[len(shapes)-1].d":                         "depth",
		"import (\n\"os\"\n\"container/l":                        "container/list",
		"open(\"npur":                                            "npurepl/",
		"// sha":                                                 "",
		"1.":                                                     "",
		"undefined.":                                             "",
		"!ls npurepl/main.g":                                     "npurepl/main.go",
		"%who\n%tim":                                             "%time %timeit",
		"%%w":                                                    "%%writefile",
		"%timeit -n 3 shapes[0].A":                               "Area",
		"%%time\nv := shapes[0]\nv.A":                            "Area",
		"%help strings.ToUpperS":                                 "ToUpperSpecial",
	} {
		code, cursor := atCursor(marked)
		from, candidates := s.Complete(code, cursor)
		var got []string
		for _, c := range candidates {
			if got = append(got, c.Text); !strings.HasPrefix(c.Text, code[from:cursor]) {
				t.Errorf("%q: %q would replace %q", marked, c.Text, code[from:cursor])
			}
		}
		if !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%q: got %q, want %q", marked, got, want)
		}
	}
	if _, left := s.Complete("shapes[0].N", 11); left != nil {
		t.Error("completing changed the session")
	}
}

func TestInspect(t *testing.T) {
	s := newShell(t)
	for marked, want := range map[string]string{
		"strings.Tri‸mSpace(x)":              "func strings.TrimSpace(s string) string\n\nTrimSpace returns",
		"strings.Repeat(\"a\", len(x) + ":    "Repeat returns",
		"new(strings.Builder).Grow":          "Grow grows",
		"import \"net/url\"\nurl.URL{}.Host": "field Host string\n\n",
		"import \"io\"\nio.Reader":           "func (io.Reader).Read(p []byte)",
		"math.Pi":                            "const math.Pi untyped float = 3.14159",
		"npu":                                "package npu // import \"npulab/npu\"\n\nPackage npu ",
		"npu.NewGraph":                       "\n\nNewGraph ",
		"append":                             "The append built-in function",
		"must":                               "must returns v",
		"shape":                              "type shape struct\n\nA shape has a size.\n\n    field base base\n",
		"shapes[0].Area":                     "Area is its size squared.",
		"shapes[0].größe":                    "field größe int\n\ngröße is in cells.\n",
		"v := &shapes[0]\nv":                 "var v *shape\n\nA shape has a size.",
		"%ti‸meit f()":                       "%timeit [-n LOOPS]",
		"missing":                            "",
		"":                                   "",
	} {
		code, cursor := atCursor(marked)
		if got := s.Inspect(code, cursor, false); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%q: got\n%s\nwant %q in it", marked, got, want)
		}
	}
}

func TestEveryPackageHasItsComments(t *testing.T) {
	for _, path := range library.Paths() {
		if len(library.Comments(path)) == 0 {
			t.Errorf("%s has none: run go generate ./...", path)
		}
	}
}

func TestCompleteness(t *testing.T) {
	for code, want := range map[string]string{
		"":                       Complete,
		"x := 1 // so":           Complete,
		"%time f(":               Complete,
		"%%time\nf()\n":          Complete,
		"%%writefile f\n{\n":     Complete,
		"%%time\nf()":            Incomplete,
		"%%time\nif x {\n\n":     Incomplete,
		"!ls\nfor {\n":           Incomplete,
		"a.\n":                   Incomplete,
		"f(]":                    Invalid,
		"if x {\ns := \"open\n":  Invalid,
		"x := 1\n!ls\nfunc() {}": Complete,
	} {
		if got, _ := Completeness(code); got != want {
			t.Errorf("%q is %s, want %s", code, got, want)
		}
	}
}

func TestLoadReplacesACellThatHoldsNothingElse(t *testing.T) {
	s := newShell(t)
	t.Chdir(t.TempDir())
	if err := os.WriteFile("a.go", []byte("a := 1"), 0o666); err != nil {
		t.Fatal(err)
	}
	for code, want := range map[string]bool{"\r\n%load a.go\r\n\r\n": true, "%load a.go\na++": false} {
		replaced := false
		failure := s.Execute(t.Context(), Cell{Code: code, Emit: func(output.Event) {}, Replace: func(string) { replaced = true }})
		if failure != nil || replaced != want {
			t.Errorf("%q: replaced is %v, with error %v", code, replaced, failure)
		}
	}
}

func FuzzAssist(f *testing.F) {
	f.Add("for _, s := range shapes { s.base.d", uint8(255))
	f.Add("%timeit strings.Repeat(\"é\", 2)\nfunc (shape) f(", uint8(20))
	f.Add("package main\nfunc main() { shape{größe: ref.", uint8(255))
	s := newShell(f)
	f.Fuzz(func(t *testing.T, code string, at uint8) {
		runes := []rune(code)
		code, cursor := string(runes), len(string(runes[:min(int(at), len(runes))]))
		from, candidates := s.Complete(code, cursor)
		for _, c := range candidates {
			if !strings.HasPrefix(c.Text, code[from:cursor]) {
				t.Errorf("%q would replace %q", c.Text, code[from:cursor])
			}
		}
		s.Inspect(code, cursor, true)
		Completeness(code)
	})
}
