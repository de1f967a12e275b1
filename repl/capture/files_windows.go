package capture

import (
	"os"

	"golang.org/x/sys/windows"
)

// blockedState is how a stack dump describes a goroutine that waits on a pipe.
const blockedState = "[syscall"

// redirect makes the standard handle numbered fd on Unix lead to the file to.
func redirect(fd int, to *os.File) (original *os.File, restore func(), err error) {
	id := uint32(windows.STD_OUTPUT_HANDLE)
	if original = os.Stdout; fd == 2 {
		id, original = windows.STD_ERROR_HANDLE, os.Stderr
	}
	restore = func() { _ = windows.SetStdHandle(id, windows.Handle(original.Fd())) }
	return original, restore, windows.SetStdHandle(id, windows.Handle(to.Fd()))
}

func duplicate(f *os.File, name string) (*os.File, error) {
	var handle windows.Handle
	self := windows.CurrentProcess()
	err := windows.DuplicateHandle(self, windows.Handle(f.Fd()), self, &handle, 0, false, windows.DUPLICATE_SAME_ACCESS)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(handle), name), nil
}

// isEmpty cannot look: Windows makes a peek at a pipe wait for the read in
// progress. A read that lasts a whole poll interval is taken for proof.
func isEmpty(*os.File) bool { return true }
