public class Hot {
	static double leaf(int n) {
		double sum = 0;
		for (int i = 0; i < n; i++) sum += Math.sqrt(i);
		return sum;
	}

	static double middle(int n) { return leaf(n) + 1; }

	public static void main(String[] arguments) {
		double sum = 0;
		for (long end = System.nanoTime() + 900_000_000L; System.nanoTime() < end;) sum += middle(20000);
		System.out.println(sum > 0);
	}
}
