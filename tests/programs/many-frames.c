/* Calls each of the functions, which are generated and call spin(), in two rounds. */
extern void (*const functions[])(void);
extern const int count;

static volatile unsigned long sink;

void spin(void)
{
	for (int i = 0; i < 10000; i++)
		sink += i;
}

int main(void)
{
	for (int i = 0; i < 2 * count; i++)
		functions[i % count]();
	return 0;
}
