"""Runs opwalk beside perf and prints a table. usage: run.py [PART...]"""
import sys

import harness
import overhead
import programs
import reporting
import startup

PARTS = {
    "pauses": overhead.pauses,
    "cold-hook": overhead.cold_hook,
    "short-lives": overhead.short_lives,
    "events": overhead.events,
    "programs": programs.beside_perf,
    "completeness": programs.completeness,
    "memory": programs.daemon_memory,
    "steady": programs.steady_state,
    "true": startup.start_to_finish,
    "attach": startup.attach_and_idle,
    "tiny-reports": reporting.tiny,
    "other-reports": reporting.other_programs,
    "large-reports": reporting.large,
    "inline": reporting.inline,
    "imports": reporting.imports,
    "counting": reporting.counting,
}

if __name__ == "__main__":
    sys.exit(harness.main(PARTS, sys.argv[1:]))
