"""Profile specifications, --health, and what opreport says when it has little or nothing."""
import made_up
import opwalk
from made_up import CYCLES, FAULTS, Run


class Specifications(made_up.Case):
    def samples(self, *argv):
        total = sum(self.folded(*argv).values())
        self.assertEqual(self.health(*argv)["samples"], total)
        return total

    def test_each_tag(self):
        (Run().add("main f", 1, at=0.5).add("main libc!g", 2, tid=11, comm="worker", cpu=1, at=1.5)
         .flush().add("main libc!g", 4, program="/made-up/bin/cat", pid=20, comm="cat", cpu=2, at=2.5)
         .add("k!idle", 8, program="kallsyms", pid=2, comm="kworker/0:1", at=3.5).save(self))
        for terms, expected in {
            "": 15, "demo": 3, "/made-up/bin/*": 7, "libc.so": 6, "demo cat": 7, "image:cat": 4,
            "image:demo,cat lib-image:*libc*": 6, "image-exclude:libc.so": 9, "image-exclude:demo": 12,
            "lib-image-exclude:demo": 14, "cpu:1,2": 6, "cpu:0-1": 11, "cpu:all": 15, "tgid:10": 3,
            "TID:11": 2, "comm:kworker*": 8, "comm:worker,cat": 6, "event:cycles": 15, "host:alpha": 15,
            "time:1-3": 6, "time:-1.5": 1, "time:1500ms-": 14, "time:0-1,3-4": 9, "time:last-1.2s": 12,
            "time:17:46:41-17:46:43": 6, "time:17:46:42.6-": 8, "time:23:00-17:46:41": 1,
            "time:2030-03-17T17:46:41-2030-03-17T17:46:42Z": 2, "time:1-3 tgid:10": 2,
        }.items():
            with self.subTest(terms):
                self.assertEqual(self.samples(*terms.split()), expected)
        self.assertIn(("kworker/0:1", "idle_[k]"), self.folded())

    def test_time_picks_the_events_of_its_run(self):
        Run().add("f", 1).save(self)
        Run([FAULTS], start=made_up.START + 60).add("g", 2).save(self)
        self.assertEqual(self.folded("time:30-"), {("demo", "g"): 2})
        self.assertEqual(self.rows("-l", "time:30-"), ["2 100.000 g".split()])

    def test_clock_times_are_local(self):
        Run().add("f", 1, at=0.5).add("f", 2, at=1.5).save(self)
        self.env["TZ"] = "EST5"
        self.assertEqual(self.samples("time:12:46:41-12:47"), 2)

    def test_a_clock_time_on_several_days_is_refused(self):
        Run().add("f", at=1).add("f", at=2 * 86400).save(self)
        self.assertIn("Add the date", self.refusal("time:18:00-19:00"))

    def test_paths_as_people_type_them(self):
        (self.dir / "real").touch()
        (self.dir / "link").symlink_to("real")
        Run().add("f", 1, program=str(self.dir.resolve() / "real")).add("f", 2).save(self)
        for word in ("./real", "link", "image:home/../real"):
            self.assertEqual(self.samples(word), 1)

    def test_sessions_and_hosts_merge(self):
        Run(host="alpha").add("main f", 1).save(self)
        Run(host="beta").add("main f", 2).save(self, "beta")
        Run(host="gamma", events=[("CYCLES", 4000, 0, 0)]).add("g", 4, period=4000).save(self, directory="far")
        Run().add("f", 8).save(self, directory="packed/var/lib/oprofile")
        self.assertEqual(self.folded("session:current,beta,current"), {("demo", "main", "f"): 3})
        self.assertEqual(self.samples("session:*", "session-exclude:current"), 2)
        self.assertEqual(self.samples("session:*", "host:beta"), 2)
        self.assertEqual(self.samples(f"session:{self.dir}/far/samples/current,beta"), 6)
        self.assertEqual(self.samples("archive:packed"), 8)
        self.assertEqual(self.rows("-l", "--session-dir=far", "--session-dir=oprofile_data"),
                         ["4 94.1176 g".split(), "1 5.8824 f".split()])

    def test_bad_terms_are_named(self):
        Run().add("f").save(self)
        for term, cause in {
            "thread:1": "no known tag", "cpu:x": "takes numbers", "cpu:3-1": "takes numbers",
            "tid:": "needs a value", "time:5": "not a range", "time:3-1": "does not end after",
            "time:25:00-26:00": "not a range", "time:1-14:00": "not a range", "{": "OLD TERMS",
            "{ } { }": "must not be empty", "} cpu:0 {": "OLD TERMS", "state:x": "sleeping or",
            "archive:home": "not an archive",
        }.items():
            with self.subTest(term):
                self.assertIn(cause, self.refusal("-l", *term.split()))


class Messages(made_up.Case):
    def test_no_session(self):
        self.assertRegex(self.refusal("--session-dir=home"), "No sample found: .*--session-dir")

    def test_the_wrong_session(self):
        Run().add("f").save(self, "saved")
        self.assertRegex(self.refusal(), "No sample found: .*session:saved")

    def test_foreign_input_is_sent_to_opimport(self):
        (self.dir / "old/samples/current/{root}").mkdir(parents=True)
        (self.dir / "perf.data").touch()
        for name in ("old", "perf.data"):
            self.assertIn("opimport", self.refusal(f"--session-dir={name}"))

    def test_a_short_run(self):
        Run(scope="command true").save(self)
        self.assertRegex(self.refusal(), "No sample found: .*command true.*too short")
        self.assertEqual(self.health()["samples"], 0)

    def test_the_filter_that_left_nothing(self):
        Run().add("libc!f", cpu=1).add("g").save(self)
        for flags, cause in {"tid:5": "tid:5", "cpu:1 -x": "--exclude-dependent", "time:9-": "lasted 0.5",
                             "event:FOO": "session has CYCLES", "--focus=h": "--focus",
                             "main": "--focus.*session ran demo", "--tree callers": "--tree=callers",
                             ".": "bare word", "oprofile_data": "--session-dir=oprofile_data"}.items():
            self.assertRegex(self.refusal(*flags.split()), f"specification too strict \\? .*{cause}")

    def test_a_file_named_html_gets_the_page_unless_a_view_is_chosen(self):
        Run().add("main f").save(self)
        for flags, is_page in (((), True), (("-l",), False), (("--format=text",), False)):
            self.run_tool("opreport", "-o", "p.html", *flags)
            self.assertEqual("<script" in (self.dir / "p.html").read_text(), is_page)

    def test_the_directory_is_named_only_when_implicit(self):
        Run().add("main f").save(self)
        self.assertEqual(self.run_tool("opreport", "-c", "--session-dir=oprofile_data").stderr, "")
        self.assertRegex(self.run_tool("opreport").stderr,
                         r"\AUsing /.*/oprofile_data/samples/ for samples directory.\n\Z")

    def test_warnings(self):
        Run().add("f", 90).add("f", 10, end=made_up.NO_RULE).tally(lost=5).save(self)
        self.assertRegex(self.run_tool("opreport", "--tree").stderr,
                         "Lost samples detected! 5 .*\n.*10.0% of the stacks are truncated")
        self.assertNotIn("truncated", self.run_tool("opreport", "-l").stderr)

    def test_health(self):
        (Run([CYCLES, FAULTS]).add("f", 5).add("f", 3, end=made_up.NO_RULE, flags=0)
         .add("f", 2, end=made_up.EXEC_OR_EXIT).add("k!g", end=made_up.KERNEL_THREAD, event=1, period=1)
         .tally(lost=7, throttles=1, totals=[(10400, 100, 50), (1, 100, 100)]).save(self))
        expected = {
            "samples": 11, "lost": 7, "lost (ring full)": 7, "complete": 6, "truncated": 5,
            "truncated (no unwind rule)": 3, "truncated (exec or exit)": 2, "capture": "hook",
            "finished by hook": 8, "damaged parts": 0, "throttles": 1, "samples (CYCLES)": 10,
            "total (CYCLES)": 10400, "scaled total (CYCLES)": 20800, "sampled total (CYCLES)": 20000,
            "total (PAGE_FAULTS)": 1}
        health = self.health()
        self.assertEqual({key: health.get(key) for key in expected}, expected)
        self.assertNotIn("capture reason", health)
        self.assertNotIn("total (CYCLES)", self.health("lib-image:demo"))

    def test_damage_is_counted_and_the_rest_reports(self):
        run = Run()
        for second in range(8):
            run.add("f", at=second).flush()
        run.save(self)
        (path,) = (self.dir / "oprofile_data/samples/current").iterdir()
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 0xff
        path.write_bytes(data)
        health = self.health()
        self.assertEqual((health["samples"], health["lost"], health["damaged parts"]), (7, 1, 1))
        self.assertIn("Damaged", self.run_tool("opreport").stderr)


class Output(made_up.Case):
    def test_a_failed_report_leaves_the_old_file(self):
        Run().add("f").save(self)
        target = self.dir / "home/report"
        self.report("-l", "-o", target)
        self.assertEqual(target.read_text(), self.report("-l"))
        self.refusal("-o", target, "tid:1")
        self.run_tool("sh", "-c", f"ulimit -f 0; opreport -o {target}", status=None)
        self.assertEqual(target.read_text(), self.report("-l"))
        self.assertEqual([path.name for path in target.parent.glob("report*")], ["report"])

    def test_write_errors(self):
        Run().add("f").save(self)
        self.assertIn("No space left", self.refusal("-o", "/dev/full"))
        self.assertIn("No such file", self.refusal("-o", "absent/report"))
        self.assertEqual(self.report("-o", "/dev/stdout"), self.report())


if __name__ == "__main__":
    opwalk.main()
