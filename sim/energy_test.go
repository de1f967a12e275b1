package sim_test

import (
	"encoding/json"
	"strings"
	"testing"

	"npulab/sim"
	"npulab/test/synth"
)

func TestOnlyMissesPayForTheMemoryBehindACache(t *testing.T) {
	parts := func(settings ...string) (cache, hbm sim.EnergyPart) {
		for _, e := range profileOn(twoLayers(), "ascend-a2", settings...).Energy {
			switch e.Name {
			case "hbm cache":
				cache = e
			case "hbm":
				hbm = e
			}
		}
		return cache, hbm
	}
	const weightBytes = 4 * 256 * (256 + 1024)
	if cache, hbm := parts(); cache.Count < weightBytes || !near(cache.DynamicMJ, cache.Count*10e-9) || hbm.Count != 0 {
		t.Errorf("a warm cache gives %+v and %+v", cache, hbm)
	}
	cache, hbm := parts("memories.hbm.cache.size=512KiB")
	if hbm.Count < weightBytes || hbm.Count >= cache.Count || !near(hbm.DynamicMJ, hbm.Count*32e-9) {
		t.Errorf("a cache smaller than the weights gives %+v and %+v", cache, hbm)
	}
}

func TestUnknownEnergyIsNotAZeroInJSON(t *testing.T) {
	p, _ := synth.Program(t, 1)
	if text := string(must(json.Marshal(must(sim.Time(p))))); strings.Contains(text, "energy_mj") {
		t.Errorf("a device that states no energy gives\n%s", text)
	}
}
