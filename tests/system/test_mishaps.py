"""What a recording must survive: kills, lost terminals, full disks, full rings and full tables."""
import fcntl
import os
import pty
import shutil
import signal
import termios
import time

import opwalk
import recording
from procfs import bpf_programs_of
from recording import samples


class Endings(recording.DaemonCase):
    def test_a_killed_operf_leaves_its_samples_its_command_and_no_hook(self):
        operf = self.start_operf("sh", "-c", f"{self.split()} 0.3; echo ready; read line; echo alive")
        programs = bpf_programs_of(operf.pid)
        self.assertTrue(programs)
        operf.stdout.readline()
        time.sleep(2)
        operf.kill()
        bpftool = shutil.which("bpftool", path="/usr/sbin:/usr/bin")
        recording.wait_until(lambda: all(
            self.run_tool(bpftool, "prog", "show", "id", number, status=None).returncode for number in programs))
        self.assertEqual(operf.communicate("\n")[0], "alive\n")
        self.assert_about(samples(self.folded(), "spin"), 300)
        self.run_tool("operf", "true")

    def test_ctrl_c_and_a_closed_terminal_keep_the_profile(self):
        def take_terminal():
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            for number in (signal.SIGINT, signal.SIGHUP):
                signal.signal(number, signal.SIG_DFL)
        program = self.split()
        for number in (signal.SIGINT, signal.SIGHUP):
            outer, inner = pty.openpty()
            with open(outer, "r+b", buffering=0) as terminal:
                operf = self.start("operf", "sh", "-c", f"{program} 0.1; echo ready; exec {program} 100", stdin=inner,
                                   stdout=inner, stderr=inner, start_new_session=True, preexec_fn=take_terminal)
                os.close(inner)
                while b"ready" not in terminal.readline():
                    pass
                if number == signal.SIGINT:
                    terminal.write(b"\x03")
                    operf.wait(30)
            self.assertEqual(operf.wait(30), 128 + number)
            self.assertGreater(samples(self.folded(), "spin"), 50)

    def test_operf_on_a_full_disk_costs_neither_earlier_session(self):
        program = self.split()
        self.mount_small_disk()
        self.run_tool("operf", program, "0.05")
        self.run_tool("operf", program, "0.1")
        before = self.folded(), self.folded("session:previous")
        self.run_tool("sh", "-c", f"cat /dev/zero > {self.session}/filler", status=1)
        for _ in range(2):
            self.assertIn("No space left", self.run_tool("operf", program, "0.01", status=1).stderr)
            self.assertEqual((self.folded(), self.folded("session:previous")), before)

    def test_a_run_that_wrote_nothing_does_not_displace_the_one_before(self):
        self.run_tool("operf", self.split(), "0.1")
        before = self.folded()
        operf = self.start_operf("cat")
        operf.kill()
        operf.wait()
        self.run_tool("operf", "true")
        self.assertEqual(self.folded("session:previous"), before)


class Bounds(recording.DaemonCase):
    def test_what_overflows_a_ring_is_counted_exactly(self):
        program = self.compile("causes.c", "-pthread")

        def check(capture):
            operf = self.start_operf(capture, "-e", "PAGE_FAULTS:1", "--cpu-buffer-size=1024", "sh", "-c",
                                     f"echo ready; read line; for i in $(seq 20); do {program} fault; done; echo done")
            self.finish_while_stopped(operf)
            health = self.health()
            self.assertGreater(health["lost (ring full)"], 0)
            self.assertEqual(sum(count for key, count in health.items() if key.startswith("lost (")), health["lost"])
            self.assertEqual(health["samples"] + health["lost"], health["total (PAGE_FAULTS)"])
        self.each_capture(check)

    def test_a_size_bounds_the_disk(self):
        self.control("--start", f"--pid={self.start(self.split(), 100).pid}", "--rotate=1s", "--keep=1K")
        current = self.session / "samples/current"
        recording.wait_until(lambda: (current / "00000003.ops").exists() and not (current / "00000001.ops").exists())
        self.control("--stop")
        self.assertLessEqual(sum(path.stat().st_size for path in sorted(current.glob("*.ops"))[:-1]), 1024)

    def test_a_full_table_of_rules_cuts_no_stack(self):
        """No two functions have the same rule, and there are twice as many as the table holds."""
        count = 32768
        function = ("f{0}: .cfi_startproc; sub ${1}, %rsp; .cfi_adjust_cfa_offset {1}; mov %rbx, {2}(%rsp);"
                    " .cfi_rel_offset rbx, {2}; call spin; add ${1}, %rsp; .cfi_def_cfa_offset 8; .cfi_restore rbx; ret;"
                    " .cfi_endproc; .balign 256\n.pushsection .data; .quad f{0}; .popsection\n")
        (self.dir / "frames.s").write_text(
            f'.section .note.GNU-stack, ""\n.data\n.globl count, functions\ncount: .quad {count}\nfunctions:\n.text\n'
            + "".join(function.format(number, 1032 + number // 128 * 16, number % 128 * 8) for number in range(count)))
        if os.uname().machine != "x86_64":
            self.skipTest("the functions are written for x86-64")
        program = self.compile("many-frames.c", "frames.s")
        self.run_tool("operf", "-F", "4000", program)
        stacks = {stack: count for stack, count in self.folded().items() if stack[-1] == "spin"}
        self.assertGreater(len(stacks), 500)
        self.assertEqual([stack for stack in stacks if stack[1] != "_start" or stack[-3] != "main"][:5], [])


if __name__ == "__main__":
    opwalk.main()
