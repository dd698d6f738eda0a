"""pprof, callgrind and JSON, each read by its real consumer, from one made-up session."""
import collections
import json
import re

import invented
import opwalk
from invented import ANON, FILE, KERNEL, Elf

HOSTILE = 'a;b "c" <b>*/\n(1) fn=\x1b[31m\udcff'
HARMLESS = 'a;b "c" <b>*/\\x0a(1) fn=\\x1b[31m\\xff'
SELF = {"leaf": 100, "odd": 20, "schedule": 3, HARMLESS: 4}
TOTAL = {"main": 127, "even": 123, "odd": 120, "leaf": 100, "schedule": 3, HARMLESS: 4}


class ExchangeFormatsTest(invented.Case):
    def setUp(self):
        super().setUp()
        self.program = self.compile("names/calls.c", "-g")
        elf = Elf(self.program)
        self.leaf = elf.functions()["leaf"].start
        at = {name: f"0:{elf.offset(span.start)}" for name, span in elf.functions().items()}
        recursion = [at[name] for name in ("odd", "even", "odd", "even", "main")]
        self.invent(("image", FILE, self.program, self.program), ("image", KERNEL, "kallsyms", ""),
                    ("image", ANON, HOSTILE, ""), ("name", 1, 0, 8, "schedule"),
                    ("name", 2, 64, 1, HOSTILE),
                    ("sample", 100, 0, "worker", at["leaf"], *recursion),
                    ("sample", 20, 0, "worker", *recursion),
                    ("sample", 3, 0, "worker", "1:4", at["even"], at["main"]),
                    ("sample", 4, 0, HOSTILE, "2:64", at["main"]),
                    ("sample", 9, 1, "worker", at["main"]))

    def pprof(self, *argv):
        self.run_tool("opreport", "--format=pprof", "-o", "profile.pb.gz")
        return self.run_tool("go", "tool", "pprof", *argv, "profile.pb.gz").stdout

    def top(self, *argv):
        """Returns {name: flat} and {name: cumulative}."""
        rows = re.findall(r"(?m)^ *(\d+) +\S+% +\S+% +(\d+) +\S+%  (.*)$", self.pprof("-top", *argv))
        return ({name: int(flat) for flat, _, name in rows if int(flat)},
                {name: int(total) for _, total, name in rows})

    def test_pprof_totals(self):
        self.assertEqual(self.top("-sample_index=samples", "-noinlines"), (SELF, TOTAL))
        self.assertEqual(self.top("-sample_index=samples")[0]["bump (inline)"], 100)
        self.assertEqual(self.top("-sample_index=PAGE_FAULTS_samples")[0], {"main": 9})
        self.assertIn("of 127ms total", self.pprof("-top"))

    def test_pprof_labels_lines_and_build_ids(self):
        self.assertEqual(self.top("-sample_index=samples", "-tagignore=comm=worker")[0], {HARMLESS: 4})
        build_id = re.search(r"Build ID: (\w+)", invented.output("readelf", "-n", self.program))[1]
        raw = self.pprof("-raw")
        self.assertRegex(raw, rf"Mappings\n1: \S+ {self.program} {build_id} ")
        self.assertIn("pid:[100] tid:[101]", raw)
        self.assertRegex(self.pprof("-sample_index=samples", "-list=bump"), r"100 +100 +10:\tsink \+= n;")
        self.assertRegex(self.pprof("-sample_index=samples", "-disasm=leaf"), rf"100 +100 +{self.leaf:x}: ")

    def callgrind(self, *argv):
        self.run_tool("opreport", "--format=callgrind", "-o", "callgrind.out")
        done = self.run_tool("callgrind_annotate", "--threshold=100", "--show-percs=no", "--show=TIMER",
                             "--auto=no", *argv, "callgrind.out")
        self.assertEqual(done.stderr, "")
        self.assertRegex(done.stdout, r"127 +PROGRAM TOTALS")
        rows = re.findall(r"(?m)^ *([1-9]\d*) +[^:\n]+:(.*?)(?: \[(?:/|kall|a;b).*\])?$", done.stdout)
        return {name: int(count) for count, name in rows}

    def test_callgrind_totals(self):
        self.assertEqual(self.callgrind(), SELF)
        self.assertEqual(self.callgrind("--inclusive=yes"), {**TOTAL, "[program calls]": 127})

    def test_json_totals_and_stacks(self):
        profile = json.loads(self.run_tool("opreport", "--format=json", "-g").stdout)
        functions = profile["functions"]
        self.assertEqual([event["count"] for event in profile["events"]], [127, 9])
        self.assertEqual({f["name"]: f["self"][0] for f in functions if f["self"][0]}, SELF)
        self.assertEqual({f["name"]: f["total"][0] for f in functions}, TOTAL)
        self.assertIn(("odd", 20), [(f["name"], f["line"]) for f in functions])
        self.assertCountEqual([thread["comm"] for thread in profile["threads"]], ["worker", HARMLESS])

        def stack(index):
            frame = profile["frames"][index]
            above = () if frame["caller"] is None else stack(frame["caller"])
            return (*above, functions[frame["function"]]["name"])

        counts = collections.Counter()
        for sample in profile["samples"]:
            counts[stack(sample["frame"])] += sample["count"] * (sample["event"] == 0)
        self.assertEqual(counts["main", "even", "odd", "even", "odd", "leaf"], 100)
        self.assertEqual(counts.total(), sum(self.folded("event:TIMER").values()))

    def test_hostile_name_cannot_end_a_comment(self):
        listing = self.run_tool("opannotate", "-a").stdout
        self.assertIn("/* " + HARMLESS.replace("*/", "*\\x2f") + " total:", listing)
        self.assertNotIn("\x1b", listing)


if __name__ == "__main__":
    opwalk.main()
