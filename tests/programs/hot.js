function leaf(n)
{
	let sum = 0;
	for (let i = 0; i < n; i++)
		sum += Math.sqrt(i);
	return sum;
}
function middle(n)
{
	return leaf(n) + 1;
}
function outer()
{
	let sum = 0;
	for (const end = Date.now() + 700; Date.now() < end;)
		sum += middle(200000);
	return sum;
}
outer();
