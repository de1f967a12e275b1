package devices

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Size is a number of bytes. A file may write 512, 64KiB or 1.75MiB.
type Size int64

// Rate is a bandwidth. A file may write 16B/cycle or 4GB/s; the second kind
// stays as it is when the clock changes.
type Rate struct {
	Bytes     float64
	PerSecond bool // rather than per cycle
}

// KB, MB and GB are decimal; KiB, MiB and GiB are binary.
var byteUnits = map[string]float64{
	"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
}

var quantityPattern = regexp.MustCompile(`^([0-9.]+(?:e[+-]?[0-9]+)?)([a-z]*)$`)

func parseBytes(text string) (float64, bool) {
	match := quantityPattern.FindStringSubmatch(text)
	if match == nil {
		return 0, false
	}
	number, err := strconv.ParseFloat(match[1], 64)
	unit, known := byteUnits[match[2]]
	return number * unit, err == nil && known && number*unit < 1<<60
}

// bitsPattern matches Gb, Mib and the like, which data sheets use for bits.
var bitsPattern = regexp.MustCompile(`[KMGT]i?b`)

func refuseBits(text []byte) error {
	if bitsPattern.Match(text) {
		return fmt.Errorf("%q could mean bits; give bytes, with a capital B", text)
	}
	return nil
}

func squeeze(text []byte) string {
	return strings.ToLower(strings.Join(strings.Fields(string(text)), ""))
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Size) UnmarshalText(text []byte) error {
	bytes, ok := parseBytes(squeeze(text))
	if !ok {
		return fmt.Errorf("%q is not a size; write it as 512, 64KiB or 4GiB", text)
	}
	*s = Size(math.Round(bytes))
	return refuseBits(text)
}

// MarshalText implements [encoding.TextMarshaler], exactly.
func (s Size) MarshalText() ([]byte, error) {
	unit := "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if s == 0 || s%1024 != 0 {
			break
		}
		s, unit = s/1024, larger
	}
	return fmt.Appendf(nil, "%d%s", int64(s), unit), nil
}

// String rounds the size for reading, as in "1.75 MiB".
func (s Size) String() string {
	value, unit := float64(s), "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if value < 1024 {
			break
		}
		value, unit = value/1024, larger
	}
	return fmt.Sprintf("%.4g %s", value, unit)
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (r *Rate) UnmarshalText(text []byte) error {
	amount, per, _ := strings.Cut(squeeze(text), "/")
	bytes, ok := parseBytes(amount)
	if !ok || bytes == 0 || per != "s" && per != "cycle" {
		return fmt.Errorf("%q is not a rate; write it as 16B/cycle or 4GB/s", text)
	}
	*r = Rate{bytes, per == "s"}
	return refuseBits(text)
}

// MarshalText implements [encoding.TextMarshaler], exactly.
func (r Rate) MarshalText() ([]byte, error) {
	number := func(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }
	switch {
	case !r.PerSecond:
		return []byte(number(r.Bytes) + "B/cycle"), nil
	case r.Bytes/1e9*1e9 == r.Bytes:
		return []byte(number(r.Bytes/1e9) + "GB/s"), nil
	}
	return []byte(number(r.Bytes) + "B/s"), nil
}

// PerCycle returns the bytes that move in one cycle of the given clock.
func (r Rate) PerCycle(clockMHz float64) float64 {
	if r.PerSecond {
		return r.Bytes / (clockMHz * 1e6)
	}
	return r.Bytes
}
