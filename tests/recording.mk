TESTS += tests/system/test_mishaps.py tests/system/test_trust.py
TESTS += tests/system/test_jit.py tests/system/test_opcontrol.py tests/system/test_operf.py \
	tests/system/test_odd_processes.py tests/system/test_processes.py tests/system/test_sampled_events.py
EXTRA_DIST += examples/split.c \
	tests/programs/Hot.java tests/programs/causes.c tests/programs/hot.js \
	tests/programs/jit.c tests/programs/lives.c tests/programs/many-frames.c \
	tests/programs/odd.c tests/programs/plugin.c
check_PROGRAMS += tests/unit/walker
