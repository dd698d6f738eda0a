
# The engine under the recording commands.
noinst_LIBRARIES += libdaemon.a
libdaemon_a_SOURCES = \
	daemon/attach.c daemon/attributes.c daemon/attributes.h daemon/backlog.c daemon/backlog.h \
	daemon/bpf-names.c daemon/bpf-names.h daemon/capture-counts.c daemon/capture-open.c \
	daemon/capture-private.h daemon/capture.c daemon/capture.h daemon/census.c \
	daemon/control.c daemon/control.h daemon/cpus.c daemon/cpus.h \
	daemon/daemonrc.c daemon/daemonrc.h \
	daemon/drain.c daemon/files.c daemon/files.h daemon/holes.c daemon/holes.h \
	daemon/hook-support.c daemon/hook-support.h daemon/hook.c daemon/hook.h daemon/launch.c \
	daemon/launch.h daemon/misses.c daemon/misses.h daemon/options.h daemon/pager.c \
	daemon/pager.h daemon/recorder-private.h daemon/recorder.c daemon/recorder.h \
	daemon/rings.c daemon/rings.h daemon/roots.c daemon/roots.h daemon/scope.c daemon/scope.h \
	daemon/settings.c daemon/settings.h daemon/signals.c daemon/signals.h daemon/stats.c \
	daemon/stats.h daemon/waits.c daemon/waits.h
DAEMON_LIBS = libdaemon.a $(BPF_LIBS) $(OP_LIBS)

bin_PROGRAMS += operf
operf_SOURCES = daemon/operf.c
operf_LDADD = $(DAEMON_LIBS)

bin_PROGRAMS += oprofiled
oprofiled_SOURCES = daemon/oprofiled.c
oprofiled_LDADD = $(DAEMON_LIBS)

bin_PROGRAMS += opcontrol
opcontrol_SOURCES = daemon/opcontrol.c daemon/opcontrol.h daemon/opcontrol-actions.c
opcontrol_LDADD = $(DAEMON_LIBS)

dist_man_MANS += docs/man/opcontrol.1 docs/man/operf.1 docs/man/oprofiled.1

unitdir = $(prefix)/lib/systemd/system
unit_DATA = oprofiled.service
CLEANFILES += oprofiled.service
EXTRA_DIST += daemon/oprofiled.service.in
oprofiled.service: daemon/oprofiled.service.in Makefile
	$(AM_V_GEN)sed "s|@oprofiled@|$(bindir)/$$(echo oprofiled | sed '$(transform)')|" \
		$(srcdir)/daemon/oprofiled.service.in >$@

# What ./quickstart profiles.
EXTRA_PROGRAMS += split
split_SOURCES = examples/split.c
split_LDADD =
CLEANFILES += split
EXTRA_DIST += quickstart CHANGELOG.md README.md
