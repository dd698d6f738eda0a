"""Sessions that an earlier version wrote report as they did then."""
import shlex

import opwalk


class Stored(opwalk.Case):
    def test_version_1(self):
        """The first line of each expected report is its command. --health may gain lines."""
        session = opwalk.SOURCE / "tests/data/session-v1"
        self.env["TZ"] = "UTC"
        paths = sorted((session / "expected").iterdir())
        self.assertTrue(paths)
        for path in paths:
            with self.subTest(path.name):
                command, *expected = path.read_text().splitlines()
                lines = self.run_tool(*shlex.split(command), f"--session-dir={session}").stdout.splitlines()
                if "--health" in command:
                    lines = [line for line in lines if line in expected]
                self.assertEqual(lines, expected)


if __name__ == "__main__":
    opwalk.main()
