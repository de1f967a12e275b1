package devices

import (
	"fmt"
	"strconv"
	"strings"

	"npulab/internal/strictyaml"
)

var deviceFormat = strictyaml.Format{
	Holds:   "device",
	Version: formatVersion,
	IfEmpty: "start from the output of `npusim devices systolic`",
	Advise:  adviseClock,
}

// Parse reads and validates a device file, of this format or an earlier one. Errors name file and line.
func Parse(file string, text []byte) (*Device, error) {
	d := &Device{}
	document, err := deviceFormat.Decode(file, text, d)
	if err == nil {
		err = document.Locate(d.validate())
	}
	if err != nil {
		return nil, err
	}
	d.migrate()
	return d, nil
}

// adviseClock converts a clock that is written with a unit.
func adviseClock(path, value string) string {
	key := path[strings.LastIndexByte(path, '.')+1:]
	for unit, hertz := range map[string]float64{"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9} {
		digits, hasUnit := strings.CutSuffix(squeeze([]byte(value)), unit)
		if number, err := strconv.ParseFloat(digits, 64); hasUnit && err == nil && strings.HasSuffix(key, "_mhz") {
			return fmt.Sprintf("give it in MHz with no unit, as `%s: %.10g`", key, number*hertz/1e6)
		}
	}
	return ""
}
