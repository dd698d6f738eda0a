/* One libFuzzer program holds every target; FUZZ_TARGET picks one. */
#pragma once

#include "libop/base/bytes.h"

/* A folder that this run may write in. */
const char *fuzz_scratch(void);
/* The binaries that the seeds name, for --root. */
const char *fuzz_root(void);

/* Writes a file under the scratch folder, and returns its path. */
char *fuzz_write(const char *name, OpBytes contents);

/* Takes the bytes up to the next NUL, or all of them. */
char *fuzz_take_text(OpBytes *input);
/* Writes each of the files, up to a NULL, with the next such text. */
void fuzz_write_texts(const char *const *names, OpBytes *input);

void fuzz_sample_file(OpBytes input);
void fuzz_sample_block(OpBytes input);
void fuzz_perf_data(OpBytes input);
void fuzz_core(OpBytes input);
void fuzz_oprofile(OpBytes input);
void fuzz_unwind(OpBytes input);
void fuzz_table(OpBytes input);
void fuzz_machine_code(OpBytes input);
void fuzz_symbols(OpBytes input);
void fuzz_demangle(OpBytes input);
void fuzz_generated_code(OpBytes input);
void fuzz_jit_log(OpBytes input);
void fuzz_event_files(OpBytes input);
void fuzz_event_spec(OpBytes input);
void fuzz_call_site(OpBytes input);
void fuzz_profile_spec(OpBytes input);
void fuzz_daemonrc(OpBytes input);
void fuzz_control(OpBytes input);
void fuzz_proc(OpBytes input);
