package npu

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

const (
	maxDecimals   = 8
	minPositional = 1e-4
)

// maxPositional is where NumPy turns to exponents: sooner for types with few digits.
func maxPositional(t DType, forF64 float64) float64 {
	switch t {
	case F64:
		return forF64
	case F32:
		return 1e6
	}
	return 1e3
}

// shortest writes v, in strconv's format 'e' or 'f', with the fewest digits that tell it from t's other values.
func shortest(t DType, v float64, format byte) string {
	if t.Bits() >= 32 {
		if format == 'f' && math.Abs(v) < 1e16 && v == math.Trunc(v) {
			return strconv.FormatFloat(v, 'f', 0, 64)
		}
		return strconv.FormatFloat(v, format, -1, t.Bits())
	}
	for decimals := 0; ; decimals++ {
		// Beside a power of two, the nearest decimal may miss where the one beyond it hits.
		for _, near := range []float64{v, v * (1 + math.Ldexp(1, -12))} {
			text := strconv.FormatFloat(near, format, decimals, 64)
			if back, _ := strconv.ParseFloat(text, 64); t.Round(back) == v {
				return text
			}
		}
	}
}

func nonFinite(v float64) string {
	switch {
	case math.IsNaN(v):
		return "nan"
	case math.IsInf(v, 1):
		return "inf"
	case math.IsInf(v, -1):
		return "-inf"
	}
	return ""
}

func formatScalar(t DType, v float64) string {
	switch size := math.Abs(v); {
	case nonFinite(v) != "":
		return nonFinite(v)
	case v != 0 && (size < minPositional || size >= maxPositional(t, 1e16)):
		return shortest(t, v, 'e')
	case v == math.Trunc(v):
		return shortest(t, v, 'f') + ".0"
	}
	return shortest(t, v, 'f')
}

// decimal is the text of a finite number, in its parts.
type decimal struct{ whole, fraction, exponent string }

func splitDecimal(text string) (d decimal) {
	text, d.exponent, _ = strings.Cut(text, "e")
	d.whole, d.fraction, _ = strings.Cut(text, ".")
	return d
}

// formatFloats gives words whose points line up once they are aligned on the right.
func formatFloats(t DType, values []float64) []string {
	least, most, format := math.Inf(1), 0.0, byte('f')
	for _, v := range values {
		if v != 0 && nonFinite(v) == "" {
			least, most = min(least, math.Abs(v)), max(most, math.Abs(v))
		}
	}
	if most >= maxPositional(t, 1e8) || least < t.Round(minPositional) || t.Round(most/least) > 1000 {
		format = 'e'
	}
	parts, words := make([]decimal, len(values)), make([]string, len(values))
	var decimals, exponentWidth int
	for i, v := range values {
		if words[i] = nonFinite(v); words[i] != "" {
			continue
		}
		if parts[i] = splitDecimal(shortest(t, v, format)); len(parts[i].fraction) > maxDecimals {
			parts[i] = splitDecimal(strconv.FormatFloat(v, format, maxDecimals, 64))
			parts[i].fraction = strings.TrimRight(parts[i].fraction, "0")
		}
		decimals, exponentWidth = max(decimals, len(parts[i].fraction)), max(exponentWidth, len(parts[i].exponent))
	}
	for i, d := range parts {
		switch {
		case words[i] != "":
		case format == 'f':
			words[i] = fmt.Sprintf("%s.%-*s", d.whole, decimals, d.fraction)
		default:
			if len(d.fraction) < decimals {
				d = splitDecimal(strconv.FormatFloat(values[i], 'e', decimals, 64))
			}
			exponent, _ := strconv.Atoi(d.exponent)
			words[i] = fmt.Sprintf("%s.%se%+0*d", d.whole, d.fraction, exponentWidth, exponent)
		}
	}
	return words
}
