/* Functions to hang made-up samples on. */
volatile int sink;

int leaf(int n);
int odd(int n);
int even(int n);

static inline __attribute__((always_inline)) void bump(int n)
{
	sink += n;
}

__attribute__((noinline)) int leaf(int n)
{
	bump(n);
	return sink + 123456789;
}

__attribute__((noinline)) int odd(int n)
{
	return n ? even(n - 1) * 3 : leaf(n) + 1;
}

__attribute__((noinline)) int even(int n)
{
	return n ? odd(n - 1) * 5 : leaf(n) + 2;
}

int main(int argc, __attribute__((unused)) char **argv)
{
	return even(argc) + 1;
}
