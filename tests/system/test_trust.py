"""What other users plant, and what their programs map, harms nobody else."""
import ctypes
import os
import random
import re
import select
import signal
import socket
import struct

import opwalk
import recording
from recording import CUT, NOBODY, samples


class Planted(recording.DaemonCase):
    def test_the_daemon_follows_no_link_in_its_session(self):
        victim = self.dir / "victim"
        victim.mkdir()
        (victim / "file").write_text("precious")
        pid = self.start(self.split(), 100).pid
        for planted, target in (("", ""), ("lock", "file"), ("control", "file"), ("store", ""), ("samples", ""),
                                ("samples/oprofiled.log", "file"), ("samples/current", ""), ("samples/current/stats", ""),
                                ("samples/current/stats/total_samples", "file"), ("samples/current/00000001.ops", "file")):
            session = self.dir / ("at-" + re.sub("[/.]", "-", planted))
            (session / planted).parent.mkdir(parents=True, exist_ok=True)
            (session / planted).symlink_to(victim / target)
            os.lchown(session / planted, NOBODY, NOBODY)
            for action in (["--start", f"--pid={pid}"], ["--dump"], ["--reset"], ["--shutdown"]):
                self.control(*action, f"--session-dir={session}", status=None)
            self.assertEqual([(path.name, path.read_text()) for path in victim.iterdir()], [("file", "precious")], planted)

    def test_a_containers_link_does_not_lead_to_a_map_outside(self):
        program = self.compile("stacks.c", opwalk.PROGRAMS / "stacks-bare.S", "-pthread", "-static")
        root, outside = self.dir / "root", self.dir / "outside"
        (root / "tmp").mkdir(parents=True)
        program.rename(root / "stacks")

        def planted():
            (root / "tmp/perf-1.map").write_text("50000000 1000 planted\n")
            # The recorder reaches a container's root only while the process lives.
            self.run_tool("operf", "unshare", "--pid", "--fork", f"--root={root}", "/stacks", *["anonymous"] * 25)
            return samples(self.folded(), "planted")
        self.assertGreater(planted(), 0)
        (root / "tmp").rename(outside)
        (root / "tmp").symlink_to(outside)
        self.assertEqual(planted(), 0)

    def assert_never_opened(self, fifo, act):
        """A writer gets past open() once anybody opens the other end."""
        os.mkfifo(fifo)
        writer = self.start_waiting("sh", "-c", f"echo ready; : >{fifo}")
        act()
        self.assertIsNone(writer.poll())

    def test_a_fifo_in_a_programs_place_is_not_opened(self):
        program = self.split()
        operf = self.start_operf("sh", "-c", f"echo ready; read line; {program} 0.05; echo done")
        operf.stdout.readline()
        operf.send_signal(signal.SIGSTOP)
        print(file=operf.stdin, flush=True)
        operf.stdout.readline()
        program.unlink()

        def finish():
            operf.send_signal(signal.SIGCONT)
            self.assertEqual(operf.wait(30), 0)
            self.assertGreater(samples(self.folded(), "split"), 20)
        self.assert_never_opened(program, finish)

    def prepare_missing_debug_file(self):
        """Returns a function that profiles a program whose debug file would be split.debug."""
        program = self.compile(opwalk.SOURCE / "examples/split.c", "-g", "-fno-asynchronous-unwind-tables")
        self.run_tool("objcopy", "--only-keep-debug", program, "split.debug")
        self.run_tool("objcopy", "--strip-all", "--add-gnu-debuglink=split.debug", program)
        (self.dir / "split.debug").unlink()

        def profile():
            self.run_tool("operf", program, "0.05")
            self.assertGreater(samples(self.folded(), "split"), 20)
        return profile

    def test_a_fifo_in_a_debug_files_place_is_not_opened(self):
        self.assert_never_opened(self.dir / "split.debug", self.prepare_missing_debug_file())

    def test_a_device_in_a_debug_files_place_is_not_opened(self):
        """A new terminal's master sees a hang-up once anybody has opened and closed the other end."""
        profile, libc = self.prepare_missing_debug_file(), ctypes.CDLL(None)
        libc.ptsname.restype = ctypes.c_char_p
        master = os.open("/dev/ptmx", os.O_RDWR | os.O_NOCTTY)
        self.addCleanup(os.close, master)
        libc.unlockpt(master)
        (self.dir / "split.debug").symlink_to(libc.ptsname(master).decode())
        profile()
        self.assertEqual(select.select([master], [], [], 0)[0], [])
        os.close(os.open(self.dir / "split.debug", os.O_RDONLY | os.O_NOCTTY))
        self.assertEqual(select.select([master], [], [], 0)[0], [master])

    def test_odd_requests_are_answered_and_change_nothing(self):
        self.control("--start", f"--pid={self.start(self.split(), 100).pid}")

        def connect():
            client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            self.addCleanup(client.close)
            client.settimeout(30)
            client.connect(str(self.session / "control"))
            return client
        connect()
        for request in (b"what", b"\0", b"\xff" * 100000, b"save ", b"save ../out", b"save " + b"x" * 9000):
            client = connect()
            client.send(request)
            self.assertEqual(client.recv(1), b"F", request[:20])
        self.assertIn("Daemon running", self.control("--status").stdout)
        self.assertEqual({path.name for path in (self.session / "samples").iterdir()}, {"current", "oprofiled.log"})


class Malformed(recording.Case):
    def test_a_malformed_library_costs_only_its_own_stacks(self):
        """The loader reads neither section headers nor unwind tables, so these copies still run."""
        program = self.compile("lives.c", "-pthread")
        library = self.compile("plugin.c", "-shared", "-fPIC")
        data, noise = library.read_bytes(), random.Random(1)
        listing = self.run_tool("readelf", "-SW", library).stdout
        parts = [(int(offset, 16), int(size, 16))
                 for offset, size in re.findall(r"\] \.(?:eh_frame\w*|symtab|shstrtab) +\w+ +\w+ (\w+) (\w+)", listing)]
        headers = struct.unpack_from("<Q", data, 40)[0]
        parts += [(headers, len(data) - headers), (40, 8), (58, 6)]
        for number, (offset, size) in enumerate(parts * 4):
            copy = bytearray(data)
            for _ in range(1 + number // len(parts) * size // 8):
                copy[offset + noise.randrange(size)] = noise.randrange(256)
            (self.dir / f"bad-{number}.so").write_bytes(copy)
        script = f"for bad in ./bad-*; do {program} swap $bad $bad 1 5000 || exit; done; {self.split()} 0.3"

        def check(capture):
            self.run_tool("operf", capture, "sh", "-c", script)
            stacks = self.folded()
            self.assert_split({stack: count for stack, count in stacks.items() if stack[0] == "split"})
            self.assertEqual(self.health()["lost"], 0)
            for stack in stacks:
                if stack[0] != "split" and stack[-1] == "spin" and stack[0] != CUT:
                    self.assertIn("run_plugin", stack)
        self.each_capture(check)

    def test_a_library_that_claims_vast_tables_takes_no_memory(self):
        """A sparse file backs the claims at no cost to its owner."""
        program = self.compile("lives.c", "-pthread")
        library = self.compile("plugin.c", "-shared", "-fPIC", "-g", "-fno-asynchronous-unwind-tables")
        data, vast = library.read_bytes(), 1 << 29
        headers, count = struct.unpack_from("<40xQ12xH", data)
        for number in range(count):
            copy = bytearray(data)
            struct.pack_into("<Q", copy, headers + 64 * number + 32, vast if number else vast // 256)
            struct.pack_into("<H", copy, 60, count if number else 0)
            (self.dir / f"bad-{number}.so").write_bytes(copy)
            os.truncate(self.dir / f"bad-{number}.so", 8 * vast)
        operf = self.start_operf("sh", "-c", f"for bad in ./bad-*; do {program} swap $bad $bad 1 5000 || exit; done")
        _, status, usage = os.wait4(operf.pid, 0)
        self.assertEqual(status, 0)
        if "ASAN_OPTIONS" not in self.env:
            self.assertLess(usage.ru_maxrss, 100_000)
        self.assertIn("nearly all holes", self.run_tool("prlimit", "--cpu=10", "opreport", "-c", "--inline").stderr)


if __name__ == "__main__":
    opwalk.main()
