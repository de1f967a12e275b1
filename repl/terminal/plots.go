package terminal

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image/png"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mattn/go-sixel"

	"npulab/internal/fileio"
	"npulab/internal/spell"
	"npulab/repl/output"
)

// picture is the image in a bundle.
type picture struct {
	extension string
	data      []byte
}

func findPicture(b output.Bundle) (picture, bool) {
	for _, form := range [][2]string{{"image/png", ".png"}, {"image/jpeg", ".jpg"}, {"image/svg+xml", ".svg"}} {
		if data, ok := b[form[0]]; ok {
			return picture{form[1], data}, true
		}
	}
	return picture{}, false
}

// imageProtocols write a PNG image in terminals' own escapes.
var imageProtocols = map[string]func(w io.Writer, png []byte) error{
	"kitty": drawKitty,
	"iterm": drawITerm,
	"sixel": drawSixel,
	"none":  nil,
}

// plots draws pictures or saves them.
type plots struct {
	draw   func(io.Writer, []byte) error // nil if the terminal cannot
	dir    string
	always bool // the user named a folder, so pictures that are drawn are saved too
	saved  int
}

func (p *plots) configure(out screen, dir string) (err error) {
	name := strings.ToLower(os.Getenv("NPULAB_IMAGES"))
	if name == "" && out.live {
		name = detectProtocol(os.Getenv)
	}
	draw, known := imageProtocols[name]
	if !known && name != "" {
		names := slices.Sorted(maps.Keys(imageProtocols))
		return fmt.Errorf("NPULAB_IMAGES is %q%s", name, spell.HintOrList(name, names))
	}
	p.draw, p.always = draw, dir != ""
	if p.always {
		p.dir, err = filepath.Abs(dir)
	}
	return err
}

func detectProtocol(getenv func(string) string) string {
	terminal, program := getenv("TERM"), getenv("TERM_PROGRAM")
	switch {
	case getenv("TMUX") != "" || getenv("STY") != "": // these pass on the outer terminal's variables, but not images
		return "none"
	case strings.Contains(terminal, "kitty") || strings.Contains(terminal, "ghostty"):
		return "kitty"
	case program == "iTerm.app" || program == "WezTerm" || program == "mintty" || getenv("LC_TERMINAL") == "iTerm2":
		return "iterm"
	case strings.Contains(terminal, "sixel") || strings.HasPrefix(terminal, "foot") || strings.HasPrefix(terminal, "mlterm"):
		return "sixel"
	}
	return "none"
}

func (p *plots) drawInline(w io.Writer, pic picture) bool {
	var escapes bytes.Buffer
	if p.draw == nil || pic.extension != ".png" || p.draw(&escapes, pic.data) != nil {
		return false
	}
	fmt.Fprintln(w, &escapes)
	return true
}

func (p *plots) save(pic picture) (path string, err error) {
	if p.dir == "" {
		p.dir, err = os.MkdirTemp("", "npulab-plots-")
	} else {
		err = os.MkdirAll(p.dir, 0o777)
	}
	if err != nil {
		return "", fmt.Errorf("cannot save a plot; name another folder with --plots: %w", err)
	}
	p.saved++
	path = filepath.Join(p.dir, fmt.Sprintf("plot-%d%s", p.saved, pic.extension))
	return path, fileio.WriteBytesAtomic(path, pic.data)
}

// drawKitty follows https://sw.kovidgoyal.net/kitty/graphics-protocol/.
func drawKitty(w io.Writer, png []byte) error {
	const chunk = 4096
	keys := "a=T,f=100,q=2,"
	for text := base64.StdEncoding.EncodeToString(png); text != ""; keys = "" {
		n := min(chunk, len(text))
		fmt.Fprintf(w, "\x1b_G%sm=%d;%s\x1b\\", keys, min(1, len(text)-n), text[:n])
		text = text[n:]
	}
	return nil
}

// drawITerm follows https://iterm2.com/documentation-images.html.
func drawITerm(w io.Writer, png []byte) error {
	_, err := fmt.Fprintf(w, "\x1b]1337;File=inline=1;size=%d:%s\a", len(png), base64.StdEncoding.EncodeToString(png))
	return err
}

func drawSixel(w io.Writer, data []byte) error {
	decoded, err := png.Decode(bytes.NewReader(data))
	if err != nil {
		return err
	}
	return sixel.NewEncoder(w).Encode(decoded)
}
