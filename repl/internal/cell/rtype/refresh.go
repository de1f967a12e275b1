package rtype

import (
	"reflect"
	"sync"
)

// Refresh gives their latest types to the values in interfaces that can be
// reached from the variables, so that compiled code sees new methods on them.
// It looks inside cells' own data and the standard containers. Maps are left
// alone unless withMaps is set, since they must not be in use.
func Refresh(variables []reflect.Value, withMaps bool) {
	r := refresher{withMaps: withMaps, seen: map[visit]bool{}}
	for _, v := range variables {
		r.walk(v)
	}
}

type refresher struct {
	withMaps bool
	seen     map[visit]bool
}

type visit struct {
	at     Word
	length int
	typ    reflect.Type
}

func (r refresher) firstVisit(v reflect.Value, length int) bool {
	key := visit{v.UnsafePointer(), length, v.Type()}
	first := !v.IsNil() && !r.seen[key]
	r.seen[key] = true
	return first
}

// transparent are the packages whose types hold cells' values, and that may be
// walked without a lock.
var transparent = map[string]bool{
	"": true, "main": true, "container/list": true, "container/ring": true,
	"context": true, "errors": true, "fmt": true, "io/fs": true,
}

var syncMapType = reflect.TypeFor[sync.Map]()

// isOpaque reports whether a value of type t has nothing to refresh.
func isOpaque(t reflect.Type) bool {
	return basic[t.Kind()] != nil || t.Kind() != reflect.Interface && !transparent[t.PkgPath()] && t != syncMapType
}

// walk refreshes the addressable v.
func (r refresher) walk(v reflect.Value) {
	t := v.Type()
	if isOpaque(t) {
		return
	}
	v = reflect.NewAt(t, Word(v.UnsafeAddr())).Elem() // private fields too can be set
	if t == syncMapType {
		if r.withMaps && r.firstVisit(v.Addr(), -1) {
			r.walkSyncMap(v.Addr().Interface().(*sync.Map))
		}
		return
	}
	if t.PkgPath() == "context" && t.Kind() == reflect.Struct {
		if parent := v.FieldByName("Context"); parent.IsValid() && t.Name() != "valueCtx" {
			r.walk(parent) // a timer may be changing the other fields
			return
		}
	}
	switch t.Kind() {
	case reflect.Interface:
		if !v.IsNil() && Latest(v.Elem().Type()).Implements(t) {
			v.Set(r.refreshed(v.Elem()))
		}
	case reflect.Pointer:
		if r.firstVisit(v, 0) {
			r.walk(v.Elem())
		}
	case reflect.Struct:
		for _, field := range v.Fields() {
			r.walk(field)
		}
	case reflect.Slice, reflect.Array:
		if !isOpaque(t.Elem()) && (t.Kind() == reflect.Array || r.firstVisit(v, v.Len())) {
			for i := range v.Len() {
				r.walk(v.Index(i))
			}
		}
	case reflect.Map:
		if r.withMaps && (!isOpaque(t.Key()) || !isOpaque(t.Elem())) && r.firstVisit(v, 0) {
			r.walkMap(v)
		}
	}
}

func (r refresher) refreshed(v reflect.Value) reflect.Value {
	fresh := reflect.NewAt(Latest(v.Type()), AddressOfCopy(v)).Elem()
	r.walk(fresh)
	return fresh
}

func (r refresher) walkSyncMap(m *sync.Map) {
	var entries [][2]any
	for key, value := range m.Range {
		entries = append(entries, [2]any{key, value})
	}
	r.walk(reflect.ValueOf(&entries).Elem())
	m.Clear()
	for _, e := range entries {
		m.Store(e[0], e[1])
	}
}

// walkMap enters every key again, as its hash depends on the types in it.
func (r refresher) walkMap(m reflect.Value) {
	var entries [][2]reflect.Value
	for key, value := range m.Seq2() {
		entries = append(entries, [2]reflect.Value{As(r.refreshed(key), key.Type()), As(r.refreshed(value), value.Type())})
	}
	m.Clear()
	for _, e := range entries {
		m.SetMapIndex(e[0], e[1])
	}
}
