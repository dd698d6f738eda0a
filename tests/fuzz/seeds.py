"""Valid inputs for each target to start from. Each function is named after its target."""
import ctypes
import lzma
import pathlib
import re
import shutil
import struct
import subprocess
import tarfile
import tempfile

import elffile
import meta
import opwalk
import perfdata

# Small files with every kind of unwind data, and with none. The keys begin with `uname -m`.
BARE = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
PROGRAMS = {
    "x86_64": ["gcc", "-g"],
    "x86_64-bare": ["gcc", *BARE],
    "i686": ["gcc", "-m32"],
    "aarch64": ["aarch64-linux-gnu-gcc"],
    "aarch64-bare": ["aarch64-linux-gnu-gcc", *BARE],
    "armv7l": ["arm-linux-gnueabihf-gcc", "-funwind-tables"],
    "armv7l-bare": ["arm-linux-gnueabihf-gcc", "-marm"],
    "armv7l-thumb": ["arm-linux-gnueabihf-gcc", "-mthumb"],
    "mips": ["mips-linux-gnu-gcc"],
    "mips64": ["mips64el-linux-gnuabi64-gcc", "-g"],
}
# Programs that import functions, for each form of PLT and of debug information.
LINKED = {
    "x86_64-ibt": ["gcc", "-gdwarf-4", "-gz", "-fcf-protection", "-Wl,-z,ibtplt", *BARE],
    "x86_64-inlined": ["gcc", "-g", "-gz=zlib-gnu", "-Wl,--hash-style=sysv"],
    "i686-plt": ["gcc", "-m32", "-s"],
    "aarch64-plt": ["aarch64-linux-gnu-gcc", "-s", *BARE],
    "armv7l-plt": ["arm-linux-gnueabihf-gcc", "-s", "-funwind-tables"],
    "mips-plt": ["mips-linux-gnu-gcc", "-fno-pic", "-no-pie", "-mplt", "-s"],
    "armv7l-fixed": ["arm-linux-gnueabihf-gcc", "-s", "-no-pie"],
    "mips-stubs": ["mips-linux-gnu-gcc", "-s"],
}
SMALL = "-Wl,--build-id,-z,noseparate-code,-z,norelro"
TRACEPOINTS = ("sched/sched_switch", "sched/sched_wakeup", "syscalls/sys_enter_read")
CPU_FILES = {
    "cpu": "[cpu]\nname=Made up\nmanual=None\n",
    "unit_masks": "name:zero type:mandatory default:0x0\n\t0x0 None\n"
                  "name:kinds type:bitmask default:0x01\n\t0x01 Reads\n\t0x02 extra:inv,cmask=1 writes W\n",
    "events": "# Two\nevent:0x41 counters:0,1 um:kinds minimum:500 name:MISS : Misses\n"
              "event:0x00 counters:1 um:zero minimum:1 name:TICK : Ticks\n",
}


def meta_machine():
    machine = meta.Machine({"main": meta.framed([meta.call("leaf")], size=8), "leaf": meta.framed([])})
    machine.run_to("leaf", 4)
    return machine


def fill_root(root):
    """The binaries and event lists that the seeds name."""
    (root / "made/up").mkdir(parents=True, exist_ok=True)
    for name, text in CPU_FILES.items():
        (root / "made/up" / name).write_text(text)
    (root / "tmp").mkdir(exist_ok=True)
    (root / "tmp/perf-7.map").write_text("9000 100 f\n")
    (root / "metag").write_bytes(meta_machine().program())
    for number, name in enumerate(TRACEPOINTS):
        (root / "tracepoints" / name).mkdir(parents=True, exist_ok=True)
        (root / "tracepoints" / name / "id").write_text(f"{number}\n")
    for name, compiler in PROGRAMS.items():
        build(root / name, *compiler, "-shared", "-fPIC", "-nostdlib", "-Wl,-emain", opwalk.PROGRAMS / "bare-split.c")
    for name, compiler in LINKED.items():
        build(root / name, *compiler, opwalk.PROGRAMS / ("inlined-loop.c" if "inlined" in name else "names/imports.c"))
    build(root / "x86_64-go", "gcc", "-static", "-nostdlib", "-s", opwalk.SOURCE / "tests/fuzz/go-table.s")
    for name, flag in (("eh", "EH_FRAME"), ("debug", "DEBUG_FRAME"), ("v8", "V8")):
        build(root / f"x86_64-{name}", "gcc", "-static", "-nostdlib", f"-Wa,--defsym={flag}=1", "-Wl,--eh-frame-hdr,-x",
              opwalk.SOURCE / "tests/fuzz/tables.s")
    # A library's .pdr has no addresses for its exported functions.
    build(root / "mips-static", "mips-linux-gnu-gcc", "-static", "-nostdlib", "-Wl,-emain", "-s", opwalk.PROGRAMS / "bare-split.c")
    build(root / "armv7l-kernel", "arm-linux-gnueabihf-gcc", "-pie", "-nostdlib", "-Wl,-emain,--defsym=_stext=main,--defsym=_text=main",
          opwalk.PROGRAMS / "bare-split.c")
    build(root / "armv7l-extab", "arm-linux-gnueabihf-gcc", "-s", "-funwind-tables", opwalk.PROGRAMS / "board-work.c")
    (root / "tmp/mini.xz").write_bytes(lzma.compress((root / "x86_64-bare").read_bytes(), preset=0))
    subprocess.run(["objcopy", "--strip-all", f"--add-section=.gnu_debugdata={root}/tmp/mini.xz", "--add-gnu-debuglink", root / "x86_64",
                    root / "x86_64-bare", root / "x86_64-mini"], check=True)
    for name, compiler in PROGRAMS.items():
        build(root / "objects" / name, *compiler, "-c", opwalk.PROGRAMS / "board-work.c")


def build(output, compiler, *arguments):
    output.parent.mkdir(exist_ok=True)
    if shutil.which(compiler):
        subprocess.run([compiler, "-O2", SMALL, *arguments, "-o", output], check=True)
    else:
        print(f"{compiler} is not installed, so there is no seed {output.name}")


def sample_file(_root):
    return [path.read_bytes() for path in sorted((opwalk.SOURCE / "tests/data/session-v1").rglob("*.ops"))]


def sample_block(root):
    zstd = ctypes.CDLL("libzstd.so.1")
    for data in sample_file(root):
        samples, *sizes = struct.unpack_from("<56xQII8xII", data)
        sections, at = [], 96
        for stored, size in (sizes[:2], sizes[2:]):
            sections.append(ctypes.create_string_buffer(size))
            zstd.ZSTD_decompress(sections[-1], ctypes.c_size_t(size), data[at:], ctypes.c_size_t(stored))
            at += stored
        yield struct.pack("<IH", samples, sizes[1]) + sections[0].raw + sections[1].raw


def perf_data(_root):
    for name in PROGRAMS:
        file = perfdata.File(name.partition("-")[0], ">" if name == "mips" else "<",
                             (perfdata.CPU_CLOCK, perfdata.PAGE_FAULTS), 0 if "-" in name else 2**33 - 1)
        file.map(2**32 - 1, 0xc0000000, 0x1000, 0xc0000000, "[kernel.kallsyms]_text", 0, perfdata.KERNEL)
        file.map(2**32 - 1, 0xbf000000, 0x1000, 0, "/lib/a-b.ko", 0, perfdata.KERNEL)
        file.build_id("[kernel.kallsyms]", "0123456789abcdef")
        file.exec(7, name, 10)
        file.map(7, 0, 0x2000, 0, f"/{name}", 20)
        file.map(7, 0x9000, 0x1000, 0, "//anon", 21)
        file.fork(7, 8, 30)
        file.finish_round()
        for pid in (7, 8):
            file.sample(pid, 40, [0x300, 0x9010, 0x340], [0xc0000010, 0xbf000010], pid - 7,
                        [0x300] * 33, file.pack("8Q", *range(0x300, 0x380, 16)))
        file.lose(1, 50)
        yield file.as_file()
        if name == "x86_64":
            yield file.as_pipe()
            records, file.records = b"".join(file.records), []
            # A zstd frame with one raw block.
            file.add(81, b"\x28\xb5\x2f\xfd\x00\x58" + struct.pack("<I", len(records) << 3 | 1)[:3] + records)
            yield file.as_pipe()


def core(root):
    machine = meta_machine()
    yield machine.core(elffile.process_note(7, "metag")
                       + elffile.files_note(meta.TEXT, meta.TEXT + 4096, elffile.TEXT_OFFSET, "/metag"))
    for name, number, registers in (("armv7l", 40, 18), ("i686", 3, 17)):
        notes = (elffile.thread_note(7, [0x300] * registers) + elffile.process_note(7, name)
                 + elffile.note(6, struct.pack("<8I", 3, 52, 5, 4, 9, 0x300, 0, 0))
                 + elffile.files_note(0, 4096, 0, f"/{name}"))
        yield elffile.core(number, notes, [(0x300, struct.pack("<64I", *range(0x300, 0x400, 4)))])
    dump = elffile.core(40, elffile.thread_note(7, [0x200] * 18) + elffile.note(0, b"KERNELOFFSET=0\n", b"VMCOREINFO"),
                        [(0, (root / "armv7l-kernel").read_bytes()[:1024])])
    yield dump + b"\0"
    yield core_with_link_map(root / "armv7l-fixed", "/armv7l")


def core_with_link_map(program, library):
    """As qemu-user writes them: the dynamic linker's list is all that names the files."""
    data, heap = bytearray(program.read_bytes()), 0x80000
    entry, table, count = struct.unpack_from("<24xII12xH", data)
    segments = [struct.unpack_from("<5I", data, table + elffile.SEGMENT * number) for number in range(count)]
    dynamic = next(segment for segment in segments if segment[0] == 2)
    debug = next(at for at in range(dynamic[1], len(data), 8) if struct.unpack_from("<I", data, at) == (21,))
    struct.pack_into("<I", data, debug + 4, heap)
    links = struct.pack("<12I16s16s", 1, heap + 8, 0, 0, dynamic[2], heap + 28, 0, 0x40000, heap + 64, 0, 0, heap + 8,
                        f"/{program.name}".encode(), library.encode())
    notes = (elffile.thread_note(7, [heap] * 14 + [0x40200, entry, 0, 0])
             + elffile.note(6, struct.pack("<8I", 9, entry, 31, heap + 48, 7, 0x60000, 0, 0)))
    return elffile.core(40, notes, [(heap, links), *((address, bytes(data[offset:offset + size]))
                                                     for kind, offset, address, _, size in segments if kind == elffile.PT_LOAD)])


def oprofile(_root):
    with tarfile.open(opwalk.SOURCE / "tests/data/oprofile-session.tar.gz") as archive:
        abi = archive.extractfile("src/oprofile_data/abi").read() + b"\0"
        files = [(member.name.partition("current/")[2], archive.extractfile(member).read())
                 for member in archive if "CPU_CLK" in member.name]
    odd = [("{kern}/ext4/{dep}/{anon:anon}/5.0x10.0x20/{cg}/{kern}/no-vmlinux/A.1.2.3.4.5", files[0][1]),
           ("stats/lost_kernel", b"5")]
    for group in (files, odd):
        yield abi + b"".join(name.encode() + struct.pack("<xH", len(data)) + data for name, data in group)


def unwind(root):
    return [path.read_bytes() for path in sorted(root.iterdir()) if path.is_file() and path.name != "x86_64-v8"]


def section(path, name):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["llvm-objcopy", f"--dump-section={name}={folder}/section", path, f"{folder}/copy"], check=True)
        return pathlib.Path(folder, "section").read_bytes()


def table(root):
    for name, part in (("x86_64-eh", ".eh_frame"), ("x86_64-eh", ".eh_frame_hdr"), ("x86_64-debug", ".debug_frame"),
                       ("aarch64", ".eh_frame"), ("armv7l-extab", ".ARM.exidx"), ("armv7l-extab", ".ARM.extab"),
                       ("mips-static", ".pdr"), ("x86_64-go", ".gopclntab"), ("x86_64-v8", ".text")):
        if (root / name).exists():
            yield f"{name}\0{part}\0".encode() + section(root / name, part)[:1024]


def symbols(root):
    return [*unwind(root), (root / "objects/x86_64").read_bytes()]


def machine_code(root):
    for path in sorted((root / "objects").iterdir()):
        header = path.read_bytes()[:20]
        is_big = header[5] == 2
        yield bytes([header[18 + is_big], (header[4] == 2) | is_big << 1]) + section(path, ".text")
    for machine, name in ((40, "arm"), (8, "mips")):
        for listing in (opwalk.SOURCE / f"tests/data/flow-{name}.txt").read_text().split("\n==")[1:]:
            units = re.findall(r"\b[0-9a-f]{2,8}\b", " ".join(re.findall(r"(?m)^([^@#|\n]*)\|", listing)))
            yield bytes([machine, 0]) + b"".join(bytes.fromhex(unit)[::-1] for unit in units)
    yield bytes([meta.MACHINE, 0]) + meta_machine().program()[elffile.TEXT_OFFSET:]


def demangle(_root):
    return [b"_ZN4shop5tallyERSt3mapINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEElSt4lessIS6_E"
            b"SaISt4pairIKS6_lEEESt6vectorIS6_SaIS6_EE@plt",
            b"_ZN3hot4spin17h0123456789abcdefE", b"_RINvNtCs1234_4core3mem4swapjEC3hot"]


def generated_code(_root):
    return [b"\x01\x04" + bytes.fromhex("554889e54883ec10e8000000004889ec5dc3"),
            b"\x05\x04" + bytes.fromhex("fd7bbfa9fd03009100000094fd7bc1a8c0035fd6")]


def jit_log(_root):
    header = struct.pack("<6IQQ", 0x4a695444, 1, 40, 62, 0, 7, 1, 0)
    load = struct.pack("<IIQII4Q", 0, 62, 2, 7, 7, 0x1000, 0x1000, 4, 1) + b"f\0\x90\x90\x90\xc3"
    move = struct.pack("<IIQII5Q", 1, 64, 3, 7, 7, 0x1100, 0x1000, 0x1100, 4, 1)
    return [b"\x20" + b"1000 100 JS:*f a.js:1\r\n0x1080 0x200 g\n", b"\x41" + header + load + move]


def event_files(_root):
    yield "\0".join(CPU_FILES.values()).encode()
    for folder in ("metag/meta2", "timer"):
        paths = [opwalk.SOURCE / "events" / folder / name for name in CPU_FILES]
        yield b"\0".join(path.read_bytes()[:2000] if path.exists() else b"" for path in paths)


def event_spec(_root):
    return [b"\0MISS:1000:writes:1:0,TICK:0x10", b"\1miss:0x3:0:1", b"\0default", b"\0cpu-clock,OFF_CPU",
            b"\0call=spin@x86_64:10,call=0x2d0@i686", b"\1tracepoint=sched/sched_switch,SYSCALLS:sys_enter_read",
            b"\0r1a2:100000,miss.writes:u"]


def call_site(root):
    return [b"spin\0" + (root / name).read_bytes() for name in ("x86_64", "x86_64-mini", "armv7l", "i686-plt")]


def daemonrc(_root):
    return [b"\xef\xbb\xbf# mine\r\nSESSION_DIR=\"/a b\"\r\ncallgraph = 0x10 # deep\nKEEP=1.5G\nROTATE=10m\n"
            b"KERNEL_RANGE=c000,d000\nPID=7\nPID_START=5\nCAPTURE=hook\nIMAGE_FILTER='/bin/a,b'\nSEPARATE_CPU=1\n",
            b"CHOSEN_EVENTS_0=TIMER:1000\nCHOSEN_EVENTS_1=PAGE_FAULTS\nNR_CHOSEN=2\nVMLINUX=none\nCGROUP=a\nXENIMAGE=\n"]


def control(_root):
    return [b"save one", b"save ../out", b"reset", b"status"]


def proc(_root):
    return [b"\0".join([
        b"c0000000 T _stext\nc0000000 t start\nc0000040 t $a\nc0000080 W idle\nc0000100 T _etext\n"
        b"c0000200 d data\nbf000000 t probe\t[ext4]\nbf000040 T remove\t[ext4]\n",
        b"ext4 4096 1 - Live 0xbf000000 (E)\n",
        b"00400000-00401000 r-xp 00000000 fe:00 12   /bin/a b (deleted)\n7f00-8f00 rwxp 00000000 00:00 0 \n",
        b"name\n", b"7 (a) b) S 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 555 0\n", b"Name:\ta\nNSpid:\t7\t1\n",
        struct.pack("<3I", 4, 4, 3) + b"GNU\0abcd"])]


def profile_spec(_root):
    return [b"demo\nimage:/usr/*,a\\,b\nevent:TIMER\ncpu:1,2\n{\nsession:previous\n}\n{\n}",
            b"time:1.5s-2m,17:46:40-17:50\ncomm:de*\nstate:runnable\ntid:0x2",
            b"time:2030-03-17T17:46:40-\nlib-image-exclude:libc*\nunit-mask:1"]


def write(target, root, folder: pathlib.Path):
    folder.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(globals()[target.replace("-", "_")](root)):
        (folder / f"seed-{number}").write_bytes(data)
