package scalesim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"npulab/internal/fileio"
	"npulab/internal/readable"
	"npulab/internal/spell"
	"npulab/npu/devices"
	"npulab/sim/internal/csvrows"
)

// Limits of a configuration.
const (
	maxSide  = 1 << 16
	maxKiB   = 1 << 30
	maxWords = 1 << 26 // a cycle
)

// Config is the machine of a SCALE-Sim config file.
type Config struct {
	// RunName names the folder of the reports.
	RunName    string
	Rows, Cols int
	Dataflow   devices.Dataflow
	// Ifmap, Filter and Ofmap are the three SRAMs.
	Ifmap, Filter, Ofmap SRAM
	// Sparse says that the array skips the zeros of each layer's Sparsity.
	Sparse bool
	// Unknown lists the file's keys that SCALE-Sim does not read either.
	Unknown []string
}

// SRAM is a double-buffered memory, and its port to DRAM.
type SRAM struct {
	// KiB is its size in units of 1,024 words.
	KiB int
	// Bandwidth limits the port, in words a cycle. With 0, the port is as fast as the array needs.
	Bandwidth int
}

// ReadConfig reads a config file of SCALE-Sim v2 or v3. It refuses, by name, an option that is not modelled.
func ReadConfig(path string) (*Config, error) {
	text, err := fileio.ReadText(path)
	if err != nil {
		return nil, err
	}
	c, err := parseConfig(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// unmodelled are the switches that must be off.
var unmodelled = [][2]string{
	{"IfmapCustomLayout", "a custom layout, with its bank conflicts,"},
	{"FilterCustomLayout", "a custom layout, with its bank conflicts,"},
	{"UseRamulatorTrace", "DRAM timing from Ramulator"},
}

// inert keys change no figure while those switches are off.
var inert = []string{
	"IfmapOffset", "FilterOffset", "OfmapOffset", "ReadRequestBuffer", "WriteRequestBuffer", "TopologyCsvLoc",
	"IfmapSRAMBankNum", "IfmapSRAMBankPort", "FilterSRAMBankNum", "FilterSRAMBankPort",
	"SparseRep", "BlockSize", "RandomNumberGeneratorSeed",
}

func parseConfig(text string) (*Config, error) {
	f := readINI(text)
	c := &Config{
		RunName: cmp.Or(f.text("run_name"), "scale_run"),
		Rows:    f.count("ArrayHeight", maxSide), Cols: f.count("ArrayWidth", maxSide),
		Dataflow: devices.Dataflow(f.choice("Dataflow", "", "ws", "os", "is")),
		Ifmap:    SRAM{KiB: f.count("IfmapSramSzkB", maxKiB)},
		Filter:   SRAM{KiB: f.count("FilterSramSzkB", maxKiB)},
		Ofmap:    SRAM{KiB: f.count("OfmapSramSzkB", maxKiB)},
	}
	if !isFolderName(c.RunName) {
		f.fail("run_name", "it must be a folder's name, not a path")
	}
	for _, option := range unmodelled {
		if f.choice(option[0], "false", "false", "true") == "true" {
			f.fail(option[0], option[1]+" is not modelled; set it to false, or use SCALE-Sim")
		}
	}
	c.Sparse = f.choice("SparsitySupport", "false", "false", "true") == "true"
	if strings.EqualFold(f.text("OptimizedMapping"), "true") && c.Sparse {
		f.fail("OptimizedMapping", "a random sparsity for each filter is not modelled; set it to false, and give each layer a ratio such as 2:4")
	}
	if f.text("MemoryBanks") != "" && f.count("MemoryBanks", maxSide) > 1 {
		f.fail("MemoryBanks", "more than one bank is not modelled; set it to 1, or use SCALE-Sim")
	}
	limited := f.choice("InterfaceBandwidth", "calc", "calc", "user") == "user"
	// Since v3, Bandwidth limits only the writes.
	ports := []string{"IfmapSRAMBankBandwidth", "FilterSRAMBankBandwidth", "Bandwidth"}
	for i, sram := range []*SRAM{&c.Ifmap, &c.Filter, &c.Ofmap} {
		if f.text(ports[i]) == "" {
			ports[i] = "Bandwidth"
		}
		if limited {
			sram.Bandwidth = f.count(ports[i], maxWords)
		}
	}
	c.Unknown = f.unknown()
	return c, f.err
}

func isFolderName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, `/\`)
}

func (c *Config) validate() error {
	if c == nil {
		return errors.New("the config is nil")
	}
	if min(c.Rows, c.Cols) < 1 || max(c.Rows, c.Cols) > maxSide {
		return fmt.Errorf("the config's Rows and Cols must be from 1 to %d", maxSide)
	}
	if _, ok := mappings[c.Dataflow]; !ok {
		return fmt.Errorf("the config's Dataflow must be ws, os or is, not %q", c.Dataflow)
	}
	for _, s := range c.srams() {
		if s.KiB < 1 || s.KiB > maxKiB || s.Bandwidth < 0 || s.Bandwidth > maxWords {
			return fmt.Errorf("each SRAM needs KiB from 1 to %d, and a Bandwidth from 0 to %d", maxKiB, maxWords)
		}
	}
	return nil
}

func (c *Config) srams() [3]SRAM { return [3]SRAM{ifmap: c.Ifmap, filter: c.Filter, ofmap: c.Ofmap} }

// ini is a file's settings, with the first fault found in them. No key is used in two sections, so those do not matter.
type ini struct {
	settings []setting
	byKey    map[string]int
	asked    []string
	err      error
}

type setting struct {
	key, value string
	line       int
}

func readINI(text string) *ini {
	f := &ini{byKey: map[string]int{}}
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || strings.ContainsAny(line[:1], "#;[") {
			continue
		}
		at := strings.IndexAny(line, ":=")
		if at < 0 {
			f.err = fmt.Errorf("line %d: %q is not a setting such as ArrayHeight: 32", i+1, readable.Name(line, 40))
			break
		}
		value, _, _ := strings.Cut(strings.NewReplacer(" ;", " #", "\t", " ").Replace(line[at+1:]), " #")
		s := setting{strings.TrimSpace(line[:at]), strings.Trim(strings.TrimSpace(value), `"'`), i + 1}
		if earlier, ok := f.byKey[strings.ToLower(s.key)]; ok && f.settings[earlier].value != s.value {
			f.err = fmt.Errorf("line %d: %s is already set on line %d", s.line, s.key, f.settings[earlier].line)
			break
		}
		f.byKey[strings.ToLower(s.key)] = len(f.settings)
		f.settings = append(f.settings, s)
	}
	return f
}

func (f *ini) text(key string) string {
	f.asked = append(f.asked, key)
	if i, ok := f.byKey[strings.ToLower(key)]; ok {
		return f.settings[i].value
	}
	return ""
}

func (f *ini) fail(key, why string) {
	if i, ok := f.byKey[strings.ToLower(key)]; ok {
		s := f.settings[i]
		f.err = cmp.Or(f.err, fmt.Errorf("line %d: %s is %q: %s", s.line, key, readable.Name(s.value, 40), why))
	} else {
		f.err = cmp.Or(f.err, fmt.Errorf("%s is %w", key, errMissing))
	}
}

var errMissing = errors.New("missing")

func (f *ini) count(key string, most int) int {
	text := f.text(key)
	if key == "Bandwidth" {
		text, _, _ = strings.Cut(text, ",") // SCALE-Sim uses the first of a list
	}
	n, ok := csvrows.Count(strings.TrimSpace(text), most)
	if !ok {
		f.fail(key, fmt.Sprintf("give a whole number from 1 to %d", most))
	}
	return n
}

func (f *ini) choice(key, fallback string, choices ...string) string {
	value := cmp.Or(strings.ToLower(f.text(key)), fallback)
	if !slices.Contains(choices, value) {
		f.fail(key, "give one of "+strings.Join(choices, ", "))
	}
	return value
}

// unknown returns the keys that nothing asked for. One that is nearly a key that the file lacks is a fault.
func (f *ini) unknown() (keys []string) {
	lacking := slices.DeleteFunc(slices.Clone(f.asked), func(key string) bool {
		_, ok := f.byKey[strings.ToLower(key)]
		return ok
	})
	known := slices.Concat(f.asked, inert)
	for _, s := range f.settings {
		if slices.ContainsFunc(known, func(key string) bool { return strings.EqualFold(key, s.key) }) {
			continue
		}
		if hint := spell.Hint(s.key, lacking); hint != "" && (f.err == nil || errors.Is(f.err, errMissing)) {
			f.err = fmt.Errorf("line %d: unknown key %q%s", s.line, s.key, hint)
		}
		keys = append(keys, s.key)
	}
	return keys
}
