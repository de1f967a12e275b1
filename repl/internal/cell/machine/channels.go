package machine

import (
	"reflect"

	"npulab/internal/memory"
	"npulab/repl/internal/cell/rtype"
)

// MakeChan makes make(t, size).
func MakeChan(t reflect.Type) reflect.Value {
	t = reflect.ChanOf(reflect.BothDir, t.Elem())
	return operation(types{intType}, types{t}, func(args values) values {
		if args[0].Int() < 0 {
			panic(runtimeError("makechan: size out of range"))
		}
		Need(memory.Size(int(args[0].Int()), int(t.Elem().Size())))
		return values{reflect.MakeChan(t, int(args[0].Int()))}
	})
}

// Close closes a channel of any type.
func Close(c chan struct{}) { close(c) }

// Cap returns the capacity of a channel of any type.
func Cap(c chan struct{}) int { return cap(c) }

// wait is a select that an interrupt can end.
func wait(cases ...reflect.SelectCase) (int, reflect.Value, bool) {
	stop := reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(current().stop.done)}
	chosen, v, ok := reflect.Select(append(cases, stop))
	if chosen == len(cases) {
		Stop()
	}
	return chosen, v, ok
}

// Send makes c <- value.
func Send(t reflect.Type) reflect.Value {
	return operation(types{t, t.Elem()}, nil, func(args values) values {
		if !args[0].TrySend(args[1]) {
			wait(reflect.SelectCase{Dir: reflect.SelectSend, Chan: args[0], Send: args[1]})
		}
		return nil
	})
}

// Receive makes <-c, in its form with or without ok.
func Receive(t reflect.Type, commaOK bool) reflect.Value {
	out := types{t.Elem(), boolType}
	if !commaOK {
		out = out[:1]
	}
	return operation(types{t}, out, func(args values) values {
		v, ok := args[0].TryRecv()
		if !v.IsValid() {
			_, v, ok = wait(reflect.SelectCase{Dir: reflect.SelectRecv, Chan: args[0]})
		}
		return values{v, reflect.ValueOf(ok)}[:len(out)]
	})
}

// A SelectCase is a send to or a receive from a channel of some type.
type SelectCase struct {
	Chan reflect.Type
	Send bool
}

// Select makes a select statement. It takes each case's channel, followed by
// its value if it sends. It gives the chosen index (-1 for default), whether a
// value was received, and a value for each case that receives.
func Select(cases []SelectCase, blocking bool) reflect.Value {
	in, out := types{}, types{intType, boolType}
	resultOf := map[int]int{}
	for i, c := range cases {
		in = append(in, c.Chan)
		if c.Send {
			in = append(in, c.Chan.Elem())
		} else {
			resultOf[i] = len(out)
			out = append(out, rtype.Erase(c.Chan.Elem()))
		}
	}
	return operation(in, out, func(args values) values {
		list := make([]reflect.SelectCase, len(cases), len(cases)+1)
		for i, c := range cases {
			list[i], args = reflect.SelectCase{Dir: reflect.SelectRecv, Chan: args[0]}, args[1:]
			if c.Send {
				list[i].Dir, list[i].Send, args = reflect.SelectSend, args[0], args[1:]
			}
		}
		chosen, v, ok := choose(list, blocking)
		results := values{reflect.ValueOf(chosen), reflect.ValueOf(ok)}
		for _, t := range out[2:] {
			results = append(results, reflect.Zero(t))
		}
		if i, receives := resultOf[chosen]; receives {
			results[i] = rtype.As(v, out[i])
		}
		return results
	})
}

func choose(cases []reflect.SelectCase, blocking bool) (int, reflect.Value, bool) {
	if blocking {
		return wait(cases...)
	}
	chosen, v, ok := reflect.Select(append(cases, reflect.SelectCase{Dir: reflect.SelectDefault}))
	if chosen == len(cases) {
		chosen = -1
	}
	return chosen, v, ok
}
