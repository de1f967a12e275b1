package fileio

import (
	"strings"
	"testing"
)

func TestDecode(t *testing.T) {
	for _, saved := range []string{
		"é\nb\n", "\xef\xbb\xbfé\r\nb\r\n", "é\rb\r",
		"\xff\xfe\xe9\x00\r\x00\n\x00b\x00\n\x00", "\xfe\xff\x00\xe9\x00\n\x00b\x00\n",
	} {
		if got, err := DecodeText([]byte(saved)); got != "é\nb\n" || err != nil {
			t.Errorf("%q reads as %q, %v", saved, got, err)
		}
	}
	if _, err := DecodeText([]byte("a\n\xe9\n")); err == nil || !strings.Contains(err.Error(), "line 2") {
		t.Errorf("Latin-1 gives %v", err)
	}
}
