package kernel

import "golang.org/x/sys/windows"

// aliveCheck takes a handle, which is what JPY_PARENT_PID holds on Windows.
func aliveCheck(handle int) func() bool {
	return func() bool {
		event, err := windows.WaitForSingleObject(windows.Handle(handle), 0)
		return err != nil || event != windows.WAIT_OBJECT_0
	}
}
