EXTRA_DIST += completion/opwalk
completionsdir = $(datadir)/bash-completion/completions
INSTALLED_NAMES = $$(printf '%s\n' $(bin_PROGRAMS) | sed '$(transform)')

.PHONY: install-completions uninstall-completions
install-completions:
	$(MKDIR_P) "$(DESTDIR)$(completionsdir)"
	for name in $(INSTALLED_NAMES); do \
		$(INSTALL_DATA) $(srcdir)/completion/opwalk "$(DESTDIR)$(completionsdir)/$$name" || exit; \
	done

uninstall-completions:
	for name in $(INSTALLED_NAMES); do rm -f "$(DESTDIR)$(completionsdir)/$$name"; done
