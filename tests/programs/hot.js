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
	for (const end = process.cpuUsage().user + 700000; process.cpuUsage().user < end;)
		sum += middle(200000);
	return sum;
}
outer();
