/* Calls several functions through the PLT, one of which also has its address taken. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int (*volatile taken)(const char *);

int main(int argc, char **argv)
{
	taken = puts;
	puts(argv[0]);
	return (int)strlen(argv[argc - 1]) + getpid() + (getenv(argv[0]) != NULL);
}
