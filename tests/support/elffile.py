"""Writes little-endian ELF32 programs and core files, for machines that have no toolchain."""
import struct

PT_LOAD, PT_NOTE = 1, 4
RX, RW = 5, 6
HEADER, SEGMENT, SECTION = 52, 32, 40
TEXT_OFFSET = 0x1000


def header(kind, machine, entry, segments, section_offset=0, sections=0):
    return struct.pack("<4s3B9xHH5I6H", b"\x7fELF", 1, 1, 1, kind, machine, 1, entry, HEADER,
                       section_offset, 0, HEADER, SEGMENT, segments, SECTION, sections,
                       max(sections - 1, 0))


def segment(kind, offset, address, size, flags):
    return struct.pack("<8I", kind, offset, address, address, size, size, flags, 4)


def program(machine, address, text, entry, functions, objects=()):
    """`functions` and `objects` are lists of (name, address, size)."""
    strings, symbols = b"\0.text\0.symtab\0.strtab\0", bytes(16)
    for kind, section, table in ((0x12, 1, functions), (0x11, 0xfff1, objects)):
        for name, start, size in table:
            symbols += struct.pack("<3IBBH", len(strings), start, size, kind, 0, section)
            strings += name.encode() + b"\0"
    strings += bytes(-len(strings) % 4)
    symbols_at = TEXT_OFFSET + len(text)
    strings_at = symbols_at + len(symbols)
    sections = [(0,) * 10, (1, 1, 6, address, TEXT_OFFSET, len(text), 0, 0, 4, 0),
                (7, 2, 0, 0, symbols_at, len(symbols), 3, 1, 4, 16),
                (15, 3, 0, 0, strings_at, len(strings), 0, 0, 1, 0)]
    start = header(2, machine, entry, 1, strings_at + len(strings), len(sections))
    start += segment(PT_LOAD, TEXT_OFFSET, address, len(text), RX)
    return (start.ljust(TEXT_OFFSET, b"\0") + text + symbols + strings
            + b"".join(struct.pack("<10I", *section) for section in sections))


def note(kind, contents, owner=b"CORE"):
    owner += b"\0"
    return (struct.pack("<3I", len(owner), len(contents), kind) + owner + bytes(-len(owner) % 4)
            + contents + bytes(-len(contents) % 4))


def thread_note(tid, registers):
    return note(1, struct.pack(f"<24xI44x{len(registers)}I4x", tid, *registers))


def process_note(pid, name):
    return note(3, struct.pack("<16xI12x16s80s", pid, name.encode(), name.encode()))


def files_note(start, end, offset, path):
    return note(0x46494c45, struct.pack("<5I", 1, 4096, start, end, offset // 4096)
                + str(path).encode() + b"\0")


def core(machine, notes, memory):
    """`memory` is a list of (address, bytes)."""
    offset = HEADER + SEGMENT * (1 + len(memory))
    start = header(4, machine, 0, 1 + len(memory)) + segment(PT_NOTE, offset, 0, len(notes), 0)
    offset += len(notes)
    for address, contents in memory:
        start += segment(PT_LOAD, offset, address, len(contents), RW)
        offset += len(contents)
    return start + notes + b"".join(contents for _, contents in memory)
