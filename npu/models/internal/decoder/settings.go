package decoder

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
)

// object is a JSON object, decoded.
type object = map[string]any

// settings reads an object's fields. The first fault is kept; an absent or null field is zero.
type settings struct {
	fields object
	err    *error
}

func (s settings) fail(format string, args ...any) {
	if *s.err == nil {
		*s.err = fmt.Errorf(format, args...)
	}
}

func (s settings) has(key string) bool { return s.fields[key] != nil }

// reads reports whether the family has such a field, though it may be null.
func (s settings) reads(key string) bool {
	_, ok := s.fields[key]
	return ok
}

// turnsOff reports whether the family has such a flag, and it is not set.
func (s settings) turnsOff(key string) bool { return s.reads(key) && !s.flag(key) }

// factor reads a multiplier, which is 1 in a family that has none.
func (s settings) factor(key string) float64 {
	if !s.reads(key) {
		return 1
	}
	return s.positive(key)
}

// over returns settings for other fields, which share the fault.
func (s settings) over(fields object) settings { return settings{fields, s.err} }

func as[T any](s settings, key string, value any, want string) T {
	typed, ok := value.(T)
	if !ok && value != nil {
		s.fail("%s must be %s, not %s", key, want, show(value))
	}
	return typed
}

func show(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		return fmt.Sprint(value)
	}
	return fmt.Sprintf("%.60s", text)
}

func (s settings) flag(key string) bool     { return as[bool](s, key, s.fields[key], "true or false") }
func (s settings) text(key string) string   { return as[string](s, key, s.fields[key], "a string") }
func (s settings) list(key string) []any    { return as[[]any](s, key, s.fields[key], "a list") }
func (s settings) object(key string) object { return as[object](s, key, s.fields[key], "an object") }

// number reads a quantity that cannot be negative. If it is absent or 0, it is the fallback.
func (s settings) number(key string, fallback float64) float64 {
	n := as[float64](s, key, s.fields[key], "a number")
	if !(n >= 0 && n <= math.MaxFloat32) {
		s.fail("%s must be a finite number, 0 or more, not %v", key, n)
	} else if n > 0 {
		return n
	}
	return fallback
}

// positive reads a quantity that must be given.
func (s settings) positive(key string) float64 {
	if s.number(key, 0) == 0 {
		s.fail("%s must be a number above 0, not %s", key, show(s.fields[key]))
	}
	return s.number(key, 1)
}

// count reads a whole number from least to most. After a fault it gives least.
func (s settings) count(key string, least, most int) int {
	n := as[float64](s, key, s.fields[key], "a number")
	if n != math.Trunc(n) || n < float64(least) || n > float64(most) {
		s.fail("%s must be a whole number from %d to %d, not %s", key, least, most, show(s.fields[key]))
		return least
	}
	return int(n)
}

// size is count for a tensor's axis. With a fallback above 0, the field may be absent.
func (s settings) size(key string, fallback int) int {
	if !s.has(key) && fallback > 0 {
		return fallback
	}
	return s.count(key, 1, maxSize)
}

// item returns settings in which key is element i of its list of n, or is unchanged if it is no list.
func (s settings) item(key string, i, n int) settings {
	list, isList := s.fields[key].([]any)
	if !isList {
		return s
	}
	if len(list) != n {
		s.fail("%s must list %d values, not %d", key, n, len(list))
		return s.over(nil)
	}
	return s.over(object{key: list[i]})
}

// parseObject decodes a JSON document, and gives the line of a fault.
func parseObject(text []byte) (object, error) {
	var fields object
	err := json.Unmarshal(text, &fields)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d is not JSON: %w", 1+bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), err)
	}
	if err != nil || fields == nil {
		return nil, errors.New("it must hold a JSON object, with no number out of range")
	}
	return fields, nil
}
