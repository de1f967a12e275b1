// Command gen does the work of protoc and protoc-gen-go on one schema, with Go alone:
//
//	gen FOLDER FILE.proto
package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/bufbuild/protocompile"
	gengo "google.golang.org/protobuf/cmd/protoc-gen-go/internal_gengo"
	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/pluginpb"
)

func main() {
	folder, schema := os.Args[1], os.Args[2]
	compiler := protocompile.Compiler{Resolver: &protocompile.SourceResolver{ImportPaths: []string{folder}}, SourceInfoMode: protocompile.SourceInfoStandard}
	parsed := must(compiler.Compile(context.Background(), schema))[0]
	request := &pluginpb.CodeGeneratorRequest{FileToGenerate: []string{schema}}
	request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(parsed))
	plugin := must(protogen.Options{}.New(request))
	code := must(gengo.GenerateFile(plugin, plugin.Files[0]).Content())
	must(0, os.WriteFile(filepath.Join(folder, filepath.Base(plugin.Files[0].GeneratedFilenamePrefix)+".pb.go"), code, 0o666))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
