package strictyaml

import (
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

type node struct {
	Name     string           `yaml:"name"`
	Size     int              `yaml:"size"`
	Sizes    List[int]        `yaml:"sizes"`
	Children map[string]*node `yaml:"children"`
}

func (node) ShortKey() string { return "name" }

func decode(text string) (n node, err error) {
	_, err = Format{Holds: "tree", Version: 1}.Decode("t.yaml", []byte(text), &n)
	return n, err
}

func TestAliasesAndMergesMeanWhatTheLibrarySays(t *testing.T) {
	const text = `
children:
  a: &a {name: a, size: &n 1, sizes: [1, 2], children: {x: {size: 5}}}
  b: &b {name: b, size: 2, sizes: [*n]}
  c: {size: 3, <<: *a, children: {y: }}
  d: {<<: [*b, *a]}
  e: *b
`
	var want node
	if err := yaml.Unmarshal([]byte(text), &want); err != nil {
		t.Fatal(err)
	}
	if got, err := decode(text); err != nil || !reflect.DeepEqual(got, want) {
		printed, _ := yaml.Marshal(got)
		t.Errorf("got %v\n%s", err, printed)
	}
}

func TestShortForms(t *testing.T) {
	got, err := decode("{size: &n 3, sizes: *n, children: {a: leaf}}")
	if want := (node{Size: 3, Sizes: List[int]{3}, Children: map[string]*node{"a": {Name: "leaf"}}}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestFaults(t *testing.T) {
	for text, want := range map[string]string{
		"&a {<<: *a}":                         "t.yaml: its aliases expand",
		"<<: &a [*a]":                         "t.yaml: its aliases expand",
		"name: a\nsize: [1]":                  "t.yaml:2: size: expected a whole number, not several values",
		"sizes:\n- 1\n- x":                    `t.yaml:3: sizes.1: expected a whole number, not "x"`,
		"children: {[a]: b}":                  "a key must be a name",
		"children:\n\ta: b":                   "t.yaml:2: the line is indented with a tab",
		"name: a\n\tsize: 1":                  "t.yaml:2: the line is indented with a tab",
		"```yaml\nname: a\n```":               "t.yaml:1: the line is a Markdown fence",
		"name: a\nsize:\u00a01\nsizes: 1":     "t.yaml:2: the line has a no-break space",
		"name: a\nchildren: {a: b\nsize: 1\n": "t.yaml:2: this is not valid YAML",
		"name: a\nchildren:\n  a:\n    size: 1\n    name: b\n   sizes: 1\nsize: 1": "t.yaml:6: this is not valid YAML",
		"name: a\nsize: *n\nsizes: 1": "t.yaml:2: this is not valid YAML: unknown anchor",
		"name: a\nname: \xe9x":        "line 2 is not UTF-8",
	} {
		if _, err := decode(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error = %v, want %q", text, err, want)
		}
	}
}
