package npu

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"maps"
	"math"
	"reflect"
	"slices"

	"npulab/internal/lists"
	"npulab/internal/spell"
)

// Attrs are an operator's settings. A value is an int, a []int, a float64, a [DType] or a [Product].
// Each operator declares its own; see [Op.Attributes]. The getters give the zero value for a key that is absent.
type Attrs map[string]any

// Int returns an int attribute.
func (a Attrs) Int(key string) int { v, _ := a[key].(int); return v }

// Ints returns a []int attribute.
func (a Attrs) Ints(key string) []int { v, _ := a[key].([]int); return v }

// Float returns a float64 attribute.
func (a Attrs) Float(key string) float64 { v, _ := a[key].(float64); return v }

// DType returns a [DType] attribute.
func (a Attrs) DType(key string) DType { v, _ := a[key].(DType); return v }

func (a Attrs) clone() Attrs {
	if a == nil {
		return nil
	}
	out := maps.Clone(a)
	for key, v := range out {
		if ints, ok := v.([]int); ok {
			out[key] = slices.Clone(ints)
		}
	}
	return out
}

// sortedKeys appends the keys to an empty list, which may be on the caller's stack.
func (a Attrs) sortedKeys(keys []string) []string {
	for key := range a {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return keys
}

var keySeed = maphash.MakeSeed()

func (a Attrs) appendKey(key []byte) []byte {
	for _, name := range a.sortedKeys(make([]string, 0, 8)) {
		key = append(append(key, name...), '=')
		switch value := a[name].(type) {
		case int:
			key = lists.AppendKey(key, value)
		case []int:
			key = lists.AppendKey(key, value...)
		case DType:
			key = append(key, byte(value))
		case float64:
			key = binary.AppendUvarint(key, math.Float64bits(value))
		default:
			key = binary.AppendUvarint(key, maphash.Comparable(keySeed, value))
		}
	}
	return append(key, 0)
}

// An operator declares an attribute by the zero value of its type.
var (
	anInt     = 0
	aList     = []int(nil)
	aFloat    = 0.0
	aType     = DType(0)
	aProduct  = Product{}
	typeNames = map[reflect.Type]string{
		reflect.TypeOf(anInt): "an int", reflect.TypeOf(aList): "a []int", reflect.TypeOf(aFloat): "a float64", reflect.TypeOf(aType): "a type such as npu.F32",
		reflect.TypeOf(aProduct): "an npu.Product",
	}
)

// Attributes returns those that the operator takes, each as the zero value of its type.
func (op *Op) Attributes() Attrs {
	all := Attrs{}
	maps.Copy(all, op.needs)
	maps.Copy(all, op.allows)
	return all
}

func (op *Op) declared(key string) any { return cmp.Or(op.needs[key], op.allows[key]) }

// conformed returns a value as the type of zero, or nil. It converts only what has one meaning.
func conformed(value, zero any) any {
	n, isInt := value.(int)
	list, isList := value.([]int)
	if shape, ok := value.(Shape); ok {
		list, isList = shape, true
	}
	switch zero.(type) {
	case Product:
		if p, ok := value.(Product); ok {
			return p.Of() // The operands have the types, and a pass may change them.
		}
	case []int:
		if isInt {
			return []int{n}
		} else if isList {
			return slices.Clone(list)
		}
	case int:
		if len(list) == 1 {
			return list[0]
		}
	case float64:
		if isInt {
			return float64(n)
		}
	}
	if reflect.TypeOf(value) != reflect.TypeOf(zero) {
		return nil
	}
	return value
}

// checked returns a copy of a node's attributes, each in its declared type.
func (op *Op) checked(given Attrs) (Attrs, error) {
	if len(given) == 0 && len(op.needs) == 0 {
		return nil, nil
	}
	attrs := make(Attrs, len(given))
	for _, key := range given.sortedKeys(make([]string, 0, 8)) {
		zero := op.declared(key)
		if zero == nil {
			return nil, fmt.Errorf("it has no attribute %q%s", key, spell.HintOrList(key, slices.Sorted(maps.Keys(op.Attributes()))))
		}
		if attrs[key] = conformed(given[key], zero); attrs[key] == nil {
			return nil, fmt.Errorf("its attribute %q must be %s, not %T(%v)", key, typeNames[reflect.TypeOf(zero)], given[key], given[key])
		}
	}
	for _, key := range op.needs.sortedKeys(make([]string, 0, 8)) {
		if attrs[key] == nil {
			return nil, fmt.Errorf("it needs the attribute %q, %s", key, typeNames[reflect.TypeOf(op.needs[key])])
		}
	}
	return attrs, nil
}

// Stored returns the attributes of a node in an artifact or a profile as they were in effect
// when it was written. Format 1 may hold keys that had no effect, and lack others that counted as zero.
func (op *Op) Stored(stored Attrs) Attrs {
	attrs := Attrs{}
	maps.Copy(attrs, op.needs)
	for key, value := range stored {
		zero := op.declared(key)
		if _, isInt := zero.(int); isInt {
			value = conformed(value, zero)
		}
		if reflect.TypeOf(value) == reflect.TypeOf(zero) && zero != nil {
			attrs[key] = value
		} else if zero != nil {
			attrs[key] = zero
		}
	}
	return attrs
}
