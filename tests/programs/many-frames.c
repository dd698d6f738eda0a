/* Calls each of COUNT functions, which are generated and call spin(), in two rounds. */
extern void (*const functions[COUNT])(void);

static volatile unsigned long sink;

void spin(void)
{
	for (int i = 0; i < 10000; i++)
		sink += i;
}

int main(void)
{
	for (int i = 0; i < 2 * COUNT; i++)
		functions[i % COUNT]();
	return 0;
}
