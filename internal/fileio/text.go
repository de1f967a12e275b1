package fileio

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxBytes = 1 << 30

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// ReadText returns a file's text as UTF-8, with "\n" ending its lines. The file may
// be UTF-8, with or without a byte order mark, or UTF-16 with one.
func ReadText(path string) (string, error) {
	text, err := read(path)
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", path, Cause(err))
	}
	return text, nil
}

func read(path string) (string, error) {
	f, err := Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	tooLarge := errors.New("it is larger than 1 GiB")
	if info, err := f.Stat(); err == nil && info.Size() > maxBytes {
		return "", tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(f, maxBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxBytes {
		return "", tooLarge
	}
	return DecodeText(data)
}

// DecodeText is ReadText for bytes in memory.
func DecodeText(data []byte) (string, error) {
	text, number := AsText(data), 0
	for line := range strings.Lines(text) {
		if number++; !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return "", fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", number)
		}
	}
	return text, nil
}

// AsText is [DecodeText] with no check, for the first bytes of a file that may be binary.
func AsText(data []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // It replaces what it cannot decode.
	return lineEnds.Replace(string(text))
}
