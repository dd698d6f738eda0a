// One method, for its name in a stripped program.
package main

type till struct{ sum int }

//go:noinline
func (t *till) ring() { t.sum++ }

func main() { new(till).ring() }
