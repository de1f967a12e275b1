package zoo

import "testing"

// The Llamas' parameters are the totals of their published checkpoints. With one token, each
// weight but the embeddings and gains is one MAC, and attention adds two for each element of a query.
func TestLanguageModelCounts(t *testing.T) {
	// pccx's table of Gemma 3N's matrices sums to this. It leaves out AltUp's router, which runs twice a layer, and its 4 x 4 mixing.
	const gemmaMatrices, gemmaAltUp = 4_485_545_984, 35 * (2048*4 + 4*16 + 4*4)
	const gemmaGains = 35*(8*2048+256) + 20*256 + 2048 + 256
	for name, want := range map[string]Counts{
		"llama2-7b":   {6_738_415_616, 6_738_415_616 - 32000*4096 - 65*4096 + 32*2*4096},
		"llama3-70b":  {70_553_706_496, 70_553_706_496 - 128256*8192 - 161*8192 + 80*2*8192},
		"gemma3n-e4b": {gemmaMatrices + gemmaAltUp + gemmaGains + 262144*8960, gemmaMatrices + gemmaAltUp + 35*(2048*4+4*4*2048+2*2048)},
	} {
		m, err := LanguageModel(name)
		if err != nil {
			t.Fatal(err)
		}
		g, err := m.Plain(map[string][]int{"input_ids": {1, 1}})
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Count(g); err != nil || got != want {
			t.Errorf("%s has %+v, want %+v: %v", name, got, want, err)
		}
	}
}
