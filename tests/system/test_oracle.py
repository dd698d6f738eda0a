"""A seeded part of `make bench-oracle`: the walk is judged at every instruction."""
import sys

import opwalk

sys.path.insert(0, str(opwalk.SOURCE / "tests" / "oracle"))
import matrix  # noqa: E402

SEEDS = {"amd64": (0, 3), "i386": (2,), "armhf": (0, 1, 2, 3), "mipsel": (1, 2, 3), "mips": (4,),
         "mips64el": (2, 5), "arm64": (0, 1, 3)}


class Oracle(opwalk.Case):
    def targets(self):
        for target in SEEDS:
            with self.subTest(target):
                if missing := matrix.missing_tools(target):
                    self.skipTest(f"{', '.join(missing)}: not installed")
                yield target

    def test_random_programs(self):
        for target in self.targets():
            results = [matrix.judge_random(target, seed) for seed in SEEDS[target]]
            total, report = matrix.total(target, results), "\n".join(map(str, results))
            self.assertGreater(total.counts["signals"], 1)
            self.assertEqual(total.counts["false"], 0, report)
            self.assertGreaterEqual(total.percent, matrix.RANDOM_GOAL, report)


if __name__ == "__main__":
    opwalk.main()
