"""ophelp, with the shipped event lists and with lists as people edit them."""
import re
import shutil
from xml.etree import ElementTree

import opwalk

EVENTS = """# A made-up CPU
event:0x41 counters:0,1 um:kinds minimum:500 name:CACHE_MISS : Misses <&> "quoted"
event:0x3c counters:1 um:zero minimum:6000 name:CLOCK : Cycles
"""
MASKS = """name:kinds type:bitmask default:0x01
\t0x01 Reads
\t0x02 extra: writes Writes
\t0x02 extra:edge,cmask=1 bursts Bursts of writes
"""
META_CODES = {*range(0x0D), *range(0xD0, 0xD6), *range(0xD8, 0xDC), *range(0xF0, 0xFE), 0xFF, 0x100}


class Ophelp(opwalk.Case):
    def ask(self, *argv):
        return self.run_tool("ophelp", *argv).stdout

    def refusal(self, *argv):
        return self.run_tool("ophelp", *argv, status=1).stderr

    def make_cpu(self, events=EVENTS, masks=MASKS, name="test/cpu"):
        folder = self.dir / "lists" / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "events").write_bytes(events.encode())
        (folder / "unit_masks").write_bytes(masks.encode())
        self.env["OPROFILE_EVENTS_DIR"] = str(self.dir / "lists")
        return f"--cpu-type={name}"

    def test_every_shipped_list_has_a_valid_default(self):
        types = self.ask("--list-cpu-types").split()
        self.assertLessEqual({"arm/armv7", "arm/armv8", "metag/meta2", "mips/24K", "timer"}, set(types))
        for cpu in types:
            default = self.ask("-c", cpu, "--get-default-event").strip()
            self.assertRegex(default, r"^\w+:0:0:1:1$")
            self.assertEqual(self.ask("-c", cpu, "--check-events", default), "0 \n")

    def test_meta2(self):
        cpu = "--cpu-type=metag/meta2"
        listing = self.ask(cpu)
        self.assertEqual({int(code, 16) for code in re.findall(r"\(code (\w+)\)", listing)}, META_CODES)
        self.assertIn("DHITS: (counter: 0, 1)\n", listing)
        self.assertEqual(self.ask(cpu, "-r"), "Meta 2\n")
        self.assertEqual(self.ask(cpu, "tlb_dmiss"), f"{0xD2}\n")
        self.assertEqual(self.ask(cpu, "-e", "CYCLES:0xffffff", "DHITS:500"), "0 1 \n")
        self.assertIn("above the maximum 16777215", self.refusal(cpu, "-e", "CYCLES:0x1000000"))
        self.assertIn("Not enough hardware counters", self.refusal(cpu, "-e", "CYCLES,DHITS,IHITS"))
        self.assertIn("cannot be sampled", self.refusal(cpu, "-e", "TXTACTCYC:100000"))
        self.assertEqual(self.ask(cpu, "-ie", "TXTACTCYC,DHITS,IHITS"), "2 0 1 \n")

    def test_specifications(self):
        cpu = self.make_cpu()
        self.assertEqual(self.ask(cpu, "-u", "CACHE_MISS:500", "cache-miss:500:WRITES",
                                  "CACHE_MISS:500:0x3"), "1\n2\n3\n")
        self.assertEqual(self.ask(cpu, "-E", "CACHE_MISS:500:bursts"), f"{1 << 24 | 1 << 18}\n")
        self.assertEqual(self.ask(cpu, "-e", "CLOCK:6000", "CACHE_MISS"), "1 0 \n")
        for argv, cause in [
            (["CLOK"], "No event named CLOK is available. Did you mean CLOCK"),
            (["CLOCK:5"], "Count 5 for event CLOCK is below the minimum 6000"),
            (["CLOCK:6000", "--callgraph=8"], "below the minimum 90000"),
            (["CLOCK:many"], "Invalid count for event CLOCK"),
            (["CACHE_MISS:500:0x4"], "Invalid unit mask 0x4 for event CACHE_MISS"),
            (["CLOCK:6000:0:2"], "must be 0 or 1"),
            (["CLOCK:6000:0:0:0"], "never happens"),
            (["CLOCK:6000:0:1:1:1"], "not of the form"),
            (["CLOCK", "clock"], "All events must be distinct."),
        ]:
            with self.subTest(argv):
                self.assertIn(cause, self.refusal(cpu, "-e", *argv))

    def test_text_and_xml(self):
        cpu = self.make_cpu()
        self.assertIn("\tUnit masks (default 0x1)\n\t----------\n\t0x01: Reads\n"
                      "\t0x02: (name=writes) Writes\n", self.ask(cpu))
        event = ElementTree.fromstring(self.ask(cpu, "--xml")).find("event")
        self.assertEqual(event.attrib, dict(event_name="CACHE_MISS", desc='Misses <&> "quoted"',
                                            counter_mask="3", min_count="500"))
        self.assertEqual(event[0].attrib, dict(default="1", category="bitmask"))
        self.assertEqual(event[0][1].attrib, dict(name="writes", mask="2", desc="Writes"))

    def test_edited_files_read_the_same(self):
        clean = self.ask(self.make_cpu())
        for edit in (lambda text: text.replace("\n", "\r\n"), lambda text: text.replace("\t", "    "),
                     lambda text: text.replace("\n", " \n\n"), lambda text: "\ufeff" + text.rstrip(),
                     lambda text: text.replace("name:", "Name: "), lambda text: text.replace(" name:", "\xa0name:")):
            self.assertEqual(self.ask(self.make_cpu(edit(EVENTS), edit(MASKS))), clean)
        self.make_cpu(name="test/base")
        twice = "include:test/base\ninclude:test/cpu\n"
        self.assertEqual(self.ask(self.make_cpu(twice, twice)), clean)

    def test_broken_files_name_line_and_cause(self):
        for events, masks, cause in [
            (EVENTS.replace("um:zero", "mu:zero"), MASKS, 'events:3: unknown tag "mu"'),
            (EVENTS.replace("0x41", "0xg1"), MASKS, 'events:2: "0xg1" is not a hexadecimal'),
            (EVENTS.replace("CLOCK", "cache_miss"), MASKS, "events:3: the event cache_miss is defined twice"),
            (EVENTS.replace("um:kinds", "um:sorts"), MASKS, 'events:2: unit_masks defines no mask "sorts"'),
            (EVENTS.replace("minimum:500 ", ""), MASKS, 'events:2: the tag "minimum" is missing'),
            ("include:test/none\n", MASKS, "events:1: there is no file"),
            (EVENTS, MASKS.replace("bitmask", "bits"), 'unit_masks:1: the type "bits"'),
            (EVENTS, "\t0x01 Reads\n", "unit_masks:1: an entry comes before"),
        ]:
            with self.subTest(cause):
                self.assertIn(cause, self.refusal(self.make_cpu(events, masks)))

    def test_host_needs_no_data_files(self):
        self.env["OPROFILE_EVENTS_DIR"] = str(self.dir / "none")
        self.assertRegex(self.ask("-d"), r"^(TIMER|CYCLES):0:0:1:1\n$")
        names = [event.get("event_name") for event in ElementTree.fromstring(self.ask("-X"))]
        self.assertLessEqual({"TIMER", "PAGE_FAULTS", "CONTEXT_SWITCHES", "OFF_CPU"}, set(names))
        if "CYCLES" not in names:
            self.assertIn("Cannot open the event CYCLES", self.refusal("-e", "cycles"))

    def test_lists_are_found_from_the_build_folder(self):
        del self.env["OPROFILE_EVENTS_DIR"]
        self.assertEqual(self.ask("-c", "MIPS/24k", "ICACHE_MISSES"), f"{0x89}\n")

    def test_call_sites(self):
        program = self.compile("touch-pages.c", "-pthread")
        self.assertEqual(self.ask("-e", "call=touch@./touch-pages:1", "CALL=malloc@libc"), "0 1 \n")
        self.assertIn("Did you mean touch", self.refusal("-e", f"call=tuch@{program}"))
        self.assertIn("IFUNC", self.refusal("-e", "call=memcpy@libc.so.6"))
        self.assertIn("no library is called nothing", self.refusal("-e", "call=f@nothing"))
        self.assertIn("FUNCTION@IMAGE", self.refusal("-e", "call=malloc"))

        debug = shutil.copy(program, self.dir / "touch-pages.debug")
        self.run_tool("strip", program)
        self.assertIn("defines no function touch", self.refusal("-e", f"call=touch@{program}"))
        self.run_tool("objcopy", f"--add-gnu-debuglink={debug}", program)
        self.assertEqual(self.ask("-e", f"call=touch@{program}"), "0 \n")


if __name__ == "__main__":
    opwalk.main()
