"""Input past each limit of docs/limits.md is refused quickly, under a cap on memory."""
import ctypes
import os
import resource
import struct
import subprocess

import elffile
import made_up
import opwalk
import perfdata

MIB = 1 << 20
HUGE = 64 << 30
CPU_SECONDS = 10


def checksum(data):
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    function.restype = ctypes.c_uint64
    return function(data, ctypes.c_size_t(len(data)))


def compress(data):
    return subprocess.run(["zstd", "-cq"], input=data, capture_output=True, check=True).stdout


class Limits(opwalk.Case):
    def capped(self, *argv, status=1, megabytes=256):
        def cap():
            resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
            resource.setrlimit(resource.RLIMIT_AS, (megabytes * MIB, megabytes * MIB))
        if "ASAN_OPTIONS" in self.env:
            self.skipTest("AddressSanitizer cannot run under a cap on its address space")
        return self.run_tool(*argv, status=status, preexec_fn=cap)

    def write(self, name, data=b"", size=None):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        os.truncate(path, size or len(data))
        return path

    def change_block(self, layout, offset, *values, size=None):
        """Changes the first header of a sample file, and seals it again."""
        made_up.Run().add("main f").save(self)
        (path,) = (self.dir / "oprofile_data/samples/current").iterdir()
        data = bytearray(path.read_bytes())
        struct.pack_into(layout, data, offset, *values)
        struct.pack_into("<Q", data, 8, checksum(bytes(data[16:96])))
        self.write(path, data, size)

    def test_a_section_of_a_sample_file(self):
        self.change_block("<II", 80, 2**32 - 1, 2**32 - 1, size=HUGE)
        self.assertRegex(self.capped("opreport").stderr, "00000001.ops .*limit of 16 MiB")

    def test_a_later_version_of_the_sample_format(self):
        self.change_block("<I", 16, 2)
        for tool in (["opreport"], ["opannotate", "-s"], ["oparchive", "-o", "archive"]):
            self.assertRegex(self.capped(*tool).stderr, "00000001.ops .*version 2")

    def test_the_header_of_perf_data(self):
        file = perfdata.File(configs=range(20, 37))
        file.sample(7, 100, [0x1000])
        whole = file.as_file()
        self.assertIn("more than 16 events", self.capped("opimport", self.write("many", whole)).stderr)
        vast = self.write("vast", whole[:32] + struct.pack("<Q", HUGE // 2) + whole[40:], HUGE)
        self.assertIn("limit of 64 MiB", self.capped("opimport", vast).stderr)

    def test_perf_data_that_inflates_without_end(self):
        """Each frame is tiny, and names many mappings that must all be kept."""
        for kind in ("mappings", "symbols"):
            records, file = perfdata.File(), perfdata.File()
            for number in range(500):
                name = f"/{number}" + "x" * 30000
                if kind == "mappings":
                    records.map(100 + number, 0x1000 * number, 0x1000, 0, name, 0)
                else:
                    records.side(17, records.pack("QIHH", 0x1000, 16, 1, 0) + perfdata.padded(name), 7, 0)
            frame = compress(b"".join(records.records))
            for _ in range(2000):
                file.add(81, frame)
            with self.subTest(kind):
                errors = self.capped("opimport", self.write("bomb", file.as_pipe()), megabytes=512).stderr
                self.assertIn("limit of 384 MiB of memory", errors)

    def test_a_file_of_an_oprofile_session(self):
        self.write("old/{root}/a/{dep}/{root}/a/TIMER.0.0.all.all.all", b"DAE\n", HUGE)
        self.assertIn("limit of 256 MiB", self.capped("opimport", "old").stderr)

    def test_the_segments_of_a_core_file(self):
        """With 0xffff in the header, the first section holds the number."""
        start = elffile.header(4, 3, 0, 0xffff, 4096, 1).ljust(4096, b"\0")
        core = self.write("core", start + struct.pack("<10I", *[0] * 7, 100_000_000, 0, 0), 4000 * MIB)
        self.assertIn("more than 1048576 segments", self.capped("opimport", core).stderr)

    def test_event_files(self):
        self.env["OPROFILE_EVENTS_DIR"] = str(self.dir / "lists")
        for name in ("events", "unit_masks", "cpu"):
            self.write(f"lists/{name}/events")
            self.write(f"lists/{name}/unit_masks")
            self.write(f"lists/{name}/{name}", size=HUGE)
            self.assertIn(f"{name}/{name} is larger than the limit of 1024 KiB", self.capped("ophelp", "-c", name).stderr)
        self.write("lists/loop/events")
        self.write("lists/loop/unit_masks", b"".join(b"include:%sloop\n" % (b"./" * depth) for depth in range(99)))
        self.assertIn("more than 64 files", self.capped("ophelp", "-c", "loop").stderr)

    def test_events_in_a_specification(self):
        self.assertIn("At most 16", self.capped("ophelp", "-c", "arm/armv8", "-e", ",".join(f"r{code:x}:100000" for code in range(9000))).stderr)
        self.assertIn("no library is called", self.capped("ophelp", "-e", "call=f@" + "{,}" * 40).stderr)

    def test_a_value_of_time(self):
        made_up.Run().add("main f").save(self)
        self.assertIn("is not a range", self.capped("opreport", f"time:{'0' * 80}-1").stderr)

    def test_daemonrc(self):
        self.write("home/.oprofile/daemonrc", size=HUGE)
        self.assertIn("limit of 64 KiB", self.capped("opcontrol", "--status").stderr)


if __name__ == "__main__":
    opwalk.main()
