package kernel_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"npulab/kernel"
)

func ExampleInstall() {
	prefix, err := os.MkdirTemp("", "environment")
	if err != nil {
		log.Fatal(err)
	}
	dir, err := kernel.Install(prefix)
	fmt.Println(filepath.Base(dir), err, os.RemoveAll(prefix))
	// Output: npulab <nil> <nil>
}
