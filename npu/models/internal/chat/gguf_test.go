package chat

import (
	"encoding/binary"
	"testing"

	"npulab/npu/models/internal/gguf"
)

func TestAGGUFFileHasATemplate(t *testing.T) {
	const u32, text, list = uint32(4), uint32(8), uint32(9)
	data := []byte("GGUF")
	for _, item := range []any{
		uint32(3), uint64(0), uint64(4), // the version, the tensors and the keys
		"tokenizer.chat_template", text, "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}",
		"tokenizer.ggml.tokens", list, text, uint64(2), "a", "<s>",
		"tokenizer.ggml.bos_token_id", u32, uint32(1),
		"tokenizer.ggml.eos_token_id", u32, uint32(2), // no token has it
		make([]byte, 32),
	} {
		if s, ok := item.(string); ok {
			data, item = binary.LittleEndian.AppendUint64(data, uint64(len(s))), []byte(s)
		}
		data, _ = binary.Append(data, binary.LittleEndian, item)
	}
	f, err := gguf.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := FromGGUF(f).Render(t.Context(), []Message{{"user", "Hi"}}, true); got != "<s>Hi" {
		t.Errorf("got %q, %v", got, err)
	}
}
