package sim_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"npulab/npu/compiler"
	"npulab/npu/program"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/synth"
)

func TestRandomProgramsSurviveTheirFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for seed := range *seeds / 4 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			check := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			p, feed := synth.Program(t, seed)
			want := agree(t, p, feed)
			check(p.Save(path))
			loaded, err := program.Load(path)
			check(err)
			got := agree(t, loaded, feed)
			for name := range want.Outputs {
				if !ref.Compare(got.Outputs[name], want.Outputs[name]).Identical {
					t.Errorf("output %s changed", name)
				}
			}

			check(got.Profile.Save(path + ".json"))
			saved, err := sim.LoadProfile(path + ".json")
			check(err)
			fromShapes, err := compiler.Compile(saved.Graph, loaded.Device)
			check(err)
			timed, err := sim.Time(fromShapes)
			check(err)
			for _, profile := range []*sim.Profile{saved, timed} {
				if profile.String() != want.Profile.String() {
					t.Errorf("got\n%v\nwant\n%v", profile, want.Profile)
				}
			}
		})
	}
}
