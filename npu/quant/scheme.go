package quant

import (
	"fmt"
	"slices"
	"strings"

	"npulab/internal/spell"
	"npulab/npu"
)

// Scheme says how many bits weights and activations get.
type Scheme int

// The schemes.
const (
	None  Scheme = iota // leaves the graph as it is
	W8A8                // 8-bit weights, with a scale for each output channel, and 8-bit activations
	W4A8                // 4-bit weights, with a scale for each group of 128, and 8-bit activations
	W4A16               // the same weights, and float16 activations
	W8A16               // 8-bit weights, and 16-bit integer activations
	FP8                 // E4M3 weights and activations, with a scale for each output channel and for each row
	MXFP8               // E4M3 weights and activations, with a power of two for each block of 32
	MXFP4               // the same in E2M1
)

const defaultGroup = 128

var (
	schemeNames = []string{None: "none", W8A8: "w8a8", W4A8: "w4a8", W4A16: "w4a16", W8A16: "w8a16", FP8: "fp8", MXFP8: "mxfp8", MXFP4: "mxfp4"}
	weightBits  = []int{W8A8: 8, W4A8: 4, W4A16: 4, W8A16: 8, FP8: 8, MXFP8: 8, MXFP4: 4}
	// integerActivations has the schemes whose activations are integers.
	integerActivations = map[Scheme]npu.DType{W8A8: npu.I8, W4A8: npu.I8, W8A16: npu.I16}
)

// ParseScheme returns the scheme of the given name, such as "w4a8", in any letter case.
func ParseScheme(name string) (Scheme, error) {
	if i := slices.IndexFunc(schemeNames, func(known string) bool { return strings.EqualFold(name, known) }); i >= 0 {
		return Scheme(i), nil
	}
	return None, fmt.Errorf("unknown quantization scheme %q%s", name, spell.HintOrList(name, schemeNames))
}

func (s Scheme) valid() bool { return s >= 0 && int(s) < len(schemeNames) }

// String returns the name that [ParseScheme] takes.
func (s Scheme) String() string {
	if !s.valid() {
		return fmt.Sprintf("Scheme(%d)", int(s))
	}
	return schemeNames[s]
}
