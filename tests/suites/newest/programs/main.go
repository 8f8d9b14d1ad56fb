// Uses the system as coursework does, and names each part that worked.
package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"runtime"
	"sync"
	"time"
)

func must[T any](value T, err error) T {
	check(err == nil, err)
	return value
}

func check(holds bool, what any) {
	if !holds {
		panic(what)
	}
}

func main() {
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() { runtime.LockOSThread(); runtime.GC() })
	}
	group.Wait()
	fmt.Println("threads")

	check(string(must(exec.Command("echo", "hi").Output())) == "hi\n", "output")
	sleeper := exec.Command("sleep", "60")
	check(sleeper.Start() == nil && sleeper.Process.Kill() == nil && sleeper.Wait() != nil, "kill")
	fmt.Println("processes")

	folder := must(os.MkdirTemp("", "a"))
	root := must(os.OpenRoot(folder))
	check(root.WriteFile("a", []byte("hi"), 0o644) == nil && root.Chmod("a", 0o600) == nil, "write")
	check(os.CopyFS("copy", root.FS()) == nil && os.RemoveAll(folder) == nil, "copy")
	fmt.Println("files")

	<-time.After(10 * time.Millisecond)
	fmt.Println("timers")

	listener := must(net.Listen("tcp", "localhost:8000"))
	go func() {
		peer := must(listener.Accept())
		must(io.Copy(peer, must(os.Open("copy/a"))))
		peer.Close()
	}()
	check(string(must(io.ReadAll(must(net.Dial("tcp", "localhost:8000"))))) == "hi", "answer")
	fmt.Println("async")

	check(time.Unix(0, 0).In(must(time.LoadLocation("Europe/Paris"))).Hour() == 1, "zone")
	check(rand.Text() != rand.Text() && must(user.Current()).Username != "", "identity")
	fmt.Println("libraries")
}
