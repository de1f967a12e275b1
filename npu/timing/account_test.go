package timing_test

import (
	"reflect"
	"testing"

	"npulab/npu/program"
	"npulab/npu/tile"
	"npulab/npu/timing"
	"npulab/test/synth"
)

func accounts(t *testing.T, p *program.Program, stepped bool) (*timing.Result, [][]timing.Account) {
	t.Helper()
	timer, err := timing.NewTimer(p.Device)
	if err != nil {
		t.Fatal(err)
	}
	timer.Stepped = stepped
	result, accounts, err := timer.Accounts(t.Context(), p)
	if err != nil {
		t.Fatal(err)
	}
	return result, accounts
}

func TestAccountsAreExactAndAddUp(t *testing.T) {
	seen := map[timing.Cause]bool{}
	for seed := range *seeds / 4 {
		p, _ := synth.Program(t, seed)
		result, fast := accounts(t, p, false)
		if _, slow := accounts(t, p, true); !reflect.DeepEqual(fast, slow) {
			t.Fatalf("seed %d: skipping gives\n%v\nand stepping\n%v\n%v", seed, fast, slow, p)
		}
		if plain := timed(t, p, false); !reflect.DeepEqual(result, plain) {
			t.Fatalf("seed %d: keeping accounts changes the timing", seed)
		}
		for i, call := range result.Calls {
			critical, busy, stalled := call.Cycles-timing.Cycles(p.Device.CallCycles), sum(call.Busy), sum(call.Stalled)
			for _, a := range fast[i] {
				if critical, seen[a.Cause] = critical-a.Critical, true; a.Stmt.Kind == tile.Do {
					busy -= a.Spent
				} else {
					stalled -= a.Spent
				}
			}
			if critical != 0 || busy != 0 || stalled != 0 {
				t.Fatalf("seed %d, call %d: the accounts miss %d critical, %d busy and %d stalled cycles", seed, i, critical, busy, stalled)
			}
		}
	}
	if len(seen) != 5 {
		t.Errorf("the programs show only the causes %v", seen)
	}
}

func sum(cycles []timing.Cycles) (total timing.Cycles) {
	for _, c := range cycles {
		total += c
	}
	return total
}
