"""Sessions of made-up samples at chosen addresses, and what the reports then call them."""
import collections
import gzip
import itertools
import re
import shutil
import subprocess

import made_up
import opwalk

FILE, KERNEL, MODULE, ANON = range(4)
START = 4 * 10**18  # later than any source file
PERIOD = 10**6
Frame = collections.namedtuple("Frame", "function file line")


def output(*argv):
    return subprocess.run([str(word) for word in argv], check=True, capture_output=True,
                          text=True, errors="surrogateescape").stdout


class Elf:
    """A file as binutils sees it."""

    def __init__(self, path):
        self.path = path
        rows = (line.split() for line in output("readelf", "-lW", path).splitlines())
        self.segments = [[int(row[i], 16) for i in (1, 2, 4)] for row in rows if row[:1] == ["LOAD"]]

    def offset(self, address):
        return next(offset + address - start for offset, start, size in self.segments
                    if start <= address < start + size)

    def functions(self):
        """Returns {name: range of addresses}."""
        rows = (line.split() for line in output("readelf", "-sW", self.path).splitlines())
        mask = ~1 if re.search(r"Machine: +ARM", output("readelf", "-h", self.path)) else ~0
        starts = ((row[-1], int(row[1], 16) & mask, int(row[2], 0)) for row in rows
                  if len(row) >= 8 and row[3] == "FUNC" and "UND" not in row)
        return {name: range(start, start + size) for name, start, size in starts}


def varints(data, at=0):
    value = shift = 0
    for at in range(at, len(data)):
        value |= (data[at] & 0x7F) << shift
        shift += 7
        if data[at] < 0x80:
            yield value, at + 1
            value = shift = 0


def message(data):
    """Reads a protocol buffer into {field number: [values]}."""
    fields, at = collections.defaultdict(list), 0
    while at < len(data):
        key, at = next(varints(data, at))
        value, at = next(varints(data, at))
        if key & 7 == 2:
            value, at = data[at:at + value], at + value
        fields[key >> 3].append(value)
    return fields


def pprof_places(path):
    """Returns {address: [Frame, the innermost first]} from a pprof file."""
    profile = message(gzip.decompress(path.read_bytes()))
    functions = {entry[1][0]: entry for entry in map(message, profile[5])}

    def frame(line):
        name, file = (profile[6][sum(functions[line[1][0]][field])].decode() for field in (2, 4))
        return Frame(name, file, sum(line[2]))

    return {sum(place[3]): [frame(message(line)) for line in place[4]]
            for place in map(message, profile[4])}


class Case(opwalk.Case):
    def invent(self, *lines):
        """Replaces the session. The lines are:

        ("image", KIND, PATH, FILE)                      FILE gives the identity, and may be empty
        ("name", IMAGE, OFFSET, SIZE, TEXT)              IMAGE counts the image lines from 0
        ("sample", COUNT, EVENT, COMM, "IMAGE:OFFSET"...)  the sampled frame first; image 0 is the program
        """
        numbers = itertools.count()
        script = [("run", "invented", "invented samples", 0, START, "TIMER", PERIOD, 0, 1, "PAGE_FAULTS", PERIOD, 0, 0)]
        for command, *fields in lines:
            if command == "image":
                fields.insert(0, next(numbers))
            elif command == "sample":
                count, event, comm, *frames = fields
                fields = [100, 101, comm, 0, START, PERIOD, count, 0, event, 0, made_up.ENTRY,
                          *(int(part, 0) for frame in reversed(frames) for part in frame.split(":"))]
            script.append((command, *fields))
        shutil.rmtree(self.dir / "oprofile_data/samples/current", ignore_errors=True)
        made_up.write(self, [*script, ("flush",)])

    def sample_at(self, file, addresses, path=None):
        """One sample at each address of `file`, which the session knows as `path`."""
        elf = Elf(file)
        self.invent(("image", FILE, path or file, file),
                    *(("sample", 1, 0, "test", f"0:{elf.offset(at)}") for at in addresses))

    def places(self, *argv):
        self.run_tool("opreport", "--format=pprof", "-o", "places.pb.gz", *argv)
        return pprof_places(self.dir / "places.pb.gz")

    def names(self, *argv):
        """Returns {address: the function that holds it}."""
        return {at: frames[-1].function for at, frames in self.places(*argv).items()}
