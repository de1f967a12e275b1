package vectors

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"npulab/internal/fileio"
	"npulab/internal/lists"
	"npulab/internal/readable"
	"npulab/internal/spell"
	"npulab/internal/version"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

const (
	formatName    = "npulab vectors"
	formatVersion = 1
)

// The files that every folder has.
const (
	manifestFile = "manifest.json"
	headerFile   = "vectors.vh"
	scriptFile   = "instructions.jsonl"
	streamFile   = "instructions.hex"
	layoutsFile  = "layouts.hex"
	writesFile   = "writes.hex"
)

// Manifest describes a folder of vectors. Instructions refer to the entries of its lists by number.
type Manifest struct {
	Format        string `json:"format"`
	FormatVersion int    `json:"format_version"`
	Model         string `json:"model"`
	Device        string `json:"device"`
	// Stream is "descriptors" or "pccx".
	Stream    string `json:"stream"`
	WordBytes int    `json:"word_bytes"`
	// Whole says that the stream is all of a run.
	Whole        bool `json:"whole"`
	Instructions int  `json:"instructions"`
	Writes       int  `json:"writes"`

	GlobalMemory string   `json:"global_memory"`
	Memories     []Memory `json:"memories"`
	Units        []string `json:"units"`
	Operators    []string `json:"operators"`
	Inputs       []Port   `json:"inputs"`
	Outputs      []Port   `json:"outputs"`
	Calls        []Call   `json:"calls"`
	// Operations have what is the same each time that a line of the program runs.
	Operations []Operation     `json:"operations"`
	Layouts    []layout.Layout `json:"layouts"`
	// Files has the SHA-256 of each other file.
	Files map[string]string `json:"files"`

	dir   string
	bytes int64
}

// Memory is one copy of one of the device's memories. The copies of "sram" are "sram.0", "sram.1" and so on, in a row.
type Memory struct {
	Name string `json:"name"`
	// UsedBytes is the end of the highest word in use.
	UsedBytes int `json:"used_bytes"`
	// Image, with .hex or .bin after it, names the files of what it holds at the start. The second has the Segments one after another.
	Image    string    `json:"image,omitempty"`
	Segments []Segment `json:"segments,omitempty"`
}

// Segment is a range of a memory's bytes.
type Segment struct {
	Address int `json:"address"`
	Bytes   int `json:"bytes"`
}

// Port is an input or an output, which lies row-major in a memory.
type Port struct {
	Name    string    `json:"name"`
	Type    npu.DType `json:"type"`
	Shape   []int     `json:"shape"`
	Memory  string    `json:"memory"`
	Address int       `json:"address"`
	// File has an output's bytes.
	File string `json:"file,omitempty"`
}

// Call is a call of the program that is in the stream.
type Call struct {
	Number int `json:"number"`
	// Operator is the model's, and Type its kind.
	Operator string `json:"operator"`
	Type     string `json:"type"`
	// Host says that the host does all of it.
	Host             bool         `json:"host"`
	FirstInstruction int          `json:"first_instruction"`
	Tokens           []tile.Token `json:"tokens,omitempty"`
}

// Operation is a line of the program.
type Operation struct {
	Text string `json:"text"`
	// Line is that of a user's kernel, if it came from one.
	Line string   `json:"line,omitempty"`
	Op   *tile.Op `json:"op"`
}

// String says what was written.
func (m *Manifest) String() string {
	if m == nil {
		return "<no vectors>"
	}
	host := 0
	for _, c := range m.Calls {
		if c.Host {
			host++
		}
	}
	return fmt.Sprintf("%s on %s: %s in %s, %d of them the host's; %s of %v in %s", readable.Line(m.Model), readable.Line(m.Device),
		readable.Plural(int64(m.Instructions), "instruction"), readable.Plural(int64(len(m.Calls)), "call"), host,
		readable.Plural(int64(len(m.Files)+1), "file"), devices.Size(m.bytes), m.dir)
}

func readManifest(dir string) (*Manifest, error) {
	path := filepath.Join(dir, manifestFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no %s; give the folder that 'npusim vectors' wrote", dir, manifestFile)
	} else if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, fileio.Cause(err))
	}
	m, err := parseManifest(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	m.dir = dir
	return m, nil
}

func parseManifest(data []byte) (*Manifest, error) {
	m := new(Manifest)
	err := json.Unmarshal([]byte(fileio.AsText(data)), m)
	if newer := version.CheckFormat("the manifest", m.FormatVersion, formatVersion); m.Format == formatName && newer != nil {
		return nil, newer
	}
	switch {
	case err != nil:
	case m.Format != formatName || m.FormatVersion < 1:
		err = errors.New("it names no format of ours")
	case slices.ContainsFunc(m.Layouts, func(l layout.Layout) bool { return len(l.Axes) != tile.MaxRank || l.Validate() != nil }):
		err = errors.New("a layout is out of range")
	default:
		_, err = m.memory(m.GlobalMemory)
	}
	for name := range m.Files {
		if name != filepath.Base(name) || !filepath.IsLocal(name) {
			err = fmt.Errorf("its file %q is not in the folder", name)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("it is no manifest of vectors: %w; export them again", err)
	}
	return m, nil
}

// memory returns the number of a memory.
func (m *Manifest) memory(name string) (int, error) {
	if id := slices.IndexFunc(m.Memories, func(x Memory) bool { return x.Name == name }); id >= 0 {
		return id, nil
	}
	return 0, fmt.Errorf("there is no memory %q%s", readable.Name(name, 40), spell.HintOrList(name, lists.Map(m.Memories, func(x Memory) string { return x.Name })))
}

// numbers maps each memory's name to its number.
func (m *Manifest) numbers() map[string]int {
	numbers := map[string]int{}
	for id, memory := range m.Memories {
		numbers[memory.Name] = id
	}
	return numbers
}
