package onnx

// microsoftImporters has a row for each operator of the domain com.microsoft.
var microsoftImporters = map[string]importer{}
