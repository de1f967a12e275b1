package readable

import (
	"math"
	"testing"
)

func TestFormats(t *testing.T) {
	for _, c := range [][2]string{
		{Count(0), "0"}, {Count(999), "999"}, {Count(1234567), "1,234,567"}, {Count(-123456), "-123,456"},
		{Plural(1, "cycle"), "1 cycle"}, {Plural(2000, "cycle"), "2,000 cycles"},
		{Number(0.023452), "0.0235"}, {Number(5872.03), "5870"}, {Number(1e-12), "1e-12"}, {Number(math.NaN()), "NaN"},
		{SI(16.3e9, "B/s"), "16.3 GB/s"}, {SI(999.7e3, ""), "1 M"}, {SI(23.42e-6, "s"), "23.4 µs"}, {SI(0, "s"), "0 s"}, {SI(12, ""), "12"},
		{Percent(0, 0), "0%"}, {Percent(1, 3), "33.3%"}, {Percent(1, 1e6), "<0.1%"}, {Percent(9999, 1e4), ">99.9%"},
		{Percent(7, 7), "100%"}, {Percent(3, 2), "150.0%"},
		{Line("a\n\x1b[2J\u202e\xff é"), `a\n\x1b[2J\u202e` + "\ufffd é"},
		{Name("abcde", 5), "abcde"}, {Name("αβγδεζηθ", 6), "αβ…ζηθ"}, {Name("abc", 1), "…"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
