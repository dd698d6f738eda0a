# Tests and benchmarks on Debian's kernels under QEMU.
EXTRA_DIST += tests/guest tests/programs/board-work.c tests/programs/count-bpf.c

GUESTS = armhf mipsel arm64 amd64
in_guests = $(AM_TESTS_ENVIRONMENT) cd $(srcdir)/tests/guest && python3 -B -m unittest -v

.PHONY: check-guests check-counters check-systemd bench-guests
check-guests: all
	export GUESTS='$(GUESTS)'; $(in_guests) test_guests test_upkeep
check-counters: all
	unset GUESTS; $(in_guests) test_counters
check-systemd: all
	unset GUESTS; $(in_guests) test_systemd
bench-guests: all oracle
	$(AM_TESTS_ENVIRONMENT) python3 -B $(srcdir)/tests/oracle/matrix.py armhf mipsel \
		--count 40 --jobs $$(nproc) --show 0 --stock; status=$$?; \
		python3 -B $(srcdir)/tests/guest/bench.py armhf mipsel && exit $$status
