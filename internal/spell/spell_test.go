package spell

import "testing"

func TestNearest(t *testing.T) {
	names := []string{"systolic", "xc7z020", "pccx-v002", "a"}
	for typed, want := range map[string]string{
		"sistolic": "systolic", "XC7Z02": "xc7z020", "pccx_v2": "pccx-v002", "banana": "", "b": "", "": "",
	} {
		if got := Nearest(typed, names); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", typed, got, want)
		}
	}
}
