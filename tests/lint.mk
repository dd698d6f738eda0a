# `make -j2 -k lint` checks everything, and `make lint-tidy/pp/format.c` one file.
SOURCE_FOLDERS = bench daemon examples kernel libop pp tests
# usage: $(call find_sources,PATTERN)
find_sources = $(shell cd $(srcdir) && find $(SOURCE_FOLDERS) -name '$(1)' | sort)
TIDY = clang-tidy --quiet --config-file=$(srcdir)/.clang-tidy

.PHONY: lint lint-packages lint-format lint-shell lint-tidy lint-types
lint: lint-packages lint-format lint-shell lint-tidy lint-types

lint-format:
	$(AM_V_at)cd $(srcdir) && clang-format --dry-run --Werror \
		$(call find_sources,*.[ch]) $(call find_sources,*.cc) $(call find_sources,*.js)

lint-shell:
	$(AM_V_at)cd $(srcdir) && grep -rlE '^(#!.*\b(ba)?sh$$|# shellcheck shell=)' \
		--exclude-dir='build*' --exclude-dir=autom4te.cache --exclude-dir=.git \
		--exclude='config*' . | xargs shellcheck --external-sources

# debhelper and build-essential bring the ones left out.
lint-packages:
	$(AM_V_at)cd $(srcdir) && for package in $$(sed -n "/^build_packages=/,/^'/{/'/!p}" install-packages | \
			grep -vxE 'autoconf|automake|gcc|libc6-dev|make'); do \
		grep -qxF " $$package," debian/control || { echo "debian/control lacks $$package"; exit 1; }; \
	done

lint-types:
	$(AM_V_at)tsc --project $(srcdir)/pp/html/jsconfig.json

lint-tidy: $(BUILT_SOURCES)
	$(AM_V_at)$(MAKE) $(addprefix lint-tidy/,$(call find_sources,*.c))

lint-tidy/%.bpf.c:
	$(AM_V_at)$(TIDY) $(srcdir)/$*.bpf.c -- $(HOOK_FLAGS)

lint-tidy/%.c:
	$(AM_V_at)$(TIDY) $(srcdir)/$*.c -- -std=gnu11 -I. $(DEFS) $(AM_CPPFLAGS) $(CPPFLAGS)

EXTRA_DIST += .clang-format .clang-tidy .ci/run runtests
