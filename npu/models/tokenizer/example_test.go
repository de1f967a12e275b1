package tokenizer_test

import (
	"fmt"
	"log"

	"npulab/npu/models/tokenizer"
)

func Example() {
	t, err := tokenizer.New(tokenizer.Vocabulary{Model: "gpt2", Pre: "gpt-2", Tokens: []string{"a", "b", "ab"}, Merges: []string{"a b"}})
	if err != nil {
		log.Fatal(err)
	}
	ids := t.Encode("abba")
	fmt.Println(ids, t.Decode(ids))
	// Output: [2 1 0] abba
}
