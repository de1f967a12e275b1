package devices

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"npulab/internal/strictyaml"
)

// Validation says how far a device's figures have been held against measurements.
type Validation struct {
	Summary string `yaml:"summary"`
	// ErrorPercent is the cross-validated median of |simulated/measured − 1|, in percent.
	ErrorPercent *float64 `yaml:"error_percent,omitempty"`
	// Error90Percent is the error that nine points in ten stay within.
	Error90Percent *float64 `yaml:"error_90_percent,omitempty"`
	// Digest is the [Device.Digest] of the figures that the summary is about. A built-in device needs none.
	Digest string `yaml:"digest,omitempty"`
}

// earlierBuiltIns has the digests of built-in devices as they once were, of which users and artifacts keep copies.
var earlierBuiltIns = map[string][]string{
	"ascend-950": {"84973c5c04f8", "5569d02fce53", "6be7fa6b4d3f", "4ad63f86e1ce"}, "ascend-a2": {"9103e30b1992", "855753024cb6", "3edfe81f0374"},
	"npu3720": {"25620826eb34", "6441b9341a49", "64ff3832ec0a", "872f8dbd6fc7"}, "systolic": {"c245fee13205"}, "xc7z020": {"3c29422729ec", "65274f6afb02"},
}

// Validated says in a sentence how far the device has been validated.
// A claim holds only for the figures that it was made about, and so not after an edit or in a sweep.
func (d *Device) Validated() string {
	v := d.Validation
	if v == nil || v.Summary == "" {
		return "not compared with any measurement"
	}
	if one := *d; d.Chips > 1 {
		one.Chips = 0
		return "the links are not compared with any measurement; one chip: " + one.Validated()
	}
	switch d.claimedDigest() {
	case d.Digest():
		return v.Summary
	case "":
		return "unconfirmed, since the figures may have been edited; the file says: " + v.Summary
	}
	return "not validated with these figures; before they were edited: " + v.Summary
}

// ExpectedError returns the errors of [Validation], in percent, while the claim holds for the device's figures.
// Each is nil otherwise, or if the claim does not give it.
func (d *Device) ExpectedError() (median, ninety *float64) {
	v := d.Validation
	if v == nil || v.ErrorPercent == nil || d.claimedDigest() != d.Digest() {
		return nil, nil
	}
	if v.Error90Percent != nil {
		ninety = new(*v.Error90Percent)
	}
	return new(*v.ErrorPercent), ninety
}

// claimedDigest returns the digest of the figures that the claim is about, or "" if nothing says which they are.
func (d *Device) claimedDigest() string {
	if d.Validation.Digest != "" || !slices.Contains(Names(), d.Name) {
		return d.Validation.Digest
	}
	if actual := d.Digest(); slices.Contains(earlierBuiltIns[d.Name], actual) {
		return actual
	}
	if original, err := Get(d.Name); err == nil && reflect.DeepEqual(original.Validation, d.Validation) {
		return original.Digest()
	}
	return ""
}

func (v *validator) validation(c *Validation) {
	if c == nil || c.ErrorPercent == nil && c.Error90Percent == nil {
		return
	}
	const median, ninety = "validation.error_percent", "validation.error_90_percent"
	if !v.require(c.ErrorPercent != nil, median, "is missing; give the median error beside `error_90_percent`") {
		return
	}
	v.since(4, median)
	v.require(c.Summary != "", "validation.summary", "is missing; say on which measurements the error was found")
	v.require(c.Error90Percent == nil || *c.Error90Percent >= *c.ErrorPercent, ninety, "must be at least `error_percent`, which is the median")
}

// Digest identifies the device's figures. Its name, its prose and the order of its keys do not count,
// nor do the links of a single chip.
func (d *Device) Digest() string {
	figures := *d
	figures.FormatVersion, figures.Name, figures.Description, figures.Validation = 0, "", "", nil
	if d.Chips <= 1 {
		figures.Links, figures.Chips = nil, 0
	}
	var lines []string
	eachFigure("", reflect.ValueOf(figures), func(path string, v reflect.Value) {
		line := fmt.Sprintf("%s=%#v", path, v)
		// Digests in users' files are of the flag that this value took the place of.
		lines = append(lines, strings.Replace(line, `.lifetime="instruction"`, ".fifo=true", 1))
	})
	slices.Sort(lines)
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(lines, "\n"))))
}

var structKeys sync.Map

// keysOf remembers the keys of a struct's fields, since a device is validated several times in each compilation.
func keysOf(t reflect.Type) []string {
	if keys, ok := structKeys.Load(t); ok {
		return keys.([]string)
	}
	keys := make([]string, t.NumField())
	for i := range keys {
		keys[i] = strictyaml.Key(t.Field(i))
	}
	structKeys.Store(t, keys)
	return keys
}

// eachFigure leaves out unset fields, so that a digest outlives additions to the format.
func eachFigure(path string, v reflect.Value, visit func(path string, v reflect.Value)) {
	if v.IsZero() {
		return
	}
	switch v = reflect.Indirect(v); {
	case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[Rate]():
		for i, key := range keysOf(v.Type()) {
			if field := v.Field(i); !field.IsZero() {
				eachFigure(join(path, key), field, visit)
			}
		}
	case v.Kind() == reflect.Map || v.Kind() == reflect.Slice:
		names, fields := children(v)
		for i, name := range names {
			eachFigure(join(path, name), fields[i].value, visit)
		}
	default:
		visit(path, v)
	}
}
