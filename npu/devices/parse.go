package devices

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"npulab/internal/spell"
)

const (
	maxFileBytes = 1 << 20
	// maxFileNodes bounds what aliases may expand to.
	maxFileNodes = 100_000
)

// Parse reads and validates a device file. Errors name file and line.
func Parse(file string, text []byte) (*Device, error) {
	root, err := parseDocument(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	d, r := &Device{}, reader{lines: map[string]int{"": root.Line}}
	err = checkVersion(root)
	if err == nil {
		err = r.check(root, reflect.TypeFor[Device](), "")
	}
	if err == nil {
		err = root.Decode(d)
	}
	if err == nil {
		err = d.validate()
	}
	if f, ok := errors.AsType[*fieldError](err); ok {
		return nil, fmt.Errorf("%s:%d: %w", file, r.line(f.path), f)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return d, nil
}

func parseDocument(text []byte) (*yaml.Node, error) {
	if len(text) > maxFileBytes {
		return nil, errors.New("a device file may be at most 1 MiB")
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var root *yaml.Node
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("the file is empty; start from the output of `npusim devices systolic`")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case document.Content[0].Tag == "!!null":
		case root != nil:
			return nil, fmt.Errorf("line %d: a second YAML document starts here; a file holds one device", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// checkVersion comes first: a newer file's unknown keys are not its author's fault.
func checkVersion(root *yaml.Node) error {
	var header struct {
		Version int `yaml:"format_version"`
	}
	if root.Decode(&header) == nil && header.Version > formatVersion {
		return fmt.Errorf("the file has format version %d, and this npulab reads up to %d; upgrade npulab", header.Version, formatVersion)
	}
	return nil
}

// reader checks a document against the Go types before it is decoded, to say
// in the file's own terms what is wrong, and notes the line of each field.
type reader struct {
	lines map[string]int
	nodes int
}

// line returns the line of a field, or of the nearest thing that holds it.
func (r *reader) line(path string) int {
	for r.lines[path] == 0 && path != "" {
		path = path[:max(strings.LastIndexByte(path, '.'), 0)]
	}
	return r.lines[path]
}

func (r *reader) check(n *yaml.Node, t reflect.Type, path string) error {
	if r.nodes++; r.nodes > maxFileNodes || strings.Count(path, ".") > 64 {
		return errors.New("its aliases expand without end, or to more than 100,000 values")
	}
	if n.Kind == yaml.AliasNode {
		return r.check(n.Alias, t, path)
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	text, isText := reflect.New(t).Interface().(encoding.TextUnmarshaler)
	switch {
	case n.Tag == "!!null":
		return nil
	case isText && n.Kind == yaml.ScalarNode:
		if err := text.UnmarshalText([]byte(n.Value)); err != nil {
			return at(path, "%v", err)
		}
	case isText:
		return at(path, "expected a single value")
	case t.Kind() == reflect.Struct || t.Kind() == reflect.Map:
		return r.checkMapping(n, t, path)
	case t.Kind() == reflect.Slice:
		if n.Kind != yaml.SequenceNode {
			return at(path, "expected a list, as in [a, b]")
		}
		for i, item := range n.Content {
			itemPath := join(path, strconv.Itoa(i))
			r.lines[itemPath] = item.Line
			if err := r.check(item, t.Elem(), itemPath); err != nil {
				return err
			}
		}
	default:
		return checkScalar(n, t, path)
	}
	return nil
}

func checkScalar(n *yaml.Node, t reflect.Type, path string) error {
	value := reflect.New(t)
	err := n.Decode(value.Interface())
	var exact float64
	// The library would cut 1.5 to 1, and read 010 as octal.
	inexact := t.Kind() == reflect.Int && n.Decode(&exact) == nil && exact != float64(value.Elem().Int())
	octal := t.Kind() != reflect.String && len(n.Value) > 1 && n.Value[0] == '0' && n.Value[1] >= '0' && n.Value[1] <= '9'
	if err == nil && !inexact && !octal {
		return nil
	}
	want := map[reflect.Kind]string{
		reflect.Int: "a whole number, with no quotes or leading zero", reflect.Float64: "a number, with no quotes or leading zero",
		reflect.Bool: "true or false", reflect.String: "text",
	}[t.Kind()]
	return at(path, "expected %s, not %q", want, n.Value)
}

func (r *reader) checkMapping(n *yaml.Node, t reflect.Type, path string) error {
	if n.Kind != yaml.MappingNode {
		return at(path, "expected keys with values, as in `key: value`")
	}
	seen := map[string]int{}
	for i := 0; i < len(n.Content); i += 2 {
		key, value := n.Content[i], n.Content[i+1]
		if key.Tag == "!!merge" {
			merged := t
			if value.Kind == yaml.SequenceNode {
				merged = reflect.SliceOf(t)
			}
			if err := r.check(value, merged, path); err != nil {
				return err
			}
			continue
		}
		if t.Kind() == reflect.Struct {
			key.Value = strings.ToLower(key.Value)
		}
		keyPath := join(path, key.Value)
		r.lines[keyPath] = key.Line
		if first, twice := seen[key.Value]; twice {
			return at(keyPath, "it is already set on line %d", first)
		}
		seen[key.Value] = key.Line
		valueType, known := fieldType(t, key.Value)
		if valueType == nil {
			return at(keyPath, "unknown key%s", spell.HintOrList(key.Value, known))
		}
		if err := r.check(value, valueType, keyPath); err != nil {
			return err
		}
	}
	return nil
}

// fieldType returns the type of a key's value, or else the keys that exist.
func fieldType(t reflect.Type, key string) (reflect.Type, []string) {
	if t.Kind() == reflect.Map {
		return t.Elem(), nil
	}
	var known []string
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if name == key {
			return field.Type, nil
		}
		known = append(known, name)
	}
	return nil, known
}
