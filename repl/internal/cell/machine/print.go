package machine

import (
	"fmt"
	"os"
	"reflect"

	"npulab/repl/capture"
	"npulab/repl/internal/cell/rtype"
)

// Print makes the built-in println, or else print, for erased types.
func Print(in []reflect.Type, line bool) reflect.Value {
	return operation(in, nil, func(args values) values {
		var text []byte
		for i, v := range args {
			if line && i > 0 {
				text = append(text, ' ')
			}
			switch {
			case v.Type() == rtype.InterfaceType:
				text = fmt.Appendf(text, "(%#x,%#x)", v.Field(0).Pointer(), v.Field(1).Pointer())
			case v.Type() == rtype.WordType:
				text = fmt.Appendf(text, "%#x", v.Pointer())
			case v.Kind() == reflect.Slice:
				text = fmt.Appendf(text, "[%d/%d]%#x", v.Len(), v.Cap(), v.Pointer())
			default:
				text = fmt.Append(text, v)
			}
		}
		if line {
			text = append(text, '\n')
		}
		_, _ = capture.InOrder(os.Stderr).Write(text)
		return nil
	})
}
