"""A seeded part of `make bench-oracle`: the walk is judged at every instruction."""
import sys

import opwalk

sys.path.insert(0, str(opwalk.SOURCE / "tests" / "oracle"))
import matrix  # noqa: E402


class Target:
    """The first seed builds a static program, which is the quickest to run."""

    def setUp(self):
        if missing := matrix.missing_tools(self.target):
            self.skipTest(f"not installed: {', '.join(missing)}")

    def judge(self, seeds, *options):
        results = [matrix.judge_random(self.target, seed, options) for seed in seeds]
        total, report = matrix.total(self.target, results), "\n".join(map(str, results))
        self.assertGreater(total.steps, 10000)
        self.assertGreater(total.counts["signals"], 1)
        return total, report

    def test_random_programs(self):
        total, report = self.judge(self.seeds)
        self.assertEqual(total.counts["false"], 0, report)
        self.assertGreaterEqual(total.percent, matrix.RANDOM_GOAL, report)

    def test_damaged_stacks_end_as_truncated(self):
        total, report = self.judge(self.seeds[:1], "--damage-stack=8")
        self.assertEqual(total.counts["false"], 0, report)
        self.assertGreater(total.counts["truncated"], total.steps / 10, report)

    def test_damaged_code_ends_as_truncated(self):
        total, report = self.judge(self.seeds[:1], "--damage-code=100")
        self.assertEqual(total.counts["false"], 0, report)
        self.assertGreater(total.counts["truncated"], total.steps / 100, report)


class SwappingTarget(Target):
    def test_most_swapped_return_addresses_are_seen(self):
        total, report = self.judge(self.seeds[:1], "--swap-returns")
        # Another call of the same function, or a call through a pointer, makes a possible stack.
        self.assertGreater(total.counts["truncated"], total.counts["false"], report)


class Amd64(SwappingTarget, opwalk.Case):
    target, seeds = "amd64", (2, 5, 3, 227, 243, 272, 274)


class I386(Target, opwalk.Case):
    target, seeds = "i386", (3, 101, 103, 104, 219, 253, 364, 490)


class Armhf(SwappingTarget, opwalk.Case):
    target, seeds = "armhf", (1, 0, 2, 3, 2011)


class Mipsel(SwappingTarget, opwalk.Case):
    target, seeds = "mipsel", (1, 0, 2)


class BigEndianMips(Target, opwalk.Case):
    target, seeds = "mips", (1, 4)


class Mips64el(Target, opwalk.Case):
    target, seeds = "mips64el", (2, 5)


class Arm64(SwappingTarget, opwalk.Case):
    target, seeds = "arm64", (1, 2, 3, 4)

    def test_a_function_that_erases_its_return_address_gets_no_caller(self):
        total, report = self.judge([1005])
        self.assertEqual(total.counts["false"], 0, report)
        self.assertGreater(total.counts["truncated.address-erased"], 1000, report)


if __name__ == "__main__":
    opwalk.main()
