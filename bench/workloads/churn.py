"""Starts short processes without end, some of them new programs. usage: churn.py PROGRAM SECONDS"""
import os
import pathlib
import subprocess
import sys
import time

template = pathlib.Path(sys.argv[1]).read_bytes()
copy = pathlib.Path(f"copy-{os.getpid()}").resolve()
end = time.monotonic() + float(sys.argv[2])
while time.monotonic() < end:
    copy.write_bytes(template.replace(b"\xab" * 20, os.urandom(20)))
    copy.chmod(0o700)
    subprocess.run(["sh", "-c", f"{copy} 0.003; for i in 1 2 3 4; do ls /usr | sort > /dev/null; done"], check=True)
    copy.unlink()
