/* Calls work() in a library built from hot.c. */
void work(void);

int main(void)
{
	work();
	return 0;
}
