package layout

import (
	"slices"
	"testing"

	"npulab/npu"
)

func TestStridedNibblesAreUnpacked(t *testing.T) {
	from, to := Whole([]byte{0x81, 0x7f, 0x20}, npu.I4, Dense(2, 3)), Whole(make([]byte, 2), npu.I8, Dense(2, 1))
	for column, want := range [][]byte{{1, 7}, {0xf8, 0}, {0xff, 2}} {
		from.Origin[2], from.Extent[2] = column, 1
		if new(Copier).Copy(&to, &from); !slices.Equal(to.Data, want) {
			t.Errorf("column %d is %x, want %x", column, to.Data, want)
		}
	}
}
