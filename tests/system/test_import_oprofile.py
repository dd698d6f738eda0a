"""opimport on a session that OProfile 1.5 recorded, and on made-up ones of other machines."""
import os
import struct

import opwalk

DEMO = "{root}/src/demo"
SPIN = 0x113a


def sample_file(counts, order="<", version=0x13, cpu=69, kernel=False, layout="4s6I4xdQI20x"):
    header = struct.pack(order + layout, b"DAE\n", version, cpu, 0, 0, 1000, kernel, 400.0, 0, 0)
    nodes = b"".join(struct.pack(order + "QII", key, count, 0) for key, count in [(0, 0), *counts.items()])
    return header + struct.pack(order + "II24x", 128, 1 + len(counts)) + nodes.ljust(128 * 20, b"\0")


class OProfile(opwalk.Case):
    def setUp(self):
        super().setUp()
        self.run_tool("tar", "-xzf", opwalk.SOURCE / "tests/data/oprofile-session.tar.gz")
        self.expected = self.dir / "src/expected"

    def write(self, name, data):
        path = self.dir / "other" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)

    def test_reports_match_oprofiles_own(self):
        self.run_tool("opimport", "--root=.", "src/oprofile_data")
        (self.dir / "src/demo").unlink()
        for flags in ("", "-l", "-lg", "-law", "-gdf", "-c", "-cgf", "-Xdg"):
            with self.subTest(flags):
                self.assertEqual(self.report("-x", *flags.split()),
                                 (self.expected / f"opreport-x{flags}.txt").read_text())

    def test_annotated_source_matches_with_the_root_given_late(self):
        self.run_tool("opimport", "src")
        annotated = self.run_tool("opannotate", "--root=.", "-x", "-s", "/src/demo").stdout
        expected = (self.expected / "opannotate-x-s.txt").read_text()
        self.assertEqual(annotated.partition(" * CPU")[2], expected.partition(" * CPU")[2])

    def test_pairs_are_neither_samples_nor_truncated(self):
        self.run_tool("opimport", "--root=.", "src/oprofile_data/samples/current")
        self.assertEqual(self.folded(), {("demo", "spin"): 816})

    def test_a_binary_of_another_time_gives_no_names(self):
        os.utime(self.dir / "src/demo", (0, 0))
        self.run_tool("opimport", "--root=.", "src")
        done = self.run_tool("opreport", "-l", "--root=.")
        self.assertIn("last modified time", done.stderr)
        self.assertNotIn("spin", done.stdout)

    def test_importing_in_place_keeps_the_original(self):
        self.run_tool("opimport", "--session-dir=src/oprofile_data", "src/oprofile_data")
        self.run_tool("opimport", "src/oprofile_data/samples/previous")
        self.assertEqual(self.health()["samples"], 816)

    def test_legacy_big_endian_session_with_kernel_threads_and_losses(self):
        def old(counts, **options):
            return sample_file(counts, ">", 0x12, 25, layout="4s6I4xdQI36x", **options)
        application = f"samples/current/{DEMO}/{{dep}}"
        self.write(f"{application}/{DEMO}/CYCLES.1000.0.5.6.1", old({SPIN: 2**32 - 1}))
        self.write(f"{application}/{{kern}}/no-vmlinux/CYCLES.1000.0.5.6.0", old({9: 3}, kernel=True))
        self.write(f"{application}/{{anon:anon}}/5.0x1000.0x2000/CYCLES.1000.0.5.7.0", old({4: 2}))
        self.write("samples/current/stats/cpu0/sample_lost_overflow", b"11\n")
        self.write("samples/current/stats/bt_lost_no_mapping", b"100\n")
        self.run_tool("opimport", "--root=.", "other")
        self.assertEqual(self.folded("cpu:1"), {("demo", "spin"): 2**32 - 1})
        self.assertEqual(self.folded("tid:6", "cpu:0"), {("demo", "no-vmlinux_[k]"): 3})
        self.assertEqual(self.folded("tid:7"), {("demo", "anon (tgid:5 range:0x1000-0x2000)"): 2})
        self.assertEqual(self.health()["lost"], 11)
        self.assertIn("CPU: MIPS 24K, speed 400 MHz", self.report("--merge=all"))

    def test_i386_session_needs_its_abi_file(self):
        self.write(f"samples/current/{DEMO}/{{dep}}/{DEMO}/TIMER.0.0.all.all.all",
                   sample_file({SPIN: 4}, cpu=4, layout="4s6IdQI16x"))
        self.assertIn("abi file", self.run_tool("opimport", "other", status=1).stderr)
        self.write("abi", b"sizeof_struct_opd_header 64\r\noffsetof_header_cpu_speed 28\r\n"
                          b"offsetof_header_mtime 36\r\noffsetof_header_cg_to_is_kernel 44\r\n")
        self.run_tool("opimport", "--root=.", "other")
        self.assertEqual(self.folded(), {("demo", "spin"): 4})
        self.assertIn("Profiling through timer interrupt", self.report())

    def test_damaged_files_are_named(self):
        name = f"samples/current/{DEMO}/{{dep}}/{DEMO}/CYCLES.1000.0.all.all.all"
        for data, cause in ((b"", "not an OProfile sample file"), (sample_file({})[:-1], "damaged"),
                            (sample_file({}, version=0x14), "version 0x14")):
            self.write(name, data)
            self.assertRegex(self.run_tool("opimport", "other", status=1).stderr, f"CYCLES.*{cause}")
            self.assertFalse((self.dir / "oprofile_data").exists())


if __name__ == "__main__":
    opwalk.main()
