package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"runtime"
	"slices"
	"sync"

	"github.com/tetratelabs/wazero"
)

// Code is a built source file.
type Code struct {
	Wasm []byte `json:"wasm"`
	// Lines rise by offset, and cover the user's own functions.
	Lines []Line `json:"lines"`
	// Checked is the same source with checks of its own arrays. It is nil in a file of format version 1.
	Checked *Code `json:"checked,omitempty"`
}

// Line says where the code from an offset on was written, or with no Where, that it is the library's.
type Line struct {
	Offset int    `json:"offset"`
	Where  string `json:"where,omitempty"`
}

// Function is a kernel in some code. It is safe for concurrent use.
type Function struct {
	// Scalars is the number of operands of a function of floats, or 0 if it was written with NPU_KERNEL.
	Scalars int
	// Signature and Cost are the texts given to NPU_KERNEL and NPU_COST.
	Signature, Cost string

	module *module
	lines  []Line
	entry  int
	// plain is the build to count, if this is the checked one.
	plain *Function

	mu       sync.Mutex
	variants map[variantKey]*variant
}

// Kernels returns the names of the functions that have a kernel's form.
func (c *Code) Kernels() ([]string, error) {
	m, err := parse(c.Wasm)
	if err != nil {
		return nil, err
	}
	return m.kernels(), nil
}

func (m *module) kernels() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.exportedFuncs)), func(name string) bool {
		i := m.exportedFuncs[name]
		if i >= len(m.functions) {
			return true
		}
		t := m.types[m.functions[i].typ]
		_, declared := m.text("npu_signature_" + name)
		return !isScalar(t) && (!declared || string(t.params) != string([]byte{i32}) || len(t.results) > 0)
	})
}

// Forms says what a C kernel looks like.
const Forms = "a kernel is a function of floats, as float NAME(float x), or is written with NPU_KERNEL from <npulab.h>, and is not static"

// Function checks the code, and returns one of its kernels.
func (c *Code) Function(name string) (*Function, error) {
	plain, err := c.function(name, nil)
	if err != nil || c.Checked == nil {
		return plain, err
	}
	return c.Checked.function(name, plain)
}

func (c *Code) function(name string, plain *Function) (*Function, error) {
	m, err := parse(c.Wasm)
	if err != nil {
		return nil, err
	}
	if kernels := m.kernels(); !slices.Contains(kernels, name) {
		return nil, fmt.Errorf("the source has no kernel %s, only %v; %s", name, kernels, Forms)
	}
	f := &Function{module: m, lines: c.Lines, entry: m.exportedFuncs[name], plain: plain, variants: map[variantKey]*variant{}}
	if t := m.types[m.functions[f.entry].typ]; isScalar(t) {
		f.Scalars = len(t.params)
	}
	f.Signature, _ = m.text("npu_signature_" + name)
	f.Cost, _ = m.text("npu_cost_" + name)
	_, _, err = f.rewrite(f.half(0), false)
	return f, err
}

// floor is where the stack ends.
func (f *Function) floor() int {
	if f.plain != nil {
		return checkedFloor
	}
	return nullZone
}

// half returns the memory that the code gets for operands of so many bytes. It
// is rounded up, since each size needs a rewriting of its own.
func (f *Function) half(operands int) int {
	return 1 << bits.Len(uint(f.module.pages*pageSize+max(operands, 1<<18)-1))
}

type variantKey struct {
	half     int
	counting bool
}

// variant is one rewriting of a function, with instances that are free to use.
type variant struct {
	compiled wazero.CompiledModule
	counters []string
	idle     sync.Pool
}

var engine = sync.OnceValue(func() wazero.Runtime {
	return wazero.NewRuntimeWithConfig(context.Background(), wazero.NewRuntimeConfig().WithDebugInfoEnabled(false))
})

const maxMemory = 1 << 29

func (f *Function) variant(key variantKey) (*variant, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if v := f.variants[key]; v != nil {
		return v, nil
	}
	if key.half > maxMemory {
		return nil, fmt.Errorf("its operands take over %d MiB at once, which is the sandbox's limit", maxMemory>>20)
	}
	wasm, counters, err := f.rewrite(key.half, key.counting)
	if err != nil {
		return nil, err
	}
	compiled, err := engine().CompileModule(context.Background(), wasm)
	if err != nil {
		return nil, fmt.Errorf("its WebAssembly is invalid: %w", err)
	}
	f.variants[key] = &variant{compiled: compiled, counters: counters}
	return f.variants[key], nil
}

// with calls use on an idle instance that has room for operands of so many bytes. If counts
// is not nil, the operations that it executes are added there.
func (f *Function) with(operands int, counts map[string]float64, use func(*instance) error) error {
	if counts != nil && f.plain != nil {
		if err := f.with(operands, nil, use); err != nil {
			return err
		}
		return f.plain.with(operands, counts, use)
	}
	v, err := f.variant(variantKey{f.half(operands), counts != nil})
	if err != nil {
		return err
	}
	in, _ := v.idle.Get().(*instance)
	if in == nil {
		module, err := engine().InstantiateModule(context.Background(), v.compiled, wazero.NewModuleConfig().WithName("").WithStartFunctions())
		if err != nil {
			return errors.Join(errors.New("its WebAssembly cannot be loaded"), err)
		}
		in = newInstance(f, module)
		runtime.AddCleanup(in, func(ctx context.Context) { _ = module.Close(ctx) }, context.Background())
	}
	if err := use(in); errors.Is(err, errTrapped) {
		return cmp.Or(f.plain.with(operands, nil, use), err) // The plain build may fail too, and say more.
	} else if err != nil {
		return err // the instance may be in any state
	}
	for _, name := range v.counters {
		counts[name] += float64(in.global(name).Get())
		in.global(name).Set(0)
	}
	v.idle.Put(in)
	return nil
}
