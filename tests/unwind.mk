check_PROGRAMS += tests/unit/cfi tests/unit/generated tests/unit/image
TESTS += tests/system/test_stacks.py
EXTRA_DIST += tests/programs/stacks-bare.S tests/programs/stacks-cgo.go tests/programs/stacks.c \
	tests/programs/stacks.go tests/programs/stacks.rs
