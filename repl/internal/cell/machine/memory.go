package machine

import (
	"bytes"
	"image"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"npulab/internal/memory"
)

// Go ends the process when it cannot allocate. So what can be large in one step is checked
// first, and a watcher stops the cells that grow in small ones.

// Need fails the cell unless size more bytes can be had.
func Need(size int) { Check(memory.Check(size)) }

// allocate calls create, which returns a pointer to or a slice of size new bytes, or fails the cell.
func allocate(size int, create func() reflect.Value) (v reflect.Value) {
	Check(memory.Allocate(size, func() unsafe.Pointer {
		v = create()
		return v.UnsafePointer()
	}))
	return v
}

// LargeValue is the size from which variables and joined strings are checked.
const LargeValue = 1 << 16

// New makes new(t), for a large t.
func New(t reflect.Type) reflect.Value {
	return reflect.ValueOf(func() unsafe.Pointer {
		return allocate(int(t.Size()), func() reflect.Value { return reflect.New(t) }).UnsafePointer()
	})
}

// needToAppend checks what append would allocate. A long slice grows by a quarter.
func needToAppend(length, capacity, more, size int) {
	if more > capacity-length {
		Need(memory.Size(max(length+more, capacity+capacity/4), size))
	}
}

// mapBytes is about the most that a map of n entries takes: its tables may be half empty.
func mapBytes(t reflect.Type, n int) int {
	return memory.Size(n, 2*int(t.Key().Size()+t.Elem().Size()+1))
}

// makeRoom checks what writing n bytes would allocate, if w is in memory.
func makeRoom(w any, n int) {
	switch w := w.(type) {
	case *strings.Builder:
		needToAppend(w.Len(), w.Cap(), n, 1)
	case *bytes.Buffer:
		if n > w.Available() && w.Len()+n > w.Cap()/2 { // otherwise it moves its bytes down
			Need(max(w.Len()+n, 2*w.Cap()))
		}
	}
}

type buffer interface {
	io.Writer
	io.StringWriter
	io.ByteWriter
	WriteRune(rune) (int, error)
	Grow(int)
	Cap() int
	Len() int
}

func bufferMethods[B buffer](receiver string) map[string]any {
	return map[string]any{
		receiver + ".Write":       func(b B, p []byte) (int, error) { makeRoom(b, len(p)); return b.Write(p) },
		receiver + ".WriteString": func(b B, s string) (int, error) { makeRoom(b, len(s)); return b.WriteString(s) },
		receiver + ".WriteByte":   func(b B, c byte) error { makeRoom(b, 1); return b.WriteByte(c) },
		receiver + ".WriteRune":   func(b B, r rune) (int, error) { makeRoom(b, 4); return b.WriteRune(r) },
		receiver + ".Grow": func(b B, n int) {
			if n > b.Cap()-b.Len() {
				Need(max(n, 2*b.Cap()+n)) // the sum may overflow
			}
			b.Grow(n)
		},
	}
}

// readAll is io.ReadAll. That joins its pieces at the end, so it needs their size again.
func readAll(r io.Reader) ([]byte, error) { return io.ReadAll(&countedReader{Reader: r}) }

type countedReader struct {
	io.Reader
	count, checked int
}

func (r *countedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if r.count += n; r.count > r.checked {
		r.checked = r.count + r.count/4
		Need(r.checked + r.count/2)
	}
	return n, err
}

func init() {
	maps.Copy(replacements, bufferMethods[*strings.Builder]("(*strings.Builder)"))
	maps.Copy(replacements, bufferMethods[*bytes.Buffer]("(*bytes.Buffer)"))
	replacements["io.ReadAll"], replacements["io/ioutil.ReadAll"] = readAll, readAll
}

// allocators gives, by full name, the bytes that a compiled function takes for its arguments.
var allocators = map[string]func(values) int{
	"strings.Repeat": product(1, 0, 1), "bytes.Repeat": product(1, 0, 1),
	"strings.Clone": product(1, 0), "bytes.Clone": product(1, 0),
	"strings.Join": joined, "bytes.Join": joined,
	"strings.ReplaceAll": replaced, "strings.Replace": replaced, "bytes.ReplaceAll": replaced, "bytes.Replace": replaced,
	"strings.Split": split, "bytes.Split": split,
	"os.ReadFile": fileSize, "io/ioutil.ReadFile": fileSize,
	"bufio.NewReaderSize": product(1, 1), "bufio.NewWriterSize": product(1, 1),
	"math/rand.Perm": product(8, 0), "(*math/rand.Rand).Perm": product(8, 1),
	"math/rand/v2.Perm": product(8, 0), "(*math/rand/v2.Rand).Perm": product(8, 1),
	"image.NewRGBA": pixels(4), "image.NewNRGBA": pixels(4), "image.NewGray": pixels(1),
	"gonum.org/v1/gonum/mat.NewDense":    withoutData(product(8, 0, 1)),
	"gonum.org/v1/gonum/mat.NewSymDense": withoutData(product(8, 0, 0)),
	"gonum.org/v1/gonum/mat.NewTriDense": withoutData(product(8, 0, 0)),
	"gonum.org/v1/gonum/mat.NewVecDense": withoutData(product(8, 0)),
	"(*math/big.Int).Lsh":                func(args values) int { return int(args[2].Uint() / 8) },
	"reflect.MakeSlice": func(args values) int {
		return memory.Size(int(args[0].Interface().(reflect.Type).Elem().Size()), int(args[2].Int()))
	},
}

// product multiplies a size by some arguments, each a count or something with a length.
func product(size int, positions ...int) func(values) int {
	return func(args values) int {
		total := size
		for _, i := range positions {
			if args[i].CanInt() {
				total = memory.Size(total, int(args[i].Int()))
			} else {
				total = memory.Size(total, args[i].Len())
			}
		}
		return total
	}
}

func withoutData(size func(values) int) func(values) int {
	return func(args values) int {
		if !args[len(args)-1].IsNil() {
			return 0
		}
		return size(args)
	}
}

func pixels(size int) func(values) int {
	return func(args values) int {
		r := args[0].Interface().(image.Rectangle)
		return memory.Size(size, r.Dx(), r.Dy())
	}
}

func joined(args values) int {
	size := memory.Size(args[0].Len(), args[1].Len())
	for i := range args[0].Len() {
		size += args[0].Index(i).Len()
	}
	return size
}

// matches counts the second argument in the first. Both are strings or both are bytes.
func matches(args values) int {
	if args[0].Kind() == reflect.String {
		return strings.Count(args[0].String(), args[1].String())
	}
	return bytes.Count(args[0].Bytes(), args[1].Bytes())
}

func replaced(args values) int {
	n := matches(args)
	if len(args) == 4 && args[3].Int() >= 0 {
		n = min(n, int(args[3].Int()))
	}
	return args[0].Len() + n*(args[2].Len()-args[1].Len())
}

func split(args values) int { return memory.Size(matches(args), int(args[0].Type().Size())) }

func fileSize(args values) int {
	info, err := os.Stat(args[0].String())
	if err != nil {
		return 0
	}
	return int(info.Size())
}

// watcher runs memory.Watch while any goroutine is in cell code.
var watcher struct {
	sync.Mutex
	runs map[*Run]int // their goroutines
	stop func()
}

// watch counts a goroutine of r that starts (1) or ends (-1).
func (r *Run) watch(change int) {
	watcher.Lock()
	defer watcher.Unlock()
	if len(watcher.runs) == 0 {
		watcher.runs, watcher.stop = map[*Run]int{}, memory.Watch(exhausted)
	}
	if watcher.runs[r] += change; watcher.runs[r] == 0 {
		delete(watcher.runs, r)
	}
	if len(watcher.runs) == 0 {
		watcher.stop()
	}
}

// exhausted fails the cells that are running. If there are none, the goroutines
// that earlier ones left must be the cause.
func exhausted(err error) {
	watcher.Lock()
	runs := slices.Collect(maps.Keys(watcher.runs))
	watcher.Unlock()
	inFront := slices.ContainsFunc(runs, func(r *Run) bool { return !r.isOver() })
	for _, r := range runs {
		if failure := (&Failure{Kind: KindError, Message: err.Error()}); !r.isOver() {
			r.fail(failure)
		} else if !inFront {
			r.stopLeftovers(failure)
		}
	}
}
