/* Reads the clock for a tenth of a second. */
#include <time.h>

int main(void)
{
	struct timespec now;

	while (clock() < CLOCKS_PER_SEC / 10) {
		for (int i = 0; i < 100000; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
	}
	return 0;
}
