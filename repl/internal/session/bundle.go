package session

import (
	"fmt"
	"maps"
	"reflect"
	"strings"

	"npulab/repl/internal/cell/machine"
	"npulab/repl/output"
)

type richValue interface {
	MIMEBundle() (map[string][]byte, error)
}

// BundleOf returns the forms of a value, or the text of a call's several results.
func BundleOf(values ...any) (output.Bundle, error) {
	bundle := output.Bundle{}
	if len(values) == 1 {
		if rich, ok := asRich(values[0]); ok {
			forms, err := rich.MIMEBundle()
			if err != nil {
				return nil, err
			}
			maps.Copy(bundle, forms)
		}
	}
	if bundle["text/plain"] == nil {
		texts := make([]string, len(values))
		for i, v := range values {
			texts[i] = plainText(v)
		}
		bundle["text/plain"] = []byte(strings.Join(texts, " "))
	}
	return bundle, nil
}

// A longer slice is shown by its ends.
const (
	maxElements = 1000
	endElements = 10
)

func plainText(value any) string {
	switch value.(type) {
	case fmt.Stringer, fmt.Formatter, error:
		return fmt.Sprint(value)
	}
	var printing machine.Printing
	defer printing.Done()
	if !printing.Add(value) {
		return fmt.Sprintf("%T (not shown: it contains itself)", value)
	}
	v := reflect.ValueOf(value)
	if v.Kind() != reflect.Slice || v.Len() <= maxElements {
		return fmt.Sprintf("%+v", value)
	}
	head, tail := fmt.Sprintf("%+v", v.Slice(0, endElements)), fmt.Sprintf("%+v", v.Slice(v.Len()-endElements, v.Len()))
	return fmt.Sprintf("%s ... %s (%d elements)", strings.TrimSuffix(head, "]"), strings.TrimPrefix(tail, "["), v.Len())
}
