
# `make bench PARTS='pauses programs'` runs some of the parts.
RUN_BENCH = OPWALK_BUILD='$(abs_builddir)' PYTHONPATH='$(abs_srcdir)/tests/support' \
	python3 -B $(abs_srcdir)/bench
.PHONY: bench bench-peers stress stress-daemon
bench: all
	$(RUN_BENCH)/run.py $(PARTS)
# Debian has no samply.
bench-peers:
	micromamba create --yes --quiet --prefix $(abs_builddir)/peers --override-channels \
		--channel conda-forge samply
distclean-local:
	rm -rf peers
stress: stress-daemon stress-files
stress-daemon: all
	$(RUN_BENCH)/stress_daemon.py $(PARTS)
# Not the folder: `make dist` would take its name for the target.
EXTRA_DIST += $(srcdir)/bench/*.py bench/workloads
