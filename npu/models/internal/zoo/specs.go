package zoo

import (
	"embed"
	"strings"

	"npulab/npu"
	"npulab/npu/models/internal/spec"
)

// specs are in the format that users write.
//
//go:embed specs/*.yaml
var specs embed.FS

func init() {
	files, _ := specs.ReadDir("specs")
	for _, file := range files {
		register(strings.TrimSuffix(file.Name(), ".yaml"), buildSpec)
	}
}

func buildSpec(name string, shapes map[string][]int) (*npu.Graph, error) {
	text, err := specs.ReadFile("specs/" + name + ".yaml")
	if err != nil {
		return nil, err
	}
	return spec.Parse(name+".yaml", text, spec.Options{Name: name, Shapes: shapes})
}
