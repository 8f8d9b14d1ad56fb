// The same sample in every language: the first argument chooses what it does.
package main

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"time"
)

var held [][]byte

func main() {
	switch os.Args[1] {
	case "ask":
		for i := 0; i < 2; i++ {
			var line string
			fmt.Scan(&line)
			fmt.Println("é", line)
		}
	case "rest":
		time.Sleep(300 * time.Millisecond)
		for start := time.Now(); time.Since(start) < 300*time.Millisecond; {
		}
	case "hold":
		for count, _ := strconv.Atoi(os.Args[2]); count > 0; count-- {
			held = append(held, bytes.Repeat([]byte{1}, 1<<20))
		}
	case "grab":
		held = append(held, make([]byte, 1<<47))
	case "hang":
		fmt.Println("a")
		time.Sleep(10 * time.Minute)
	default:
		os.Exit(1)
	}
}
