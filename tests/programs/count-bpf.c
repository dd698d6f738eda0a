/* Prints how many BPF programs the kernel holds. */
#include <errno.h>
#include <linux/bpf.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
	static union bpf_attr attr;
	int count = 0;

	for (; syscall(SYS_bpf, BPF_PROG_GET_NEXT_ID, &attr, sizeof(attr)) == 0; count++)
		attr.start_id = attr.next_id;
	return errno != ENOENT || printf("%d\n", count) < 0;
}
