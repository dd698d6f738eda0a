// Spends a moment in a goroutine, in the collector and in the vDSO.
package main

import (
	"runtime"
	"time"
)

const moment = 60 * time.Millisecond

var sum int

//go:noinline
func spin() {
	for start := time.Now(); time.Since(start) < moment; {
		for i := 0; i < 1000000; i++ {
			sum += i
		}
	}
}

//go:noinline
func recurse(depth int) {
	if depth > 1 {
		recurse(depth - 1)
	} else {
		spin()
	}
}

//go:noinline
func clock() {
	for start := time.Now(); time.Since(start) < moment; {
	}
}

func main() {
	done := make(chan bool)
	go func() {
		recurse(100)
		done <- true
	}()
	<-done
	clock()
	for i := 0; i < 50; i++ {
		runtime.GC()
	}
	callC()
}
