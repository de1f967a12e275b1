//go:build unix

package fileio

import (
	"os/exec"
	"syscall"
)

// The janitor's input ends when the process does. A child that is still writing may foil the first try.
const janitor = `read line; rm -rf -- "$0" || { sleep 5; rm -rf -- "$0"; }`

func startJanitor(path string) (dismiss func()) {
	command := exec.Command("/bin/sh", "-c", janitor, path)
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of signals to the group
	if _, err := command.StdinPipe(); err != nil || command.Start() != nil {
		return func() {}
	}
	return func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	}
}
