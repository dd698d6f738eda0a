package main

/*
__attribute__((noipa)) static void c_spin(void)
{
	for (int i = 0; i < 100000000; i++)
		__asm__ volatile("");
}
*/
import "C"

//go:noinline
func callC() {
	C.c_spin()
}
