# The fuzzer has its own copy of the libraries, built by clang with coverage and sanitizers.
FUZZ_SECONDS = 600
FUZZ_FLAGS = -O1 -gline-tables-only -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
FUZZ_RUN = $(AM_TESTS_ENVIRONMENT) python3 -B $(srcdir)/tests/fuzz/run.py
fuzz_sources = tests/fuzz/code.c tests/fuzz/control.c tests/fuzz/kernel.c tests/fuzz/main.c \
	tests/fuzz/sessions.c tests/fuzz/text.c
fuzz_objects = $(patsubst %.c,fuzz/%.o,$(filter %.c,$(fuzz_sources) $(libop_a_SOURCES) \
	$(libopreport_a_SOURCES)) daemon/control.c daemon/daemonrc.c daemon/scope.c daemon/settings.c)
EXTRA_DIST += $(fuzz_sources) tests/fuzz/fuzz.h tests/fuzz/go-table.s tests/fuzz/run.py \
	tests/fuzz/seeds.py tests/fuzz/tables.s

# Tracing comparisons would halve the speed of the flow analysis, which looks for no magic numbers.
$(fuzz_objects): fuzz/%.o: %.c config.h
	$(AM_V_CC)$(MKDIR_P) $(@D) && \
		$(BPF_CC) -std=gnu11 -I. $(DEFS) $(AM_CPPFLAGS) $(CPPFLAGS) $(FUZZ_FLAGS) \
		$(if $(findstring /flow/,$@),-fno-sanitize-coverage=trace-cmp) -MMD -MP -c $< -o $@
-include $(wildcard $(fuzz_objects:.o=.d))

fuzz/libraries.a: $(filter-out fuzz/tests/%,$(fuzz_objects))
	$(AM_V_AR)rm -f $@ && $(AR) cq $@ $^ && $(RANLIB) $@

fuzz/fuzzer: $(filter fuzz/tests/%,$(fuzz_objects)) fuzz/libraries.a
	$(AM_V_CCLD)$(BPF_CC) $(FUZZ_FLAGS) -Wl,--wrap=fopen,--wrap=g_file_get_contents,--wrap=open \
		$^ $(filter-out libop.a libopreport.a,$(REPORT_LIBS)) -o $@

.PHONY: fuzz fuzz-short
fuzz: fuzz/fuzzer
	$(AM_V_at)$(FUZZ_RUN) --seconds $(FUZZ_SECONDS) $(FUZZ_TARGETS)
fuzz-short: fuzz/fuzzer
	$(AM_V_at)$(FUZZ_RUN) $(FUZZ_TARGETS)
