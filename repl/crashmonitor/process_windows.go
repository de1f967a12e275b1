package crashmonitor

import (
	"net"
	"syscall"
)

func start(string) (stop func())                  { return func() {} }
func send(byte, []byte, []syscall.Conn) bool      { return false }
func serve(func([]byte, []net.Conn), func(Crash)) {}
