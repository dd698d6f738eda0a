/* Three parts of work in heavy() to one in light(), with no C library, for any architecture. */
static volatile unsigned long sink;

__attribute__((noinline)) void spin(long count)
{
	while (count--)
		sink += count;
}

__attribute__((noinline)) void heavy(void)
{
	spin(3000000);
	sink++;
}

__attribute__((noinline)) void light(void)
{
	spin(1000000);
	sink++;
}

#ifndef ROUNDS
#define ROUNDS 60
#endif

int main(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		heavy();
		light();
	}
	return 0;
}
