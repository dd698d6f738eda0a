"""opcontrol and the daemon: OProfile's messages and settings, and what a long life brings."""
import concurrent.futures
import os
import re
import signal
import stat
import time

import opwalk
import recording
from recording import AS_NOBODY, NOBODY, samples


class Session(recording.DaemonCase):
    def test_a_session_from_start_to_shutdown(self):
        program = self.split()
        pid, run = self.start_shell()
        lines = self.control("--start", f"--pid={pid}").stdout.splitlines()
        self.assertRegex(lines[0], r"^Using default event: \w+:\d+:0:1:1$")
        self.assertEqual(lines[1:], ["Using 2.6+ OProfile kernel interface.", f"Using log file {self.session}/samples/oprofiled.log",
                                     "Daemon started.", "Profiler running."])
        self.assertIn(f"Daemon running: pid {self.daemon_pid()}\n", self.control("--status").stdout)
        self.assertEqual(self.control("-s").stdout, "Profiler running.\n")
        run(f"{program} 0.6")
        self.assertEqual(self.control("--dump").stdout, "")
        self.assert_split(self.folded())
        first = self.health()["samples"]
        self.assertEqual(int((self.session / "samples/current/stats/total_samples").read_text()), first)

        self.assertEqual(self.control("--stop").stdout, "Stopping profiling.\n")
        self.assertEqual(self.control("--stop").stdout, "")
        self.assertIn("Daemon paused: pid", self.control("--status").stdout)
        run(f"{program} 0.1")
        self.control("--start")
        run(f"{program} 0.2")
        daemon = self.daemon_pid()
        self.assertEqual(self.control("-h").stdout, "Stopping profiling.\nKilling daemon.\n")
        self.assert_about(self.health()["samples"] - first, 200)
        self.assertFalse((self.session / "lock").exists())
        recording.wait_until(lambda: not recording.is_alive(daemon))
        self.assertEqual(self.control("--shutdown").stderr, "Daemon not running\n")

    def test_save_and_reset(self):
        program = self.split()
        pid, run = self.start_shell()
        self.assertEqual(self.control("--save=early").stderr, f"{self.session}/samples/current doesn't exist: nothing to save\n")
        self.control("--start", f"--pid={pid}")
        run(f"{program} 0.3")
        self.assertEqual(self.control("--save", "one").stdout, "Signalling daemon... done\n")
        run(f"{program} 0.1")
        self.assertEqual(self.control("--save=one", status=1).stderr, f"session {self.session}/samples/one already exists\n")
        self.assertIn("not a name", self.control("--save=../out", status=1).stderr)
        self.assert_about(self.health()["samples"], 100)
        self.assertEqual(self.control("--reset").stdout, "Signalling daemon... done\n")
        self.assertIn("No sample found", self.run_tool("opreport", status=1).stderr)
        run(f"{program} 0.2")
        self.control("--deinit")
        self.assertEqual(self.control("--save=two").stdout, "")
        self.assert_about(self.health("session:one")["samples"], 300)
        self.assert_about(self.health("session:two")["samples"], 200)

    def test_time_counts_from_a_save_or_a_reset(self):
        self.control("--start", f"--pid={self.start(self.split(), 100).pid}")
        for action in ("--save=one", "--reset"):
            time.sleep(0.6)
            self.control(action)
            time.sleep(0.3)
            self.control("--dump")
            self.assertGreater(self.health("time:0-0.5")["samples"], 100)
        self.control("--stop")
        self.assertEqual(self.health("time:0-")["samples"], self.health()["samples"])

    def test_the_image_filter(self):
        program, other = self.split(), self.compile("lives.c", "-pthread")
        pid, run = self.start_shell()
        self.control("--start", f"--pid={pid}", f"--image={program}")
        run(f"{program} 0.1; {other} work 100000")
        self.control("--dump")
        self.assertEqual({stack[0] for stack in self.folded()}, {"split"})

    def test_a_cgroup_with_waiting(self):
        cgroup = self.make_cgroup()
        self.control("--start", "--off-cpu", f"--cgroup={cgroup}")
        self.run_tool("sh", "-c", f"echo $$ > {cgroup}/cgroup.procs; {self.split()} 0.5; exec sleep 0.2")
        self.control("--shutdown")
        self.assert_split(self.folded("event:TIMER,CPU_CLK_UNHALTED,CPU_CYCLES,CYCLES"))
        self.assert_about(samples(self.folded("event:OFF_CPU"), "sleep"), 200000)

    def test_the_session_is_its_owners_alone(self):
        self.control("--start", f"--pid={self.start_shell()[0]}")
        self.control("--dump")
        self.assertTrue(stat.S_ISSOCK((self.session / "control").stat().st_mode))
        for path in [self.session, *self.session.rglob("*")]:
            self.assertEqual(path.stat().st_mode & 0o077, 0, path)
        self.open_to_nobody()
        (self.dir / "home/.oprofile").rename(self.dir / "home/roots")
        self.assertIn("only its owner", self.run_tool(*AS_NOBODY, "opcontrol", "--dump", f"--session-dir={self.session}", status=1).stderr)
        self.assertIn("Normal users are limited", self.run_tool(*AS_NOBODY, "opcontrol", "--start", status=1).stderr)
        self.env["PATH"] = f"{opwalk.BUILD}:{self.env['PATH']}"


class Settings(recording.DaemonCase):
    def status(self):
        return self.control("--status").stdout.splitlines()

    def test_defaults(self):
        self.assertEqual(self.status(), ["Daemon not running", f"Session-dir: {self.session}", "Separate options: none",
                                         "vmlinux file: none", "Image filter: none", "Call-graph depth: 1024"])

    def test_settings_are_saved(self):
        self.control("-e", "timer:500000", "--event=PAGE_FAULTS:7", "--separate=kernel,thread", "-c", "0x10",
                     "--image=/bin/a,/bin/b", "--buffer-size=010", "--no-vmlinux")
        self.assertEqual(self.status()[2:], ["Event 0: TIMER:500000:0:1:1", "Event 1: PAGE_FAULTS:7:0:1:1",
                                             "Separate options: library kernel thread", "vmlinux file: none",
                                             "Image filter: /bin/a,/bin/b", "Call-graph depth: 16", "Buffer size: 8"])
        saved = (self.dir / "home/.oprofile/daemonrc").read_text().splitlines()
        for line in ("CHOSEN_EVENTS_1=PAGE_FAULTS:7:0:1:1", "NR_CHOSEN=2", "SEPARATE_LIB=1", "SEPARATE_CPU=0", "CALLGRAPH=16", "VMLINUX=none"):
            self.assertIn(line, saved)
        self.control("--setup", "--event=default", "--separate=none", "--image=all", "--callgraph=1024", "--buffer-size=0")
        self.test_defaults()

    def test_changes_wait_for_the_next_daemon(self):
        self.control("--start-daemon", f"--pid={self.start_shell()[0]}")
        self.assertTrue(self.control("--callgraph=3").stdout.startswith("The profiling daemon is currently active"))
        self.assertIn("Call-graph depth: 1024", self.status())
        self.assertIn("already running", self.control("--start", "--session-dir=other", status=1).stderr)
        self.assertIn("is being written by process", self.run_tool("operf", "true", status=1).stderr)
        self.assertEqual(self.control("--shutdown").stdout, "Killing daemon.\n")
        self.assertIn("Call-graph depth: 3", self.status())

    def test_a_process_that_has_ended_does_not_widen_the_scope(self):
        target = self.start("cat")
        self.control(f"--pid={target.pid}")
        self.release(target)
        self.assertIn("has ended", self.control("--start", status=1).stderr)
        self.assertEqual(self.status()[0], "Daemon not running")

    def test_mistakes_change_nothing(self):
        for argv, message in (
            (["--bogus"], 'Unknown option "--bogus". See opcontrol --help'),
            (["--stop", "--dump"], 'Option "--dump" not valid with other options.'),
            (["--dump", "--callgraph=2"], 'Option "--setup" not valid with "--dump".'),
            (["--callgraph=deep"], "Argument for --callgraph, deep, is not a valid number."),
            (["--vmlinux=/absent"], 'The specified vmlinux file "/absent" doesn\'t exist.'),
            (["--callgraph=2", "--event=NOTHING:1"], "No event named NOTHING is available."),
            (["--separate=lib,colour"], "Argument for --separate, lib,colour, is not a list of"),
            (["--keep=lots"], "Argument for --keep, lots, is not a size"),
            (["--rotate=5G"], "Argument for --rotate, 5G, is not a duration"),
            (["--dump"], "Unable to complete dump of oprofile data: "),
        ):
            with self.subTest(argv=argv):
                errors = self.control(*argv, status=1).stderr
                self.assertTrue(errors.startswith(message) and errors.count("\n") == 1, errors)
                self.test_defaults()
        errors = self.control("--start", f"--pid={self.start_shell()[0]}", "--session-dir=/proc/nowhere", status=1).stderr
        self.assertRegex(errors, r"/proc/nowhere.*\nCouldn't start oprofiled.\n")
        self.test_defaults()

    def test_help_and_version(self):
        self.assertIn("--start-daemon", self.control().stderr)
        self.assertRegex(self.control("--version").stdout, r"^opcontrol: opwalk [\d.]+ compiled on ")
        self.assertEqual(self.control("--list-events").stdout, self.run_tool("ophelp").stdout)

    def test_a_file_as_people_edit_it(self):
        path = self.dir / "home/.oprofile/daemonrc"
        path.write_bytes(b'\xef\xbb\xbf# mine\r\n\r\n callgraph = 5 # deep enough\r\nSESSION_DIR="/a b"\r\nXENIMAGE=none\r\nSEPARATE_CPU=1')
        self.assertEqual(self.status()[1:], ["Session-dir: /a b", "Separate options: cpu", "vmlinux file: none",
                                             "Image filter: none", "Call-graph depth: 5"])
        for line, cause in (("CALGRAPH=5", "there is no setting CALGRAPH"), ("CALLGRAPH", "expected KEY=value"), ("CALLGRAPH=x", "not a valid number")):
            path.write_text(f"\n{line}\n")
            self.assertRegex(self.control("--status", status=1).stderr, f"daemonrc, line 2: .*{cause}")


class LongLife(recording.DaemonCase):
    def test_a_killed_daemon_loses_at_most_two_seconds(self):
        program = self.split()
        pid, run = self.start_shell()
        self.control("--start", f"--pid={pid}")
        run(f"{program} 0.5")
        time.sleep(2)
        self.kill_daemon()
        self.assert_split(self.folded())
        before = self.health()["samples"]
        self.assert_about(before, 500)
        self.assertEqual(self.control("--start").stderr, "Detected stale lock file. Removing.\n")
        run(f"{program} 0.1")
        os.kill(self.daemon_pid(), signal.SIGTERM)
        recording.wait_until(lambda: not (self.session / "lock").exists())
        self.assert_about(self.health()["samples"] - before, 100)

    def test_a_full_disk_is_counted_and_outlived(self):
        program = self.split()
        pid, run = self.start_shell()
        self.mount_small_disk()
        self.addCleanup(self.control, "--shutdown")
        where = f"--session-dir={self.session}"
        self.control("--start", f"--pid={pid}", "-F", "20000")
        run(f"{program} 0.2")
        self.control("--dump")
        kept = self.health(where)["samples"]
        self.run_tool("sh", "-c", f"cat /dev/zero > {self.session}/filler", status=1)
        run(f"{program} 0.5")
        self.assertIn("No space left", self.control("--dump", status=1).stderr)
        self.assertGreaterEqual(self.health(where)["samples"], kept)
        self.assertIn("No space left", self.run_tool("cat", self.session / "samples/oprofiled.log").stdout)
        self.run_tool("rm", self.session / "filler")
        run(f"{program} 0.2")
        self.control("--dump")
        health = self.health(where)
        self.assertGreater(health["lost (disk full)"], 0)
        self.assertGreater(health["samples"], 1.5 * kept)
        self.assertAlmostEqual((health["samples"] + health["lost"]) / kept, 4.5, delta=1)
        self.assertEqual(health["damaged parts"], 0)

    def test_rotation_bounds_the_disk(self):
        self.control("--start", f"--pid={self.start(self.split(), 100).pid}", "--rotate=1s", "--keep=2s")
        seen = set()

        def files():
            now = {path for path in (self.session / "samples/current").iterdir() if path.is_file()}
            seen.update(now)
            return now
        recording.wait_until(lambda: len(seen - files()) >= 2)
        self.assertLessEqual(len(files()), 4)
        self.assertGreater(samples(self.folded(), "heavy", "spin"), 0)

    def test_the_units_capabilities_are_enough(self):
        """For a program that only its own user may read."""
        self.open_to_nobody()
        self.env["PATH"] = f"{opwalk.BUILD}:{self.env['PATH']}"
        for path in (self.dir, self.dir / "home"):
            os.chown(path, 0, 0)
        self.dir.chmod(0o755)
        sets = re.findall("CapabilityBoundingSet=(.*)", (opwalk.BUILD / "oprofiled.service").read_text())
        self.assertEqual(len(sets), 2)
        for capabilities in sets:
            program = self.split()
            os.chown(program, NOBODY, NOBODY)
            program.chmod(0o700)
            target = self.start_waiting(*AS_NOBODY, "sh", "-c", f"echo ready; read line; sleep 0.02; exec {program} 0.5")
            bounds = "--bounding-set=-all," + capabilities.lower().replace("cap_", "+").replace(" ", ",")
            self.run_tool("setpriv", bounds, "oprofiled", "--background", "--start", f"--pid={target.pid}",
                          f"--session-dir={self.session}", "-e", "TIMER,CONTEXT_SWITCHES")
            self.release(target)
            self.control("--shutdown")
            self.assertEqual(self.health()["capture"], "hook")
            self.assert_split(self.folded("event:TIMER"))
            self.assertIn("schedule_[k]", str(self.folded("event:CONTEXT_SWITCHES")))
            self.control("--reset")

    def test_commands_and_reports_overlap(self):
        target = self.start(self.split(), 100)
        self.control("--start", f"--pid={target.pid}")

        def act(number):
            if number % 4 == 3:
                done = self.run_tool("opreport", "-l", status=None)
                self.assertTrue(done.returncode == 0 or "No sample found" in done.stderr, done.stderr)
            else:
                self.control(("--dump", f"--save=n{number}", "--reset")[number % 4])
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(pool.map(act, range(40)))
        time.sleep(0.3)
        self.control("--stop")
        self.assertGreater(samples(self.folded(), "heavy", "spin"), 0)
        self.assertEqual(self.health()["damaged parts"], 0)


if __name__ == "__main__":
    opwalk.main()
