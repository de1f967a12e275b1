package fileio

func startJanitor(string) (dismiss func()) { return func() {} }
