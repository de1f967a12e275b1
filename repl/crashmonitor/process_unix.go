//go:build unix

package crashmonitor

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// A message is a kind, a length and that many bytes. Descriptors travel with the first byte.
const headerBytes, maxDescriptors = 9, 250

var (
	mutex   sync.Mutex
	monitor *net.UnixConn
)

func start(role string) (stop func()) {
	stop, err := launch(role)
	if err != nil {
		return func() {}
	}
	return stop
}

func launch(role string) (stop func(), err error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	textIn, textOut, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	defer textOut.Close()
	command := exec.Command(program)
	command.Env, command.Stderr, command.ExtraFiles = append(os.Environ(), roleVariable+"="+role), os.Stderr, []*os.File{theirs, textIn}
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of signals to the group
	saved, err := duplicateStderr()
	lent, errLent := duplicateStderr() // a cell may close this one
	if err = cmp.Or(err, errLent); err == nil {
		err = command.Start()
	}
	if err != nil {
		return nil, errors.Join(err, ours.Close(), textIn.Close())
	}
	// Assigning through the pointer reaches the packages that have kept it, such as log.
	stderr, before := os.Stderr, *os.Stderr
	*stderr = *lent
	_ = unix.Dup2(int(textOut.Fd()), 2) // both are open
	setMonitor(ours)

	var ready atomic.Bool
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		n, _ := ours.Read(make([]byte, 1))
		ready.Store(n > 0)
		_ = command.Wait()
		setMonitor(nil)
		_ = unix.Dup2(int(saved.Fd()), 2)
		_, _ = io.Copy(saved, textIn) // Pass on the text that the monitor had not read.
		textIn.Close()
		ours.Close()
	}()
	return func() {
		_ = unix.Dup2(int(saved.Fd()), 2) // which ends the monitor's text
		// A short run does not wait for a monitor that is still starting.
		if !ready.Load() || !send(kindStop, nil, nil) {
			_ = command.Process.Kill()
		}
		<-gone
		*stderr = before
		lent.Close()
		saved.Close()
	}, nil
}

func duplicateStderr() (*os.File, error) {
	fd, err := unix.FcntlInt(2, unix.F_DUPFD_CLOEXEC, 3)
	return os.NewFile(uintptr(fd), "/dev/stderr"), err
}

func setMonitor(conn *net.UnixConn) {
	mutex.Lock()
	defer mutex.Unlock()
	monitor = conn
}

func socketPair() (*net.UnixConn, *os.File, error) {
	syscall.ForkLock.RLock()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(pair[0])
		unix.CloseOnExec(pair[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	conn, err := connOf(pair[0])
	if err != nil {
		return nil, nil, err
	}
	return conn.(*net.UnixConn), os.NewFile(uintptr(pair[1]), "notes"), nil
}

// connOf takes over a socket's descriptor.
func connOf(fd int) (net.Conn, error) {
	f := os.NewFile(uintptr(fd), "socket")
	defer f.Close()
	return net.FileConn(f)
}

func send(kind byte, data []byte, conns []syscall.Conn) bool {
	mutex.Lock()
	defer mutex.Unlock()
	if monitor == nil {
		return false
	}
	var descriptors []int
	for _, conn := range conns[:min(len(conns), maxDescriptors)] {
		if raw, err := conn.SyscallConn(); err == nil { // one that has closed is left out
			_ = raw.Control(func(fd uintptr) {
				if copied, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 3); err == nil {
					descriptors = append(descriptors, copied)
				}
			})
		}
	}
	var rights []byte
	if descriptors != nil {
		rights = unix.UnixRights(descriptors...)
	}
	message := append(binary.LittleEndian.AppendUint64([]byte{kind}, uint64(len(data))), data...)
	n, _, err := monitor.WriteMsgUnix(message, rights, nil)
	if err == nil && n < len(message) {
		_, err = monitor.Write(message[n:])
	}
	for _, fd := range descriptors {
		unix.Close(fd)
	}
	return err == nil
}
