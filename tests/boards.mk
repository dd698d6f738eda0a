check_PROGRAMS += tests/unit/flow
EXTRA_DIST += tests/data/flow-arm.txt tests/data/flow-mips.txt
