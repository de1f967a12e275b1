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
