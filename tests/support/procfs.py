"""What the tests and benchmarks read of a running recorder."""
import pathlib
import re
import subprocess


def status_bytes(pid: int, field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", pathlib.Path(f"/proc/{pid}/status").read_text())[1])


def descriptor_facts(pid: int) -> str:
    """Descriptors come and go meanwhile, which cat only complains of."""
    return subprocess.run(f"cat /proc/{pid}/fdinfo/*", shell=True, capture_output=True, text=True, check=False).stdout


def bpf_programs_of(pid: int) -> set[str]:
    return set(re.findall(r"^prog_id:\s*(\d+)", descriptor_facts(pid), re.MULTILINE))
