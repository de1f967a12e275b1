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

func TestOtherNumbersAreAnotherThing(t *testing.T) {
	names := []string{"gpt2", "ascend-950", "ascend-a2", "xc7z020", "w4a16", "i8", "conv2d", "resnet18", "qwen2"}
	for _, typed := range []string{"opt", "gptj", "ascend-910", "ascend-a3", "xc7z010", "w8a16", "f8", "conv3d", "resnet34", "qwen"} {
		if got := Nearest(typed, names); got != "" {
			t.Errorf("Nearest(%q) = %q", typed, got)
		}
	}
}

func TestSlip(t *testing.T) {
	names := []string{"llama", "gemma3", "mistral", "bert-base", "relu", "silu", "Asinh"}
	for typed, want := range map[string]string{
		"lama": "llama", "llamma": "llama", "mistarl": "mistral", "mistrl": "mistral", "Bert_Base": "bert-base",
		"llada": "", "mllama": "", "llama4": "", "gemma3n": "", "gemma33": "", "mixtral": "", "bart-base": "", "elu": "", "selu": "", "Asin": "", "": "",
	} {
		if got := Slip(typed, names); got != Hint(want, names) {
			t.Errorf("Slip(%q) = %q, want %q", typed, got, want)
		}
	}
}
