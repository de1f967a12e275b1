package main

import (
	"testing"

	"npulab/sim"
)

func TestProfileWhy(t *testing.T) {
	workspace(t)
	text := succeed(t, "profile --spec net.onnx --board systolic --systolic 8 --why --json")
	checkKeys(t, decode[object](t, text))
	profile, critical := decode[sim.Profile](t, text), int64(0)
	for _, share := range profile.Why.CriticalPath {
		critical += share.Cycles
	}
	if critical != profile.TotalCycles {
		t.Errorf("the critical path has %d of the %d cycles", critical, profile.TotalCycles)
	}
	write(t, "p.json", []byte(text))
	contains(t, succeed(t, "profile show p.json"), "Critical path", "waiting for", "Cycles by line")
	fail(t, 2, "profile --spec net.onnx --all-boards --why", "one --board")
}
