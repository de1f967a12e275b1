// Package strictyaml reads the YAML files that people write by hand. It refuses
// unknown and repeated keys and inexact numbers, and every fault has a line.
package strictyaml

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"npulab/internal/abort"
	"npulab/internal/fileio"
	"npulab/internal/version"
)

// MaxBytes is the size of the largest file.
const MaxBytes = 1 << 20

// Format describes a kind of file.
type Format struct {
	Holds   string // what one file holds, such as "device"
	Version int    // the newest format_version that is understood
	IfEmpty string // where to find an example
	// Advise, if set, may say what to write in place of a value of the wrong type.
	Advise func(path, value string) string
}

// Error is a fault in a file.
type Error struct {
	File string
	Line int // or 0
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// fieldError is a fault at a dotted path such as "units.array.matrix.rows".
type fieldError struct{ path, message string }

func (e *fieldError) Error() string {
	if e.path == "" {
		return e.message
	}
	return e.path + ": " + e.message
}

// At returns a fault of the field at a dotted path, for [Document.Locate].
func At(path, format string, args ...any) error {
	return &fieldError{path, fmt.Sprintf(format, args...)}
}

// Join adds a key, or an index in a list, to a dotted path.
func Join(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

// Document knows where each field of a file is.
type Document struct {
	file  string
	lines map[string]int
	keys  map[string][]string
}

// Keys returns the keys that the file gives in the mapping at path.
func (d *Document) Keys(path string) []string { return d.keys[path] }

// Locate makes err name the file, and the line too if it comes from [At]. For a
// field that is absent, that is the line of the nearest thing that would hold it.
func (d *Document) Locate(err error) error {
	if err == nil {
		return nil
	}
	located := &Error{File: d.file, Err: err}
	if f, ok := errors.AsType[*fieldError](err); ok {
		path := f.path
		for d.lines[path] == 0 && path != "" {
			path = path[:max(strings.LastIndexByte(path, '.'), 0)]
		}
		located.Line = d.lines[path]
	}
	return located
}

// Decode fills the struct that into points to, by its yaml tags.
func (f Format) Decode(file string, text []byte, into any) (d *Document, err error) {
	root, line, err := f.parse(text)
	if err != nil {
		return nil, &Error{file, line, err}
	}
	d = &Document{file, map[string]int{"": root.Line}, map[string][]string{}}
	defer func() { err = d.Locate(err) }()
	defer abort.Catch(&err)
	abort.Check(f.checkVersion(root))
	r := reader{Document: d, advise: f.Advise}
	r.read(root, reflect.ValueOf(into).Elem(), "")
	return d, nil
}

func (f Format) parse(data []byte) (root *yaml.Node, line int, err error) {
	if len(data) > MaxBytes {
		return nil, 0, fmt.Errorf("a %s file may be at most 1 MiB", f.Holds)
	}
	text, err := fileio.DecodeText(data)
	if err != nil {
		return nil, 0, err
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, 0, fmt.Errorf("the file is empty; %s", f.IfEmpty)
		case errors.Is(err, io.EOF):
			return root, 0, nil
		case err != nil:
			line, err = explainSyntax(text, err)
			return nil, line, err
		case document.Content[0].Tag == "!!null":
		case root != nil:
			return nil, document.Line, fmt.Errorf("a second YAML document starts here; a file holds one %s", f.Holds)
		default:
			root = document.Content[0]
		}
	}
}

var syntaxMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// slips are what editors and web pages leave in a file that then does not parse.
var slips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("(?m)^```"), "the line is a Markdown fence; remove it, and the one that closes it"},
	{regexp.MustCompile(`(?m)^[ -]*\t[ \t]*[^\s#]`), "the line is indented with a tab, which YAML forbids; indent with spaces"},
	{regexp.MustCompile(`(?m)^([ -]*|[^#\n]*:)\x{a0}`), "the line has a no-break space (U+00A0); replace it by a plain space"},
}

func explainSyntax(text string, err error) (line int, _ error) {
	for _, slip := range slips {
		if at := slip.pattern.FindStringIndex(text); at != nil {
			return 1 + strings.Count(text[:at[0]], "\n"), errors.New(slip.advice)
		}
	}
	parts := syntaxMessage.FindStringSubmatch(err.Error())
	if line, _ = strconv.Atoi(parts[1]); len(text) <= maxSearchedBytes {
		// The library names the start of the enclosing block, counted from 0 or from 1.
		// The fault is on the first line that is needed to give the same error.
		lines := strings.SplitAfter(text, "\n")
		line = sort.Search(len(lines), func(n int) bool { return syntaxError(strings.Join(lines[:n], "")) == err.Error() })
	}
	return line, fmt.Errorf("this is not valid YAML: %s", parts[2])
}

const maxSearchedBytes = 128 << 10

func syntaxError(text string) string {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		if err := decoder.Decode(&yaml.Node{}); err != nil {
			return err.Error()
		}
	}
}

// checkVersion comes first: a newer file's unknown keys are not its author's fault.
func (f Format) checkVersion(root *yaml.Node) error {
	for i := 0; root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		if strings.EqualFold(root.Content[i].Value, "format_version") {
			found, _ := strconv.Atoi(root.Content[i+1].Value)
			return version.CheckFormat("the file", found, f.Version)
		}
	}
	return nil
}
