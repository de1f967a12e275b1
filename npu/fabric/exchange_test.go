package fabric

import (
	"slices"
	"testing"

	"npulab/npu"
)

func TestPiecesOutliveTheSendersMemory(t *testing.T) {
	attrs := npu.Attrs{"first": 0, "span": 2, "count": 2, "stride": 1, "axis": 0, "split": 1}
	x, _ := npu.FromFloat32s([]float32{1, 2, 3, 4}, 1, 4)
	e := NewExchange(2)
	if err := e.send(collectiveOf("AllToAll", attrs), address{"all_to_all", 0}, attrs, x); err != nil {
		t.Fatal(err)
	}
	clear(x.Bytes())
	if got := e.inboxes[address{"all_to_all", 1}][0].Float32s(); !slices.Equal(got, []float32{3, 4}) {
		t.Errorf("the second chip gets %v", got)
	}
}
