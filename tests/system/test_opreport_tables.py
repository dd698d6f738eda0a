"""OProfile's layouts, on made-up sessions."""
import re
import shutil
import textwrap
import xml.etree.ElementTree as ElementTree

import made_up
import opwalk
from made_up import CYCLES, FAULTS, OFF_CPU, Run

HEADING = ("CPU: Made-up, speed 1500 MHz (estimated)\n"
           "Counted CYCLES events (made up) with a unit mask of 0x00 (No unit mask) count 1000\n")
RULE = "-" * 79
DEMO = "/made-up/bin/demo"


def demo(**options):
    return (Run(**options).add("main heavy spin", 60).add("main light spin", 20)
            .add("main libc!memset", 15).add("main libc!memset k!fault", 5))


class Layouts(made_up.Case):
    maxDiff = None

    def check(self, flags, expected):
        self.assertEqual(self.report(*flags.split()), HEADING + textwrap.dedent(expected))

    def test_summary_nests_dependent_images(self):
        demo().add("main", 25, program="/made-up/bin/other").save(self)
        self.assertEqual(self.report(), HEADING + (
            "      CYCLES:1000|\n  samples|      %|\n------------------\n"
            "      100 80.0000 demo\n"
            "\t      CYCLES:1000|\n\t  samples|      %|\n\t------------------\n"
            "\t       80 80.0000 demo\n\t       15 15.0000 libc.so\n\t        5  5.0000 kallsyms\n"
            "       25 20.0000 other\n"))
        self.assertEqual(self.rows("-%f")[1], ["80", "64.0000", DEMO])
        self.assertEqual([row[2] for row in self.rows("-x")], ["demo", "other"])
        self.assertEqual([row[2] for row in self.rows("-t", "21")], ["demo", "demo"])
        self.assertEqual([row[2] for row in self.rows("-m", "lib")],
                         ["demo", "other", "libc.so", "kallsyms"])

    def test_symbols(self):
        demo().save(self)
        self.check("-la", """\
            samples  cum. samples  %        cum. %     image name               symbol name
            80       80            80.0000  80.0000    demo                     spin
            15       95            15.0000  95.0000    libc.so                  memset
            5        100            5.0000  100.000    kallsyms                 fault
            """)
        self.check("-lg -t 50", """\
            samples  %        linenr info                 symbol name
            80       80.0000  (no location information)   spin
            """)

    def test_application_column_needs_several_applications(self):
        Run().add("libc!read", 3).add("libc!read", 1, program="/made-up/bin/cat").save(self)
        self.check("-l", """\
            samples  %        image name               app name                 symbol name
            3        75.0000  libc.so                  demo                     read
            1        25.0000  libc.so                  cat                      read
            """)
        self.assertEqual(self.rows("-l", "-m", "lib"), [["4", "100.000", "read"]])

    def test_an_exec_belongs_to_the_program_that_it_starts(self):
        Run().add("k!execve", program="kallsyms", end=made_up.EXEC_OR_EXIT).add("main", 3).save(self)
        self.assertEqual([row[2] for row in self.rows()], ["demo", "demo", "kallsyms"])
        self.assertEqual(self.health("image:demo")["samples"], 4)

    def test_tiny_shares(self):
        Run().add("big", 999999).add("small", 1).save(self)
        self.assertEqual(self.rows("-l"), [["999999", "99.9999", "big"], ["1", "1.0e-04", "small"]])

    def test_symbol_filters_change_the_base(self):
        demo().add(["main", "f(int, char*)"], 20).save(self)
        self.assertEqual(self.rows("-l", "-i", "spin,f(int, char*)")[0], ["80", "80.0000", "spin"])
        self.assertEqual(self.rows("-l", "-i", "f")[0][:2], ["20", "100.000"])
        self.assertEqual([row[1] for row in self.rows("-l", "-e", "spin", "-e", "f")],
                         ["75.0000", "25.0000"])

    def test_sorting(self):
        demo().save(self)
        for flags, names in (("-r", "fault memset spin"), ("-s symbol", "fault memset spin"),
                             ("-s image", "spin fault memset"), ("-s IMAGE -r", "memset fault spin")):
            self.assertEqual([row[-1] for row in self.rows("-l", *flags.split())], names.split())

    def test_details(self):
        Run().add([(DEMO, "f", 8)], 1).add([(DEMO, "f", 4)], 3).add("g", 1).save(self)
        start = Run.offsets[DEMO, "f"]
        self.assertEqual(self.report("-dn").splitlines()[:3], [
            f"{start:08x} 4        80.0000  f",
            f"  {start + 4:08x} 3        75.0000",
            f"  {start + 8:08x} 1        25.0000"])
        self.assertEqual(self.rows("-d%")[1][2], "60.0000")

    def test_call_graph_shows_cut_stacks(self):
        Run().add("main f", 3).add("f", 1, end=made_up.NO_RULE).save(self)
        self.check("-c -t 1", f"""\
            samples  %        symbol name
            {RULE}
              1        25.0000  [truncated]
              3        75.0000  main
            4        100.000  f
              4        100.000  f [self]
            {RULE}
            """)

    def test_differential(self):
        Run().add("same", 10).add("less", 60).add("gone", 30).save(self, "previous")
        Run().add("same", 20).add("less", 60).add("fresh", 120).save(self)
        self.check("-l { session:previous } { }", """\
            samples  %        diff %    symbol name
            120      60.0000  +++       fresh
            60       30.0000  -50.0000  less
            30       ---      ---       gone
            20       10.0000        0   same
            """)
        self.assertIn("demo;less 60 60\n", self.report("--format=folded", "{session:previous}", "{}"))
        self.assertIn("demo;gone 30 0\n", self.report("--format=folded", "{session:previous}", "{}"))

    def test_a_differential_needs_a_common_event(self):
        Run([FAULTS]).add("f").save(self, "previous")
        Run().add("f").save(self)
        self.assertIn("one counted PAGE_FAULTS and the other CYCLES",
                      self.refusal("-l", "{session:previous}", "{}"))

    def test_rejected_combinations(self):
        demo().save(self)
        differential = "{ session:current } { }"
        for flags in ("-c -d", "-X -a", "-X -%", "-l -%", "-g", "-w", "-a", "-i f", "-e f", "-s vma",
                      differential, *(f"{flag} {differential}" for flag in ("-c", "-d", "-X", "--tree")),
                      "--tree -l", "--health --format=folded", "--watch -X", "--format=svg", "-t 101",
                      "-t x", "-t nan", "-m cores", "-s size", "-D fancy", "--tree=up", "--focus=(",
                      "--watch=0", "--separate=lib", "-R nowhere"):
            with self.subTest(flags):
                self.assertRegex(self.refusal(*flags.split()), r"\Aopreport error: .+\n\Z")


class Columns(made_up.Case):
    def threads(self, **options):
        (Run(**options).add("f", 3, pid=10, tid=10, cpu=0).add("f", 1, pid=10, tid=11, cpu=1)
         .add("g", 4, pid=20, tid=20, cpu=1).save(self))

    def test_separation_picks_the_default_view(self):
        self.threads(separate=made_up.SEPARATE_THREAD)
        self.assertEqual(self.rows("-l")[0], "3 100.000 1 100.000 0 0 f".split())
        self.assertIn("Processes with a thread ID of 11\n           tid:10|", self.report("tgid:10"))
        self.assertIn("tgid:20|", self.report("-m", "tid"))
        self.assertEqual(self.rows("-l", "-m", "tgid")[0], "4 50.0000 f".split())
        self.assertIn("Samples on CPU 1\n", self.report("--separate=cpu"))

    def test_two_axes_are_refused(self):
        self.threads(separate=made_up.SEPARATE_THREAD | made_up.SEPARATE_CPU)
        self.assertIn("--merge=tgid", self.refusal("-l"))
        self.assertEqual(self.rows("-l", "-m", "tgid")[0], "3 100.000 1 20.0000 f".split())
        self.assertEqual(len(self.rows("-l", "cpu:1")[0]), 5)

    def test_events(self):
        Run([CYCLES, FAULTS]).add("f", 3).add("g", 1).add("g", 7, event=1, period=1).save(self)
        self.assertEqual(self.rows("-l"), ["3 75.0000 0 0 f".split(), "1 25.0000 7 100.000 g".split()])
        self.assertEqual(self.rows("-l", "event:page-faults"), ["7 100.000 g".split()])
        self.assertEqual(self.rows("-l", "count:1"), ["7 100.000 g".split()])
        done = self.run_tool("opreport", "--format=folded")
        self.assertEqual(done.stdout, "demo;f 3\ndemo;g 1\n")
        self.assertIn("event:PAGE_FAULTS", done.stderr)

    def test_unit_masks_merge(self):
        Run([("MISS", 9, 1, 0), ("MISS", 9, 2, 0)]).add("f", 1).add("f", 2, event=1).save(self)
        self.assertEqual(self.rows("-l"), ["1 100.000 2 100.000 f".split()])
        self.assertEqual(self.rows("-l", "-m", "unitmask"), ["3 100.000 f".split()])
        self.assertEqual(self.rows("-l", "unit-mask:0x2"), ["2 100.000 f".split()])

    def test_shares_weigh_periods(self):
        Run([("CYCLES", 0, 0, 0)]).add("brief", 9, period=10).add("long", 1, period=910).save(self)
        self.assertEqual(self.rows("-l"), ["1 91.0000 long".split(), "9 9.0000 brief".split()])
        self.assertIn("count 100\n", self.report())

    def test_shares_are_scaled_for_multiplexing(self):
        (Run().add("alone", 4).tally(totals=[(4000, 10, 10)]).flush()
         .add("shared", 2).tally(totals=[(2000, 40, 10)]).flush().add("shared", 2).save(self))
        self.assertEqual(self.rows("-l"), ["4 80.0000 shared".split(), "4 20.0000 alone".split()])

    def test_the_timer_is_named(self):
        Run([made_up.TIMER]).add("f").save(self)
        self.assertEqual(self.report().splitlines()[1:3],
                         ["Profiling through timer interrupt", "          TIMER:0|"])

    def test_waits_are_microseconds(self):
        (Run([OFF_CPU]).add("main k!schedule", 2, period=400)
         .add("main k!schedule", 1, period=200, flags=made_up.RUNNABLE).save(self))
        self.assertEqual(self.rows("-l"), ["800 100.000 200 100.000 kallsyms schedule".split()])
        self.assertIn(" OFF_CPU:sleeping| OFF_CPU:runnable|", self.report())
        self.assertEqual(self.folded(), {("demo", "main", "schedule_[k]", "[sleeping]"): 800,
                                         ("demo", "main", "schedule_[k]", "[runnable]"): 200})
        self.assertEqual(self.rows("state:runnable")[0], "200 100.000 demo".split())
        self.assertEqual(self.health()["microseconds runnable (OFF_CPU)"], 200)


class Consumers(made_up.Case):
    def xml(self, *argv):
        done = self.run_tool("opreport", "-X", *argv)
        self.assertEqual(done.stderr, "")
        self.run_tool("xmllint", "--noout", "-", input=done.stdout)
        return ElementTree.fromstring(done.stdout)

    def test_xml_as_eclipse_reads_it(self):
        demo().add("main", 1, program="/made-up/bin/a").save(self)
        root = self.xml("-d")
        binary = root.find("binary")
        self.assertEqual((binary.get("name"), int(binary.findtext("count"))), (DEMO, 80))
        self.assertEqual([int(module.findtext("count")) for module in binary.iter("module")], [15, 5])
        details = {int(data.get("id")): int(data.findtext("count")) for data in root.iter("detaildata")}
        self.assertEqual(len(root.findall("detailtable/symboldetails")), 4)
        for symbol in root.iter("symbol"):
            ids = range(int(symbol.get("detaillo")), int(symbol.get("detailhi")) + 1)
            self.assertEqual(sum(details[id] for id in ids), int(symbol.findtext("count")))

    def test_xml_call_graph(self):
        demo().save(self)
        root = self.xml("-c", "-t", "50")
        names = {data.get("id"): data.get("name") for data in root.iter("symboldata")}
        callers = {names[symbol.get("idref")]: int(symbol.findtext("count"))
                   for symbol in root.findall("binary/symbol/callers/symbol")}
        self.assertEqual(callers, {"heavy": 60, "light": 20})

    def test_xml_nests_threads_and_has_classes(self):
        (Run([CYCLES, FAULTS], separate=made_up.SEPARATE_THREAD).add("f", 3, tid=10)
         .add("f", 2, tid=11).add("libc!g", 7, tid=11, event=1).save(self))
        root = self.xml()
        self.assertEqual([item.get("event") for item in root.iter("class")], ["0", "1"])
        counts = {(thread.get("tid"), count.get("class")): int(count.text)
                  for thread in root.findall("process/thread") for count in thread.findall("count")}
        self.assertEqual(counts, {("10", "c0"): 3, ("11", "c0"): 2, ("11", "c1"): 7})

    def test_op2calltree(self):
        demo().save(self)
        self.run_tool("op2calltree", input=self.report("-gdf"))
        text = "".join(path.read_text() for path in self.dir.glob("oprof.out.*"))
        self.assertEqual(set(re.findall(r"^fn=(.*)", text, re.M)), {"spin", "memset", "fault"})
        self.assertEqual(sum(map(int, re.findall(r"^0x\w+ \d+ (\d+)", text, re.M))), 100)

    def test_gprof2dot(self):
        if not shutil.which("gprof2dot"):
            self.skipTest("gprof2dot is not installed; conda-forge packages it, and Debian does not")
        demo().save(self)
        graph = self.run_tool("gprof2dot", "-f", "oprofile", input=self.report("-cgf")).stdout
        self.assertRegex(graph, r'heavy" -> "[^"]*spin" \[.*label="60.00%')
        self.assertIn(r"main\n100.00%", graph)


if __name__ == "__main__":
    opwalk.main()
