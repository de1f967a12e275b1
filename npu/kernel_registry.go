package npu

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"
)

// kernels holds users' kernels. Their names are apart from the built-in operators'.
var kernels = struct {
	sync.RWMutex
	ops     map[string]*Op     // of every kernel so far, by the name with the digest
	current map[string]*Kernel // by the user's name
}{ops: map[string]*Op{}, current: map[string]*Kernel{}}

var kernelName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,127}$`)

// DefineKernel makes a kernel's operators known, as loading a file does, but
// leaves the meaning of its bare name alone. If the same code is known
// already, it returns that kernel.
func DefineKernel(k *Kernel) (*Kernel, error) {
	switch {
	case !kernelName.MatchString(k.Name):
		return nil, fmt.Errorf("a kernel's name is up to 128 letters, digits and underscores, and does not start with a digit; %q is not", k.Name)
	case len(k.In) == 0 || len(k.Out) == 0:
		return nil, fmt.Errorf("kernel %s needs at least one input and one output", k.Name)
	case (k.Run == nil || k.Work == nil) && (k.Infer == nil || k.Tensors == nil) && k.Specialize == nil:
		return nil, fmt.Errorf("kernel %s has no code; make one with package custom", k.Name)
	}
	digest := sha256.Sum256(append(fmt.Appendln(nil, k.Form, k.Signature()), k.digested()...))
	name := fmt.Sprintf("%s@%x", k.Name, digest[:4])

	kernels.Lock()
	defer kernels.Unlock()
	if known := kernels.ops[name]; known != nil {
		if !bytes.Equal(known.Kernel.digested(), k.digested()) {
			return nil, fmt.Errorf("another kernel has the digest of %s; rename one of them", name)
		}
		if k.Unchecked == nil || known.Kernel.Unchecked != nil { // A kernel with checks replaces its twin without.
			return known.Kernel, nil
		}
	}
	k.ops = make([]*Op, len(k.Out))
	for i := range k.ops {
		k.ops[i] = k.operator(name, i)
		kernels.ops[k.ops[i].Name] = k.ops[i]
	}
	return k, nil
}

func (k *Kernel) digested() []byte {
	if k.Unchecked != nil {
		return k.Unchecked
	}
	return k.Code
}

func (k *Kernel) operator(name string, output int) *Op {
	op := &Op{Name: name, Kind: KindRows, Class: Simple, Kernel: k, Output: output, inputs: len(k.In)}
	op.shape = func(in []*Value, attrs Attrs) (DType, Shape, error) { return k.shape(output, in, attrs) }
	if output > 0 {
		op.Name = fmt.Sprintf("%s_%d", name, output)
	}
	if k.Elementwise() {
		op.Kind = KindElementwise
	} else if k.Infer != nil {
		op.Kind = KindTensor
		op.Tensors = func(out *Tensor, in []*Tensor, attrs Attrs) error {
			return k.Tensors(context.Background(), output, out, in, attrs)
		}
	}
	return op
}

// RegisterKernel is [DefineKernel], and makes the bare name mean this kernel
// in the graphs that are built from now on.
func RegisterKernel(k *Kernel) (*Kernel, error) {
	k, err := DefineKernel(k)
	if err != nil {
		return nil, err
	}
	kernels.Lock()
	defer kernels.Unlock()
	kernels.current[k.Name] = k
	return k, nil
}

// LookupKernel returns the kernel that was last registered under a name, or nil.
func LookupKernel(name string) *Kernel {
	kernels.RLock()
	defer kernels.RUnlock()
	return kernels.current[name]
}

// KernelNames returns the names of the registered kernels, sorted.
func KernelNames() []string {
	kernels.RLock()
	defer kernels.RUnlock()
	return slices.Sorted(maps.Keys(kernels.current))
}

func lookupKernelOp(name string) *Op {
	kernels.RLock()
	defer kernels.RUnlock()
	return kernels.ops[name]
}
