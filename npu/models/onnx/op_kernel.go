package onnx

import (
	"maps"

	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/models/internal/onnxpb"
)

// kernelImporter returns nil if no kernel has the name.
func kernelImporter(name string) importer {
	k := npu.LookupKernel(name)
	if k == nil {
		return nil
	}
	return func(n *node) *npu.Value {
		in := tabulate(len(n.proto.inputs), n.in)
		for i, op := range k.Ops() {
			if n.wants(i) {
				n.output(i, n.graph.Apply(op.Name, nil, in...))
			}
		}
		return nil
	}
}

// withoutKernels lets a registered kernel take the place of the model's own function of that name.
func withoutKernels(functions map[functionID]*body) map[functionID]*body {
	maps.DeleteFunc(functions, func(id functionID, _ *body) bool {
		return id.domain == onnxpb.KernelDomain && npu.LookupKernel(id.name) != nil
	})
	return functions
}

func refuseMissingKernel(name, node string) {
	refuse("node %q needs the kernel %s: give it with --kernel %[2]s=FILE.c, or register it first with %%%%c or package custom%s",
		node, printable(name), spell.Hint(name, npu.KernelNames()))
}
