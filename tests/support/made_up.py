"""Sessions with known contents, written by the real writer, for testing reports."""
import opwalk

START = 1_900_000_000  # seconds since the epoch: 2030-03-17 17:46:40 UTC
SEPARATE_THREAD, SEPARATE_CPU = 4, 8
BY_HOOK, RUNNABLE, ARC_ONLY = 2, 4, 8
ENTRY, KERNEL_THREAD, NO_RULE, EXEC_OR_EXIT = 0, 1, 4, 13
# name, count, unit mask, unit
CYCLES = ("CYCLES", 1000, 0, 0)
FAULTS = ("PAGE_FAULTS", 1, 0, 0)
TIMER = ("TIMER", 0, 0, 1)
OFF_CPU = ("OFF_CPU", 1, 0, 2)
LIBRARIES = {"libc": "/made-up/lib/libc.so", "k": "kallsyms"}
FUNCTION_SIZE = 0x100


def escape(field):
    raw = str(field).encode(errors="surrogateescape")
    return "".join(chr(byte) if 32 < byte < 127 and byte != 92 else f"\\{byte:03o}" for byte in raw)


def write(case, lines, directory="oprofile_data", name="current"):
    """See tests/tools/make-session.c for the lines."""
    case.run_tool(opwalk.BUILD / "tests/tools/make-session", directory, name,
                  input="".join("\t".join(map(escape, line)) + "\n" for line in lines))


class Run:
    """One run of a recorder. Its functions' names are recorded too, after all its samples."""

    offsets = {}  # shared, so that runs agree on where a function lies

    def __init__(self, events=(CYCLES,), separate=0, host="alpha", scope="command demo", start=START):
        self.start = start * 10**9
        self.functions = set()
        fields = [field for event in events for field in event]
        self.lines = [("run", host, scope, separate, self.start, *fields)]

    def add(self, stack, count=1, program="/made-up/bin/demo", pid=10, tid=None, comm="demo",
            at=0.5, period=1000, cpu=0, event=0, flags=BY_HOOK, end=ENTRY):
        """Frames are outermost first: "NAME", "libc!NAME", "k!NAME" or (image, name, offset)."""
        frames = []
        for frame in stack.split() if isinstance(stack, str) else stack:
            if isinstance(frame, str):
                library, _, name = frame.rpartition("!")
                frame = (LIBRARIES.get(library, program), name, 0)
            image, name, offset = frame
            start = self.offsets.setdefault((image, name), FUNCTION_SIZE * (len(self.offsets) + 1))
            self.functions.add((image, name))
            frames += [image, start + offset]
        self.lines.append(("sample", pid, tid or pid, comm, program, self.start + int(at * 1e9),
                           period, count, cpu, event, flags, end, *frames))
        return self

    def tally(self, lost=0, throttles=0, totals=()):
        """Each total is an event's (value, time enabled, time running)."""
        self.lines.append(("tally", lost, throttles, *(n for total in totals for n in total)))
        return self

    def flush(self):
        self.lines.append(("flush",))
        return self

    def save(self, case, name="current", directory="oprofile_data"):
        names = [("name", image, self.offsets[image, function], FUNCTION_SIZE, function)
                 for image, function in sorted(self.functions)]
        write(case, [*self.lines, ("flush",), *names, ("flush",)], directory, name)


class Case(opwalk.Case):
    def setUp(self):
        super().setUp()
        self.env["TZ"] = "UTC"

    def rows(self, *argv):
        """The lines of a table without its headings, split into words."""
        return [line.split() for line in self.report("-n", *argv).splitlines()]

    def refusal(self, *argv):
        done = self.run_tool("opreport", *argv, status=1)
        self.assertEqual(done.stdout, "")
        return done.stderr
