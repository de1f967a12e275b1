package scratch

func startJanitor(string) (dismiss func()) { return func() {} }
