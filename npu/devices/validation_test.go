package devices

import (
	"strings"
	"testing"
)

func TestAClaimHoldsOnlyForItsFigures(t *testing.T) {
	check := func(d *Device, want string) {
		t.Helper()
		if got := d.Validated(); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	d := get(t, "systolic")
	claim := d.Validation.Summary
	check(d, claim)
	for path, value := range map[string]string{"units.array.matrix.rows": "16", "units.array.matrix.fill_cycles": "0", "memories.dram.bandwidth": "192GB/s"} {
		edited := d.Clone()
		if err := edited.Set(path, value); err != nil {
			t.Fatal(err)
		}
		check(edited, "not validated")
	}
	d.Name = "mine"
	check(d, "unconfirmed")
	d.Validation.Digest = d.Digest()
	saved, err := Parse("mine.yaml", []byte(d.String()))
	if err != nil {
		t.Fatal(err)
	}
	check(saved, claim)
	saved.ClockMHz++
	check(saved, "not validated")
	saved.Validation = nil
	check(saved, "not compared")
}

func TestAnExpectedErrorLapsesWithItsClaim(t *testing.T) {
	d := get(t, "xczu7ev")
	d.Validation = &Validation{Summary: "20 products", ErrorPercent: new(0.0), Error90Percent: new(12.5), Digest: d.Digest()}
	d, err := Parse("mine.yaml", []byte(d.String()))
	if err != nil {
		t.Fatal(err)
	}
	if median, ninety := d.ExpectedError(); median == nil || ninety == nil || *median != 0 || *ninety != 12.5 {
		t.Errorf("got %v and %v, want 0 and 12.5", median, ninety)
	}
	for name, edit := range map[string]func(*Device){
		"an edited figure": func(d *Device) { d.ClockMHz++ },
		"no digest":        func(d *Device) { d.Validation.Digest = "" },
		"no claim":         func(d *Device) { d.Validation = nil },
	} {
		edited := d.Clone()
		edit(edited)
		if median, ninety := edited.ExpectedError(); median != nil || ninety != nil {
			t.Errorf("with %s, the error still holds", name)
		}
	}
	for _, c := range []struct{ old, faulty, want string }{
		{"error_percent: 0", "error_percent: -1", "error_percent: must be between 0"},
		{"error_percent: 0", "error_percent: .nan", "error_percent"},
		{"error_percent: 0", "error_percent: 13", "error_90_percent: must be at least"},
		{"  error_percent: 0\n", "", "error_percent: is missing"},
		{"summary: 20 products", `summary: ""`, "summary: is missing"},
		{"format_version: 6", "format_version: 3", "needs `format_version: 4`"},
	} {
		if _, err := Parse("mine.yaml", []byte(strings.Replace(d.String(), c.old, c.faulty, 1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: error = %v, want %q", c.faulty, err, c.want)
		}
	}
}
