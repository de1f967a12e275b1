package terminal

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/color"
	"image/png"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestKittyChunksJoinToTheImage(t *testing.T) {
	data := make([]byte, 7000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	var escapes strings.Builder
	if err := drawKitty(&escapes, data); err != nil {
		t.Fatal(err)
	}
	var more, payload string
	for _, chunk := range regexp.MustCompile("\x1b_G[^;]*m=([01]);([^\x1b]*)\x1b\\\\").FindAllStringSubmatch(escapes.String(), -1) {
		if more, payload = more+chunk[1], payload+chunk[2]; len(chunk[2]) > 4096 {
			t.Errorf("a chunk has %d bytes", len(chunk[2]))
		}
	}
	if more != "110" || payload != base64.StdEncoding.EncodeToString(data) {
		t.Errorf("the chunks are marked %q, and hold %d bytes", more, len(payload))
	}
}

func TestDetectProtocol(t *testing.T) {
	for want, environments := range map[string][]map[string]string{
		"kitty": {{"TERM": "xterm-kitty"}, {"TERM": "xterm-ghostty"}},
		"iterm": {{"TERM_PROGRAM": "WezTerm"}, {"LC_TERMINAL": "iTerm2"}},
		"sixel": {{"TERM": "foot-extra"}},
		"none":  {{"TERM": "xterm-256color"}, {"LC_TERMINAL": "iTerm2", "TMUX": "1"}},
	} {
		for _, env := range environments {
			if got := detectProtocol(func(name string) string { return env[name] }); got != want {
				t.Errorf("%v gives %s, want %s", env, got, want)
			}
		}
	}
}

func TestSketchKeepsShapesAndColours(t *testing.T) {
	img := image.NewNRGBA(image.Rect(0, 0, 6, 4)) // transparent, which counts as paper
	for i := range 4 {
		img.Set(i, i, color.Black)
		img.Set(5, i, color.NRGBA{R: 255, A: 255})
	}
	var data bytes.Buffer
	if err := png.Encode(&data, img); err != nil {
		t.Fatal(err)
	}
	if got, want := sketch(data.Bytes(), screen{colour: true}), "⠑⢄\x1b[38;5;196m⢸\x1b[0m"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := sketch([]byte("<svg/>"), screen{}); got != "" {
		t.Errorf("got %q", got)
	}
}
