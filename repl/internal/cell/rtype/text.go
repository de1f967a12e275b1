package rtype

import (
	"fmt"
	"go/types"
	"strconv"
	"strings"
)

// typeText spells t as the compiler does for %T. Packages go by their name if
// short is set, and by their path otherwise, as they do in type arguments.
func typeText(t types.Type, short bool) string {
	text := func(t types.Type) string { return typeText(t, short) }
	switch t := types.Unalias(t).(type) {
	case *types.Basic:
		return basicType(t).String()
	case *types.Pointer:
		return "*" + text(t.Elem())
	case *types.Slice:
		return "[]" + text(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), text(t.Elem()))
	case *types.Map:
		return "map[" + text(t.Key()) + "]" + text(t.Elem())
	case *types.Chan:
		return [...]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[t.Dir()] + text(t.Elem())
	case *types.Signature:
		return "func" + signatureText(t, short)
	case *types.Struct:
		var fields []string
		for i := range t.NumFields() {
			field := text(t.Field(i).Type())
			if !t.Field(i).Embedded() {
				field = t.Field(i).Name() + " " + field
			}
			if t.Tag(i) != "" {
				field += " " + strconv.Quote(t.Tag(i))
			}
			fields = append(fields, field)
		}
		return braced("struct", fields)
	case *types.Interface:
		var methods []string
		for m := range t.Methods() {
			methods = append(methods, types.Id(m.Pkg(), m.Name())+signatureText(m.Signature(), short))
		}
		return braced("interface", methods)
	case *types.Named:
		return namedText(t, short)
	}
	return t.String()
}

func namedText(t *types.Named, short bool) string {
	switch pkg := t.Obj().Pkg(); {
	case pkg == nil:
		return Name(t)
	case short:
		return pkg.Name() + "." + Name(t)
	default:
		return pkg.Path() + "." + Name(t)
	}
}

// Name returns what [reflect.Type.Name] is for t.
func Name(t *types.Named) string {
	text := t.Obj().Name()
	var args []string
	for arg := range t.TypeArgs().Types() {
		args = append(args, typeText(arg, false))
	}
	if args != nil {
		text += "[" + strings.Join(args, ",") + "]"
	}
	return text
}

func signatureText(t *types.Signature, short bool) string {
	list := func(tuple *types.Tuple) (texts []string) {
		for v := range tuple.Variables() {
			texts = append(texts, typeText(v.Type(), short))
		}
		return texts
	}
	params, results := list(t.Params()), list(t.Results())
	if t.Variadic() {
		params[len(params)-1] = "..." + strings.TrimPrefix(params[len(params)-1], "[]")
	}
	text := "(" + strings.Join(params, ", ") + ")"
	switch len(results) {
	case 0:
		return text
	case 1:
		return text + " " + results[0]
	}
	return text + " (" + strings.Join(results, ", ") + ")"
}

func braced(keyword string, items []string) string {
	if len(items) == 0 {
		return keyword + " {}"
	}
	return keyword + " { " + strings.Join(items, "; ") + " }"
}
