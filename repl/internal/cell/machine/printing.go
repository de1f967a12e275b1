package machine

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
)

// Compiled code that prints a value would end the process if a goroutine wrote to one of its
// maps meanwhile, or if the value contained itself. So the value is walked first.

// A Printing holds the maps of values that compiled code is reading.
type Printing struct {
	json   bool
	writes bool // The code changes the maps too.
	claims []claim
	open   map[reference]bool
}

// A reference identifies a map, a slice or a pointer.
type reference struct {
	address uintptr
	length  int
	typ     reflect.Type
}

// Add claims the maps that fmt will read in a value, and reports false if the value contains itself.
func (p *Printing) Add(value any) bool {
	v, ok := value.(reflect.Value)
	if !ok {
		v = reflect.ValueOf(value)
	}
	if v.IsValid() && isDevice(v.Type()) && !p.json { // Its String method reads all of its maps.
		p.json = true
		defer func() { p.json = false }()
	}
	if v.Kind() == reflect.Pointer && !p.json && !p.printsItself(v) {
		v = v.Elem()
	}
	return p.walk(v)
}

// Done lets go of the maps.
func (p *Printing) Done() {
	for _, c := range p.claims {
		c.release()
	}
}

func (p *Printing) printsItself(v reflect.Value) bool {
	if !v.CanInterface() || v.Type().NumMethod() == 0 {
		return false
	}
	if p.json {
		return v.Type().Implements(reflect.TypeFor[json.Marshaler]()) || v.Type().Implements(reflect.TypeFor[encoding.TextMarshaler]())
	}
	switch v.Interface().(type) {
	case fmt.Stringer, fmt.Formatter, error:
		return true
	}
	return false
}

func (p *Printing) mayNest(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Interface, reflect.Struct, reflect.Map:
		return true
	case reflect.Slice, reflect.Array:
		return t.Elem().Kind() > reflect.Complex128 && t.Elem().Kind() != reflect.String
	}
	return t.Kind() == reflect.Pointer && p.json // fmt gives only the address
}

func (p *Printing) walk(v reflect.Value) bool {
	if !v.IsValid() || !p.mayNest(v.Type()) || p.printsItself(v) || p.json && v.CanAddr() && p.printsItself(v.Addr()) {
		return true
	}
	if stackUsed() > maxStackBytes {
		return false
	}
	if kind := v.Kind(); kind == reflect.Map || kind == reflect.Slice || kind == reflect.Pointer {
		r := reference{address: v.Pointer(), typ: v.Type()}
		if kind == reflect.Slice {
			r.length = v.Len()
		}
		if p.open[r] {
			return false
		}
		if p.open == nil {
			p.open = map[reference]bool{}
		}
		p.open[r] = true
		defer delete(p.open, r)
	}
	switch v.Kind() {
	case reflect.Interface, reflect.Pointer:
		return p.walk(v.Elem())
	case reflect.Struct:
		for field, value := range v.Fields() {
			if skipped := p.json && (!field.IsExported() && !field.Anonymous || field.Tag.Get("json") == "-"); !skipped && !p.walk(value) {
				return false
			}
		}
		return true
	case reflect.Map:
		if c := (claim{v.UnsafePointer(), p.writes}); !c.writes || !slices.Contains(p.claims, c) { // Two parts may share a map.
			p.claims = append(p.claims, c.take())
		}
		if !p.mayNest(v.Type().Elem()) {
			return true
		}
	}
	for _, element := range v.Seq2() {
		if !p.walk(element) {
			return false
		}
	}
	return true
}

// opaqueVerb finds the verbs that do not look into their operand.
var opaqueVerb = regexp.MustCompile(`%[^a-zA-Z%]*[Tp]`)

// printer guards a function such as fmt.Fprintf, whose last parameter holds its operands.
func printer(args values, call func() values) values {
	var p Printing
	defer p.Done()
	operands, size := args[len(args)-1].Interface().([]any), 0
	for _, operand := range operands {
		switch operand := operand.(type) {
		case string:
			size += len(operand)
		case int, float64:
		default:
			if format := args[max(len(args)-2, 0)]; !p.Add(operand) && !opaqueVerb.MatchString(format.String()) {
				crash(fmt.Sprintf("stack overflow: a %T that contains itself cannot be printed", operand))
			}
		}
	}
	Need(2 * size) // for fmt's buffer, and the result
	if args[0].Kind() == reflect.Interface {
		makeRoom(args[0].Interface(), size+1024)
	}
	return call()
}

// marshaler guards json.Marshal and its like, which find cycles themselves.
func marshaler(args values, call func() values) values {
	p := Printing{json: true}
	defer p.Done()
	p.Add(args[slices.IndexFunc(args, func(v reflect.Value) bool { return v.Kind() == reflect.Interface })].Interface())
	return call()
}
