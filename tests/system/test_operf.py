"""operf, through the real kernel."""
import os
import pathlib
import re
import signal
import subprocess

import opwalk
import recording
from recording import AS_NOBODY, CUT, NOBODY, samples


class Profile(recording.Case):
    def test_callers_and_shares(self):
        program = self.split()

        def check(capture):
            done = self.run_tool("operf", capture, program, "0.7")
            self.assertEqual(done.stderr, "operf: Profiler started\n\nProfiling done.\n")
            self.assert_split(self.folded())
            self.assert_whole()
            self.assert_about(self.health()["samples"], 700)
            self.assertRegex(self.run_tool("opreport", "-c").stdout,
                             r"\n  \d+ +[123]\d\.\d+ .*light\n  \d+ +[678]\d\.\d+ .*heavy\n\d+ .*spin\n")
        self.each_capture(check)

    def test_the_hook_is_the_default_and_walks_alone(self):
        self.run_tool("operf", self.split(), "0.5")
        health = self.health()
        self.assertEqual(health["capture"], "hook")
        self.assertGreater(health["finished by hook"], 0.9 * health["samples"])

    def test_kernel_frames_join_the_user_stack(self):
        def check(capture):
            self.run_tool("operf", capture, "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=8000")
            stacks = self.folded()
            in_read = {stack: count for stack, count in stacks.items() if "vfs_read_[k]" in stack}
            self.assertGreater(sum(in_read.values()), 0.5 * sum(stacks.values()))
            for stack in in_read:
                first = next(at for at, name in enumerate(stack) if name.endswith("_[k]"))
                self.assertTrue(all(name.endswith("_[k]") for name in stack[first:]), stack)
                self.assertTrue("read" in stack[first - 1] or "exec" in str(stack), stack)
            self.assert_whole()
        self.each_capture(check)

    def test_a_chosen_depth_is_no_truncation(self):
        program = self.split()
        for callers, tail in ((0, ("spin",)), (1, ("heavy", "spin")), (2, ("main", "heavy", "spin"))):
            def check(capture, callers=callers, tail=tail):
                self.run_tool("operf", capture, f"--callgraph={callers}", program, "0.1")
                stacks = self.folded()
                self.assertEqual(max(stacks, key=stacks.get), ("split", *tail))
                self.assertTrue(all(len(stack) <= callers + 2 or CUT in stack for stack in stacks), stacks)
                self.assert_whole()
            self.each_capture(check)

    def test_oprofile_flags(self):
        program = self.split()
        self.run_tool("operf", "--callgraph", "-tl", "-V", "all", "-F", "4000", "-d", "there", program, "0.1", "--callgraph")
        self.assert_about(self.health("--session-dir=there")["samples"], 400)
        self.assertEqual(self.run_tool("operf", "echo", "--callgraph", "-g").stdout, "--callgraph -g\n")

    def test_previous_and_append(self):
        program = self.split()
        self.run_tool("operf", program, "0.3")
        first = self.health()["samples"]
        self.run_tool("operf", program, "0.1")
        second = self.health()["samples"]
        self.assertEqual(self.health("session:previous")["samples"], first)
        self.run_tool("operf", "--append", program, "0.1")
        self.assert_about(self.health()["samples"], 2 * second)
        self.assertEqual(self.health("session:previous")["samples"], first)

    def test_the_command_keeps_its_streams_limits_and_priority(self):
        # No shell may look at the signals: dash blocks them all while it starts a child.
        for command in (["sh", "-c", "cat; ulimit -n; nice; ls /proc/$$/fd"],
                        ["grep", "Sig[BI]", "/proc/self/status"]):
            self.assertEqual(self.run_tool("operf", *command, input="text\n").stdout,
                             self.run_tool(*command, input="text\n").stdout)


class Endings(recording.Case):
    def test_the_status_is_the_commands_and_the_profile_is_kept(self):
        program = self.split()
        for ending, status in (("exit 3", 3), ("kill -SEGV $$", 128 + signal.SIGSEGV)):
            self.run_tool("operf", "sh", "-c", f"{program} 0.1; {ending}", status=status)
            self.assertGreater(samples(self.folded(), "spin"), 50)

    def test_signals_keep_the_profile(self):
        program = self.split()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            operf = self.start_operf("sh", "-c", f"{program} 0.1; echo ready; exec {program} 100",
                                     preexec_fn=lambda number=number: signal.signal(number, signal.SIG_DFL))
            operf.stdout.readline()
            operf.stderr.close()
            operf.stderr = None
            operf.send_signal(number)
            self.assertEqual(operf.wait(30), 128 + number)
            self.assertGreater(samples(self.folded(), "spin"), 50)

    def test_a_failure_names_its_cause_and_costs_no_samples(self):
        program = self.split()
        self.run_tool("operf", program, "0.05")
        self.run_tool("operf", program, "0.1")
        before = self.folded(), self.folded("session:previous")
        (self.dir / "file").write_text("")
        for argv, status, message in (
            ([], 1, "exactly one thing to record"),
            (["--pid=1", "true"], 1, "exactly one thing to record"),
            (["--bogus", "true"], 1, "--bogus: unknown option"),
            (["-e", "TIMRE", "true"], 1, "No event named TIMRE.*TIMER"),
            (["-F", "fast", "true"], 1, "fast, is not a valid number"),
            (["--callgraph=5000", "true"], 1, "limit of 1024"),
            (["--capture=magic", "true"], 1, "not auto, hook or snapshot"),
            (["-k", "absent", "true"], 1, "vmlinux file .* doesn't exist"),
            (["--pid=4194305"], 1, "no process 4194305"),
            (["--cgroup=/no/such"], 1, "not a cgroup"),
            (["-d", "file/below", "true"], 1, "file/below"),
            (["./absent"], 127, "cannot run ./absent"),
            (["./file"], 126, "cannot run ./file"),
        ):
            with self.subTest(argv=argv):
                errors = self.run_tool("operf", *argv, status=status).stderr
                self.assertRegex(errors, rf"\Aoperf error: .*{message}.*\n\Z")
                self.assertEqual((self.folded(), self.folded("session:previous")), before)

    def test_a_second_recorder_is_refused(self):
        first = self.start_operf("cat")
        self.assertIn(f"process {first.pid}", self.run_tool("operf", "touch", "ran", status=1).stderr)
        self.assertFalse((self.dir / "ran").exists())
        self.release(first)


class Users(recording.Case):
    def setUp(self):
        super().setUp()
        self.program = self.split()
        self.open_to_nobody()

    def test_an_ordinary_user_gets_snapshots(self):
        for limit in ("8192", "64"):
            self.run_tool(*AS_NOBODY, "sh", "-c", f"ulimit -l {limit}; exec operf ./split 0.5")
            self.assert_split(self.folded())
            self.assertEqual(self.health()["capture"], "snapshot")
            self.assertIn("CAP_BPF", self.health()["capture reason"])
        errors = self.run_tool(*AS_NOBODY, "operf", "--capture=hook", "true", status=1).stderr
        self.assertIn("CAP_BPF with CAP_PERFMON", errors)

    def test_an_ordinary_user_attaches_only_to_their_own(self):
        own = self.start_waiting(*AS_NOBODY, "sh", "-c", "echo ready; read line; exec ./split 0.5")
        operf = self.start_operf("--pid", own.pid, prefix=AS_NOBODY)
        self.release(own)
        self.assertEqual(operf.wait(30), 0)
        self.assert_split(self.folded())
        errors = self.run_tool(*AS_NOBODY, "operf", "--pid", self.start("cat").pid, status=1).stderr
        self.assertIn("another user", errors)

    def test_two_capabilities_are_enough_for_the_hook(self):
        capabilities = ["--inh-caps=+bpf,+perfmon", "--ambient-caps=+bpf,+perfmon"]
        self.run_tool(*AS_NOBODY, *capabilities, "operf", "./split", "0.5")
        self.assertEqual(self.health()["capture"], "hook")
        self.assert_split(self.folded())

    def test_under_sudo_the_session_is_the_invokers_alone(self):
        self.run_tool("operf", "./split", "0.1", env=dict(self.env, SUDO_UID=str(NOBODY), SUDO_GID=str(NOBODY)))
        for path in [self.dir / "oprofile_data", *(self.dir / "oprofile_data").rglob("*")]:
            self.assertEqual((path.stat().st_uid, path.stat().st_mode & 0o077), (NOBODY, 0), path)
        self.assertIn("spin", self.run_tool(*AS_NOBODY, "opreport", "-l").stdout)

    def test_no_file_is_copied_for_a_user_who_cannot_read_it(self):
        self.program.chmod(0o700)
        self.run_tool("operf", "./split", "0.1", env=dict(self.env, SUDO_UID=str(NOBODY), SUDO_GID=str(NOBODY)))
        code = self.program.read_bytes()
        self.assertFalse([path for path in self.dir.glob("*/**/*") if path.is_file() and path.read_bytes() == code])

    def test_planted_links_are_not_followed(self):
        victim = self.dir / "victim"
        victim.mkdir()
        (victim / "file").write_text("precious")
        for planted, target in (("lock", "file"), ("samples", ""), ("samples/current", ""), ("samples/previous", ""),
                                ("samples/operf.log", "file"), ("store", "")):
            session = self.dir / re.sub("[/.]", "-", planted)
            self.run_tool(*AS_NOBODY, "sh", "-c", f"mkdir -p $(dirname {session}/{planted}) && ln -s {victim}/{target} {session}/{planted}")
            self.run_tool("operf", "-d", session, "./split", "0.02", status=None,
                          env=dict(self.env, SUDO_UID=str(NOBODY), SUDO_GID=str(NOBODY)))
            self.assertEqual([(path.name, path.read_text()) for path in victim.iterdir()], [("file", "precious")], planted)


class Secrets(recording.Case):
    def test_neither_stack_contents_nor_kernel_addresses_reach_a_file(self):
        text = int(re.search(r"(\w+) T _stext", pathlib.Path("/proc/kallsyms").read_text())[1], 16)
        secret = os.urandom(12).hex()

        def check(capture):
            self.run_tool("operf", capture, "dd", "if=/dev/zero", "of=/dev/null", "count=200000", env=dict(self.env, SECRET=secret))
            self.assertIn("_[k]", str(self.folded()))
            stored = b""
            for path in filter(pathlib.Path.is_file, self.dir.rglob("*")):
                data = path.read_bytes()
                stored += data
                for frame in re.finditer(re.escape(b"\x28\xb5\x2f\xfd"), data):
                    stored += subprocess.run(["zstd", "-dcq"], input=data[frame.start():], capture_output=True, check=False).stdout
            self.assertIn(b"vfs_read", stored)
            for forbidden in (secret.encode(), text.to_bytes(8, "little"), f"{text:x}".encode()):
                self.assertNotIn(forbidden, stored)
            addresses = re.findall(r"^([0-9a-f]+) .*kallsyms", self.run_tool("opreport", "-lw").stdout, re.MULTILINE)
            self.assertLess(max(int(address, 16) for address in addresses), 1 << 30)
        self.each_capture(check)


if __name__ == "__main__":
    opwalk.main()
