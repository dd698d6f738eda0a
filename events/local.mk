# Each folder here is a type of CPU; docs/events.md describes its files.
CPU_FOLDERS = events/arm events/metag events/mips events/timer
EXTRA_DIST += $(CPU_FOLDERS)
EVENT_FILES = cd $(srcdir) && find $(CPU_FOLDERS) -type f | sed 's|^events/||'

.PHONY: install-events uninstall-events
install-events:
	for file in $$($(EVENT_FILES)); do \
		$(MKDIR_P) "$(DESTDIR)$(pkgdatadir)/$${file%/*}" && \
		$(INSTALL_DATA) $(srcdir)/events/$$file "$(DESTDIR)$(pkgdatadir)/$$file" || exit; \
	done

uninstall-events:
	for file in $$($(EVENT_FILES)); do rm -f "$(DESTDIR)$(pkgdatadir)/$$file"; done

# The tools look for this link beside themselves, so that they work before they are installed.
BUILT_SOURCES += opwalk-events
CLEANFILES += opwalk-events
opwalk-events:
	$(AM_V_GEN)ln -sfn $(abs_srcdir)/events $@

bin_PROGRAMS += ophelp
ophelp_SOURCES = daemon/ophelp.c
ophelp_LDADD = $(OP_LIBS)

bin_PROGRAMS += ocount
ocount_SOURCES = daemon/ocount.c daemon/ocount.h daemon/ocount-counters.c daemon/ocount-table.c
ocount_LDADD = $(DAEMON_LIBS)

dist_man_MANS += docs/man/ocount.1 docs/man/ophelp.1
