package spec

import (
	"npulab/internal/spell"
	"npulab/npu"
)

// userKernel applies a registered kernel to the input, then the values that the key with names, then its weights.
func userKernel(s *site) *npu.Value {
	k := npu.LookupKernel(s.Op)
	if k == nil {
		s.fail("op", "there is no kernel %q: give it with --kernel %[1]s=FILE.c, or register it first with %%%%c or package custom%s", s.Op, spell.Hint(s.Op, npu.KernelNames()))
	}
	s.spend(len(s.With) + len(s.Weights))
	in := []*npu.Value{s.x}
	for _, name := range s.With {
		in = append(in, s.operand("with", name))
	}
	for _, name := range s.Weights {
		from := nearOne
		if name == "bias" {
			from = nearZero
		}
		in = append(in, s.weight(name, from, s.size(-1)))
	}
	return k.Apply(in...)
}
