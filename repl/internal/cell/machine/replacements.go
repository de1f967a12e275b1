package machine

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"npulab/repl/internal/cell/rtype"
)

// Replacement returns what cells get in place of the function with the given
// full name: the functions that would end the process or outlast an
// interrupt, and those that have no body of their own.
func Replacement(name string) (fn reflect.Value, ok bool) {
	replacement, ok := replacements[name]
	return reflect.ValueOf(replacement), ok
}

// replacedMethods returns, erased and by receiver, the replacements for methods of a name.
func replacedMethods(name string) map[reflect.Type]reflect.Value {
	methods := map[reflect.Type]reflect.Value{}
	for full, replacement := range replacements {
		if fn := reflect.ValueOf(replacement); strings.HasSuffix(full, ")."+name) {
			methods[fn.Type().In(0)] = rtype.EraseFunc(fn)
		}
	}
	return methods
}

var replacements = map[string]any{
	"os.Exit":               exit,
	"log.Fatal":             func(v ...any) { fatal(log.Default(), fmt.Sprint(v...)) },
	"log.Fatalf":            func(format string, v ...any) { fatal(log.Default(), fmt.Sprintf(format, v...)) },
	"log.Fatalln":           func(v ...any) { fatal(log.Default(), fmt.Sprintln(v...)) },
	"(*log.Logger).Fatal":   func(l *log.Logger, v ...any) { fatal(l, fmt.Sprint(v...)) },
	"(*log.Logger).Fatalf":  func(l *log.Logger, format string, v ...any) { fatal(l, fmt.Sprintf(format, v...)) },
	"(*log.Logger).Fatalln": func(l *log.Logger, v ...any) { fatal(l, fmt.Sprintln(v...)) },
	"flag.Parse":            func() { _ = parseFlags(flag.CommandLine, frontend().Arguments()) }, // the process's arguments are not the cell's
	"(*flag.FlagSet).Parse": parseFlags,
	"time.Sleep":            sleep,

	"(*sync.Mutex).Unlock":    func(m *sync.Mutex) { unlock(m) },
	"(*sync.RWMutex).Unlock":  func(m *sync.RWMutex) { unlock(m) },
	"(*sync.RWMutex).RUnlock": func(m *sync.RWMutex) { unlock((*readLocker)(m)) },
	"(*sync.RWMutex).RLocker": func(m *sync.RWMutex) sync.Locker { return (*readLocker)(m) },
	"(*sync.Cond).Wait":       func(c *sync.Cond) { checkLocked(c.L); c.Wait() },

	// Every instance of atomic.Pointer has the same erased form.
	"(*sync/atomic.Pointer[T]).Load":           (*atomic.Pointer[byte]).Load,
	"(*sync/atomic.Pointer[T]).Store":          (*atomic.Pointer[byte]).Store,
	"(*sync/atomic.Pointer[T]).Swap":           (*atomic.Pointer[byte]).Swap,
	"(*sync/atomic.Pointer[T]).CompareAndSwap": (*atomic.Pointer[byte]).CompareAndSwap,
	"maps.clone": cloneMap,

	"prelude._check":    Check,
	"prelude.display":   func(values ...any) { Check(host().Display(values)) },
	"prelude._result":   func(values ...any) { Check(host().Result(values)) },
	"prelude._declared": func(statements int) { current().run.host.Declared(statements) },
}

// Check panics with a non-nil error, marked so that it reads as an error and
// not as a crash if nothing recovers.
func Check(err error) {
	if err == nil {
		return
	}
	var value any = err
	if g := current(); g != nil {
		g.passing = &panicking{value: value, kind: KindError, stack: g.stack()}
	}
	panic(value)
}

// end fails the cell where Go would end the process. Like Go, it runs no
// deferred calls.
func end(kind, message string) {
	if g := current(); g != nil {
		g.skipDefer = true
	}
	failHere(kind, message)
}

// crash fails the cell where Go would end the process with a fatal error. Deferred
// calls run, since later cells may need the locks that they release.
func crash(message string) { failHere(KindPanic, message) }

func exit(status int) { end(KindExit, fmt.Sprintf("exit status %d", status)) }

func fatal(l *log.Logger, message string) {
	_ = l.Output(2, message)
	exit(1)
}

func parseFlags(set *flag.FlagSet, args []string) error {
	if set.ErrorHandling() != flag.ExitOnError {
		return set.Parse(args)
	}
	set.Init(set.Name(), flag.ContinueOnError)
	defer set.Init(set.Name(), flag.ExitOnError)
	if err := set.Parse(args); errors.Is(err, flag.ErrHelp) {
		exit(0)
	} else if err != nil {
		exit(2)
	}
	return nil
}

func sleep(d time.Duration) {
	if current() == nil {
		time.Sleep(d)
		return
	}
	wait(reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(time.After(d))})
}

// readLocker is what RWMutex.RLocker gives.
type readLocker sync.RWMutex

func (r *readLocker) Lock()   { (*sync.RWMutex)(r).RLock() }
func (r *readLocker) Unlock() { unlock(r) }

// unlocking keeps two goroutines from both finding a mutex locked, and both unlocking it.
var unlocking sync.Mutex

func unlock(l sync.Locker) {
	unlocking.Lock()
	defer unlocking.Unlock()
	checkLocked(l)
	if r, ok := l.(*readLocker); ok {
		(*sync.RWMutex)(r).RUnlock()
	} else {
		l.Unlock()
	}
}

// checkLocked fails the cell where unlocking l would end the process.
func checkLocked(l sync.Locker) {
	switch m := l.(type) {
	case *sync.Mutex:
		if m.TryLock() {
			m.Unlock()
			end(KindPanic, "sync: unlock of unlocked mutex")
		}
	case *readLocker:
		checkReadLocked((*sync.RWMutex)(m))
	case *sync.RWMutex:
		if m.TryRLock() { // it is free, or only readers have it
			m.RUnlock()
			end(KindPanic, "sync: Unlock of unlocked RWMutex")
		}
	}
}

// readerCount is the field in which an RWMutex counts its readers, less
// writerBias while a writer has it or waits. No method tells those two apart.
var readerCount, _ = reflect.TypeFor[sync.RWMutex]().FieldByName("readerCount")

const writerBias = 1 << 30

func checkReadLocked(m *sync.RWMutex) {
	if readerCount.Type != reflect.TypeFor[atomic.Int32]() {
		return
	}
	if n := (*atomic.Int32)(unsafe.Add(unsafe.Pointer(m), readerCount.Offset)).Load(); n == 0 || n == -writerBias {
		end(KindPanic, "sync: RUnlock of unlocked RWMutex")
	}
}
