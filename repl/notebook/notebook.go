// Package notebook reads, runs and writes Jupyter notebooks (nbformat 4), and
// renders them as HTML. Fields that it does not know pass through unchanged.
package notebook

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"npulab/internal/fileio"
	"npulab/internal/spell"
)

// object is a JSON object. Its numbers are json.Number, so they keep their digits.
type object = map[string]any

const firstMinorWithIDs = 5

var (
	cellTypes = []string{"code", "markdown", "raw"}
	validID   = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)
)

// Notebook is a notebook document.
type Notebook struct {
	fields object // all but the cells
	minor  int64
	cells  []*cell
}

type cell struct {
	fields object
	kind   string
	source string
}

// Read reads a notebook file.
func Read(path string) (*Notebook, error) {
	text, err := fileio.ReadText(path)
	if err != nil {
		return nil, err
	}
	nb, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return nb, nil
}

// Parse reads a notebook's JSON. It supplies the required fields that a
// hand-written notebook tends to lack.
func Parse(text string) (*Notebook, error) {
	fields, err := parseObject(text)
	if err != nil {
		return nil, err
	}
	switch version := fmt.Sprint(fields["nbformat"]); {
	case version == "4" || version == "4.0":
		fields["nbformat"] = 4
	case fields["nbformat"] == nil:
		return nil, errors.New(`not a notebook: it has no "nbformat" field`)
	default:
		return nil, fmt.Errorf("nbformat is %.20s, and only 4 is read; convert it with: jupyter nbconvert --to notebook", version)
	}
	nb := &Notebook{fields: fields}
	if minor, ok := fields["nbformat_minor"].(json.Number); ok {
		nb.minor, _ = minor.Int64()
	}
	if err := requireMetadata(fields); err != nil {
		return nil, err
	}
	cells, ok := fields["cells"].([]any)
	if !ok {
		return nil, errors.New(`"cells" is missing or not a list`)
	}
	for i, value := range cells {
		c, err := parseCell(value)
		if err != nil {
			return nil, fmt.Errorf("cell %d: %w", i+1, err)
		}
		if _, ok := c.fields["id"]; ok {
			nb.minor = max(nb.minor, firstMinorWithIDs)
		}
		nb.cells = append(nb.cells, c)
	}
	return nb, nil
}

func parseObject(text string) (object, error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	lineAt := func(offset int64) int { return 1 + strings.Count(text[:max(0, min(offset-1, int64(len(text))))], "\n") }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		switch {
		case fileio.IsLFSPointer([]byte(text)):
			return nil, errors.New("this is a Git LFS pointer; fetch the notebook with: git lfs pull")
		case strings.Contains(text, "\n<<<<<<< "):
			return nil, fmt.Errorf("line %d: not a notebook: resolve its merge conflict first", lineAt(syntax.Offset))
		}
		return nil, fmt.Errorf("line %d: not a notebook: %w", lineAt(syntax.Offset), err)
	}
	if err != nil {
		return nil, errors.New("not a notebook: the file is empty or cut short")
	}
	if end := decoder.InputOffset(); strings.TrimSpace(text[end:]) != "" {
		return nil, fmt.Errorf("line %d: not a notebook: text follows the end of the JSON", lineAt(end))
	}
	fields, ok := value.(object)
	if !ok {
		return nil, errors.New("not a notebook: the JSON is not an object")
	}
	return fields, nil
}

func parseCell(value any) (*cell, error) {
	fields, ok := value.(object)
	if !ok {
		return nil, errors.New("not a JSON object")
	}
	c := &cell{fields: fields}
	if c.kind, _ = fields["cell_type"].(string); !slices.Contains(cellTypes, c.kind) {
		return nil, fmt.Errorf("unknown cell_type %.40q%s", c.kind, spell.HintOrList(c.kind, cellTypes))
	}
	if c.source, ok = joinLines(fields["source"]); !ok {
		return nil, errors.New(`"source" is missing, or neither a string nor a list of strings`)
	}
	if _, ok := fields["outputs"].([]any); !ok && c.kind == "code" {
		fields["outputs"] = []any{}
	}
	if _, ok := fields["execution_count"]; !ok && c.kind == "code" {
		fields["execution_count"] = nil
	}
	return c, requireMetadata(fields)
}

func requireMetadata(fields object) error {
	if fields["metadata"] == nil {
		fields["metadata"] = object{}
	}
	if _, ok := fields["metadata"].(object); !ok {
		return errors.New(`"metadata" is not a JSON object`)
	}
	return nil
}

// joinLines reads nbformat's multi-line string: one string, or a list of them.
func joinLines(value any) (string, bool) {
	lines, ok := value.([]any)
	if !ok {
		lines = []any{value}
	}
	var text strings.Builder
	for _, line := range lines {
		s, ok := line.(string)
		if !ok {
			return "", false
		}
		text.WriteString(s)
	}
	return text.String(), true
}

func splitLines(text string) []any {
	lines := []any{}
	for line := range strings.Lines(text) {
		lines = append(lines, line)
	}
	return lines
}

// lookup follows keys through nested objects, and gives nil where one is missing.
func lookup(value any, keys ...string) any {
	for _, key := range keys {
		fields, _ := value.(object)
		value = fields[key]
	}
	return value
}

func (c *cell) hasTag(tag string) bool {
	tags, _ := lookup(c.fields, "metadata", "tags").([]any)
	return slices.Contains(tags, any(tag))
}

// Write writes the notebook in Jupyter's layout, so that diffs stay small.
func (nb *Notebook) Write(w io.Writer) error {
	if nb.minor >= firstMinorWithIDs {
		nb.assignIDs()
	}
	cells := []any{}
	for _, c := range nb.cells {
		cells = append(cells, c.fields)
	}
	nb.fields["cells"], nb.fields["nbformat_minor"] = cells, max(0, nb.minor)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	return encoder.Encode(nb.fields)
}

// assignIDs names the cells whose id is missing, invalid or taken, the same way on each run.
func (nb *Notebook) assignIDs() {
	owners := map[string]*cell{}
	for _, c := range nb.cells {
		if id, _ := c.fields["id"].(string); validID.MatchString(id) && owners[id] == nil {
			owners[id] = c
		}
	}
	for i, c := range nb.cells {
		id, _ := c.fields["id"].(string)
		for owners[id] != c {
			sum := sha256.Sum256(fmt.Append(nil, id, i, c.source))
			if id = hex.EncodeToString(sum[:4]); owners[id] == nil {
				owners[id] = c
			}
		}
		c.fields["id"] = id
	}
}
