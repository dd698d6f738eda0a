"""What the tests of the recorders share. They record only processes that they start."""
import os
import pathlib
import re
import shutil
import signal
import subprocess
import time
import unittest

import measured
import opwalk

CUT = "[truncated]"
CAPTURES = ("hook", "snapshot")
NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
PARANOID = int(pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text())


def samples(stacks, *frames):
    """Counts the samples whose stacks hold these frames, one right after the other."""
    return sum(count for stack, count in stacks.items()
               if any(stack[at:at + len(frames)] == frames for at in range(len(stack))))


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"still not true after {seconds} s")
        time.sleep(0.01)


def is_alive(pid):
    try:
        return pathlib.Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except OSError:
        return False


@unittest.skipUnless(os.geteuid() == 0, "loading the hook needs root")
class Case(measured.Case):
    def split(self):
        return self.compile(opwalk.SOURCE / "examples" / "split.c")

    def start(self, *argv, **options):
        """Starts a process that ends with the test at the latest."""
        options = dict(dict(cwd=self.dir, env=self.env, stdin=subprocess.PIPE,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE), **options)
        process = subprocess.Popen([str(word) for word in argv], text=True, **options)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def start_waiting(self, *argv, **options):
        """Starts a program that says that it is ready and then waits for a line."""
        process = self.start(*argv, **options)
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def release(self, process):
        output = process.communicate("\n", timeout=60)[0]
        self.assertEqual(process.returncode, 0)
        return output

    def start_operf(self, *argv, prefix=(), **options):
        operf = self.start(*prefix, "operf", *argv, **options)
        self.assertEqual(operf.stderr.readline(), "operf: Profiler started\n")
        return operf

    def finish_while_stopped(self, operf):
        """Its command prints a line, waits for one, works unseen by the recorder, and prints another."""
        operf.stdout.readline()
        operf.send_signal(signal.SIGSTOP)
        print(file=operf.stdin, flush=True)
        operf.stdout.readline()
        operf.send_signal(signal.SIGCONT)
        self.assertEqual(operf.wait(30), 0)

    def each_capture(self, check):
        for capture in CAPTURES:
            with self.subTest(capture=capture):
                check(f"--capture={capture}")
                self.assertEqual(self.health()["capture"], capture)

    def assert_whole(self, *argv, share=0.995):
        health = self.health(*argv)
        judged = health["samples"] - health.get("truncated (exec or exit)", 0)
        self.assertGreaterEqual(health["complete"], int(judged * share) - 1, health)

    def assert_about(self, count, expected):
        """For sampled counts, which vary with what else the machine does."""
        self.assertAlmostEqual(count, expected, delta=0.25 * expected + 15)

    def assert_split(self, stacks):
        """The callers and the shares of examples/split.c."""
        heavy, light = (samples(stacks, "main", name, "spin") for name in ("heavy", "light"))
        self.assertEqual(heavy + light, samples(stacks, "spin"), stacks)
        self.assertGreater(heavy + light, 200)
        self.assertAlmostEqual(heavy / (heavy + light), 0.75, delta=0.07)
        for stack in stacks:
            if "spin" in stack:
                self.assertEqual(stack[:2], ("split", "_start"))

    def open_to_nobody(self):
        """Gives the folder and a copy of the tools to an ordinary user."""
        if PARANOID > 2:
            self.skipTest("kernel.perf_event_paranoid is above 2")
        (self.dir / "bin").mkdir()
        for tool in ("operf", "opreport", "opcontrol"):
            shutil.copy(opwalk.BUILD / tool, self.dir / "bin")
        shutil.copytree(opwalk.SOURCE / "events", self.dir / "events")
        self.env.update(PATH=f"{self.dir}/bin:/usr/bin:/bin", OPROFILE_EVENTS_DIR=f"{self.dir}/events")
        for folder in (self.dir, self.dir / "home"):
            os.chown(folder, NOBODY, NOBODY)

    def make_cgroup(self):
        mounts = pathlib.Path("/proc/mounts").read_text()
        mount = re.search(r"^\S+ (\S+) cgroup2 rw", mounts, re.MULTILINE)
        if not mount:
            self.skipTest("no version 2 cgroups are mounted")
        cgroup = pathlib.Path(mount[1]) / self.dir.name
        (cgroup / "inner").mkdir(parents=True)
        self.addCleanup(cgroup.rmdir)
        self.addCleanup((cgroup / "inner").rmdir)
        return cgroup


class DaemonCase(Case):
    """Its session is ./oprofile_data, where the reports look."""

    def setUp(self):
        super().setUp()
        self.session = self.dir / "oprofile_data"
        self.control(f"--session-dir={self.session}")
        self.addCleanup(self.control, "--shutdown", f"--session-dir={self.session}", status=None)

    def control(self, *argv, status=0):
        return self.run_tool("opcontrol", *argv, status=status)

    def daemon_pid(self):
        return int((self.session / "lock").read_text())

    def kill_daemon(self):
        pid = self.daemon_pid()
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not is_alive(pid))

    def mount_small_disk(self):
        """From now on the tools run where the session directory is a disk of 1 MB."""
        mounted = self.start_waiting("unshare", "--mount", "sh", "-c", f"mkdir {self.session}; mount -t tmpfs -o size=1m,mode=700 none {self.session}; echo ready; cat")
        outside = self.run_tool
        self.run_tool = lambda *argv, **options: outside("nsenter", f"--target={mounted.pid}", "--mount", "--root", "--wd", *argv, **options)

    def start_shell(self):
        """A process to record, and a function that has it run a command."""
        shell = self.start("sh")

        def run(command):
            shell.stdin.write(f"{command}; echo done\n")
            shell.stdin.flush()
            while shell.stdout.readline() not in ("done\n", ""):
                pass
        return shell.pid, run
