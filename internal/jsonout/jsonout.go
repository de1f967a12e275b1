// Package jsonout lays JSON out for people and for diff: a record to a line.
package jsonout

import (
	"bytes"
	"encoding/json"
	"strings"
)

// maxLine is the length up to which an object or a list stays on one line.
const maxLine = 400

// Marshal is [json.Marshal] with line breaks, and a final one. Indenting every
// level instead would spread a timeline over several times as many lines.
func Marshal(v any) ([]byte, error) {
	compact, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	return append(layOut(nil, compact, 0), '\n'), nil
}

func layOut(out, value []byte, depth int) []byte {
	isObject := value[0] == '{'
	if !isObject && value[0] != '[' || len(value) <= 2 || depth > 0 && len(value) <= maxLine {
		return append(out, value...)
	}
	out = append(out, value[0])
	// The decoder cannot fail on what Marshal wrote.
	decoder := json.NewDecoder(bytes.NewReader(value))
	_, _ = decoder.Token()
	for separator := "\n"; decoder.More(); separator = ",\n" {
		out = append(out, separator+strings.Repeat("  ", depth+1)...)
		if isObject {
			key, _ := decoder.Token()
			quoted, _ := json.Marshal(key)
			out = append(append(out, quoted...), ": "...)
		}
		var member json.RawMessage
		_ = decoder.Decode(&member)
		out = layOut(out, member, depth+1)
	}
	return append(append(out, "\n"+strings.Repeat("  ", depth)...), value[len(value)-1])
}
