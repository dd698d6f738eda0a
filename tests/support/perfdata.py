"""Writes perf.data files, for machines, byte orders and mishaps that perf cannot give us here."""
import struct

IP, TID, TIME, CALLCHAIN, CPU, PERIOD = 0x1, 0x2, 0x4, 0x20, 0x80, 0x100
REGS_USER, STACK_USER, IDENTIFIER = 0x1000, 0x2000, 0x10000
CONTEXT_KERNEL, CONTEXT_USER = 2**64 - 128, 2**64 - 512
KERNEL, USER, EXEC = 1, 2, 0x2000
CPU_CLOCK, PAGE_FAULTS = 0, 2
SAMPLE_ID_ALL = 18
HEADER_SIZE, ATTR_SIZE = 104, 112


def padded(text):
    raw = str(text).encode() + b"\0"
    return raw + bytes(-len(raw) % 8)


class File:
    """Event N is the software event configs[N], and has the id N + 1."""

    def __init__(self, machine="x86_64", order="<", configs=(CPU_CLOCK,), regs_mask=0):
        self.machine, self.order, self.configs, self.regs_mask = machine, order, configs, regs_mask
        self.records, self.build_ids = [], []

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def frame(self, kind, body, misc=0):
        return self.pack("IHH", kind, misc, 8 + len(body)) + body

    def add(self, kind, body, misc=0):
        self.records.append(self.frame(kind, body, misc))

    def side(self, kind, body, pid, time, misc=USER):
        self.add(kind, body + self.pack("IIQIIQ", pid, pid, time, 0, 0, 1), misc)

    def exec(self, pid, name, time):
        self.side(3, self.pack("II", pid, pid) + padded(name), pid, time, USER | EXEC)

    def fork(self, parent, pid, time, tid=None):
        self.side(7, self.pack("4IQ", pid, parent, tid or pid, parent, time), pid, time)

    def exit(self, pid, time):
        self.side(4, self.pack("4IQ", pid, 1, pid, 1, time), pid, time)

    def map(self, pid, start, size, offset, path, time, misc=USER):
        self.side(10, self.pack("II3Q24xII", pid, pid, start, size, offset, 5, 2) + padded(path),
                  pid, time, misc)

    def lose(self, count, time):
        self.side(2, self.pack("QQ", 1, count), 0, time)

    def finish_round(self):
        self.add(68, b"")

    def build_id(self, path, digits):
        identity = bytes.fromhex(digits)
        self.build_ids.append(self.frame(67, self.pack("i20sB3x", -1, identity, len(identity))
                                         + padded(path), USER | 1 << 15))

    def sample(self, pid, time, user, kernel=(), event=0, regs=(), stack=b""):
        chain = ([CONTEXT_KERNEL, *kernel] if kernel else []) + [CONTEXT_USER, *user]
        body = self.pack(f"QQIIQIIQQ{len(chain)}Q", event + 1, chain[1], pid, pid, time, 1, 0, 1000,
                         len(chain), *chain)
        if self.regs_mask:
            body += self.pack(f"Q{len(regs)}QQ", 1, *regs, len(stack)) + stack
            body += self.pack("Q", len(stack))
        self.add(9, body, KERNEL if kernel else USER)

    def attr(self, config):
        fields = IDENTIFIER | IP | TID | TIME | CPU | PERIOD | CALLCHAIN
        fields |= REGS_USER | STACK_USER if self.regs_mask else 0
        flags = 1 << (63 - SAMPLE_ID_ALL if self.order == ">" else SAMPLE_ID_ALL)
        return self.pack("II5Q32xQ24x", 1, ATTR_SIZE, config, 1000, fields, 0, flags, self.regs_mask)

    def features(self):
        def string(text):
            return self.pack("I", len(padded(text))) + padded(text)
        return {2: b"".join(self.build_ids), 3: string("board"), 6: string(self.machine)}

    def as_pipe(self):
        parts = [self.pack("QQ", int.from_bytes(b"PERFILE2", "little"), 16)]
        parts += [self.frame(64, self.attr(config) + self.pack("Q", i + 1))
                  for i, config in enumerate(self.configs)]
        parts += [self.frame(80, self.pack("Q", bit) + body) for bit, body in self.features().items()]
        return b"".join(parts + self.records)

    def as_file(self, long="Q"):
        """`long` is the recording machine's, as the struct module names it."""
        ids = b"".join(self.pack("Q", i + 1) for i in range(len(self.configs)))
        attrs = b"".join(self.attr(config) + self.pack("QQ", HEADER_SIZE + 8 * i, 8)
                         for i, config in enumerate(self.configs))
        data, features = b"".join(self.records), self.features()
        data_at = HEADER_SIZE + len(ids) + len(attrs)
        table, at = b"", data_at + len(data) + 16 * len(features)
        for body in features.values():
            table += self.pack("QQ", at, len(body))
            at += len(body)
        header = self.pack(f"7Q16x{long}", int.from_bytes(b"PERFILE2", "little"), HEADER_SIZE,
                           ATTR_SIZE + 16, HEADER_SIZE + len(ids), len(attrs), data_at, len(data),
                           sum(1 << bit for bit in features))
        return (header.ljust(HEADER_SIZE, b"\0") + ids + attrs + data + table
                + b"".join(features.values()))
