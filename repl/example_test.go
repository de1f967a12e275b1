package repl_test

import (
	"context"
	"fmt"
	"log"

	"npulab/repl"
)

func ExampleSession() {
	session, err := repl.NewSession()
	if err != nil {
		log.Fatal(err)
	}
	for _, code := range []string{"x := 6", "x * 7"} {
		shown, err := session.Run(context.Background(), repl.Cell{Code: code})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s", shown["text/plain"])
	}
	// Output: 42
}
