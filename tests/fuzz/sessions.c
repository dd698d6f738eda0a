/* Sample files, and everything that opimport makes them from. */
#include <fcntl.h>
#include <unistd.h>
#include <zstd.h>

#include "libop/base/error.h"
#include "libop/samples/files.h"
#include "libop/samples/format.h"
#include "pp/import/import.h"
#include "pp/profile.h"
#include "tests/fuzz/fuzz.h"

#define SAMPLE_FILE OP_DEFAULT_SESSION_DIR "/samples/current/1" OP_FILE_SUFFIX

/* Opens no binaries: the symbols target does that. */
static void load_profile(OpStacks stacks)
{
	g_autofree char *archive = g_strconcat("archive:", fuzz_scratch(), NULL);
	g_autoptr(OpQuery) query = op_query_new((const char *[]){ archive, NULL }, NULL);
	OpNeeds needs = { stacks, OP_GRAIN_IMAGE, .threads = TRUE, .cpus = TRUE,
		          .time_buckets = 10 };
	g_autoptr(OpProfile) profile = op_profile_load(query, &needs, NULL);
	g_autoptr(GString) heading = g_string_new(NULL);

	if (profile && op_profile_require_samples(profile, NULL))
		op_profile_describe(profile, "", heading);
}

void fuzz_sample_file(OpBytes input)
{
	g_free(fuzz_write(SAMPLE_FILE, input));
	load_profile(OP_STACKS_NONE);
}

static void append_section(GByteArray *block, OpSectionHeader *section, OpBytes plain)
{
	gsize size = op_bytes_left(&plain);
	g_autofree guint8 *stored = g_malloc(ZSTD_compressBound(size));
	gsize stored_size = ZSTD_compress(stored, ZSTD_compressBound(size), plain.at, size, -9);

	*section = (OpSectionHeader){ stored_size, size, op_format_checksum(stored, stored_size) };
	g_byte_array_append(block, stored, stored_size);
}

/* Checksums would keep mutations from the decoder, so this input is what they protect. */
void fuzz_sample_block(OpBytes input)
{
	OpBlockHeader header = { .version = OP_FORMAT_VERSION, .last_time = G_MAXUINT64 - 1 };
	g_autoptr(GByteArray) block = g_byte_array_new();

	header.samples = op_bytes_uint(&input, 4);
	append_section(block, &header.sections[OP_SECTION_CATALOG],
	               op_bytes_slice(&input, op_bytes_uint(&input, 2)));
	append_section(block, &header.sections[OP_SECTION_SAMPLES], input);
	OpBlockTrailer trailer = { header.samples, .last_time = header.last_time };
	op_format_seal_trailer(&trailer);
	op_format_seal_header(&header);
	g_byte_array_prepend(block, (guint8 *)&header, sizeof(header));
	g_byte_array_append(block, (guint8 *)&trailer, sizeof(trailer));
	g_free(fuzz_write(SAMPLE_FILE, op_bytes(block->data, block->len, FALSE)));
	load_profile(op_bytes_left(&input) % 2 ? OP_STACKS_WHOLE : OP_STACKS_PAIRS);
}

static void assert_undamaged(const char *path)
{
	g_autoptr(OpReader) reader = op_reader_open(open(path, O_RDONLY | O_CLOEXEC), path, NULL);
	const OpBlock *block;
	OpReadResult result;

	while ((result = op_reader_next(reader, &block, NULL)) == OP_READ_BLOCK)
		continue;
	g_assert(result == OP_READ_END && op_reader_damage(reader)->parts == 0);
}

/* Whatever an import accepts, it must write in a form that reads back. A file of odd size gets
 * --vmlinux. */
static void import_path(const OpInputKind *kind, const char *path)
{
	g_auto(OpFd) fd = open(path, O_RDONLY);
	OpInput input = { path, fd, g_file_test(path, G_FILE_TEST_IS_DIR) };
	ssize_t head_size = read(fd, input.head, sizeof(input.head));

	input.head_size = MAX(head_size, 0);
	if (!kind->recognizes(&input))
		return;
	g_autoptr(OpSession) session = op_session_open(fuzz_scratch(), 0, NULL);
	g_autoptr(OpStore) store = op_store_new(session);
	g_auto(OpFd) directory = op_session_open_samples(session, "imported", NULL);
	g_autofree char *written = g_build_filename(fuzz_scratch(), "samples/imported", NULL);
	g_autoptr(GError) error = NULL;
	g_autofree char *vmlinux = g_build_filename(fuzz_root(), "armv7l-kernel", NULL);
	OpImport import = { .root = fuzz_root(),
		            .vmlinux = !input.is_directory && lseek(fd, 0, SEEK_END) % 2 ? vmlinux
		                                                                         : NULL,
		            .session_dir = fuzz_scratch(),
		            .store = store,
		            .directory = directory,
		            .depth = G_MAXUINT };

	lseek(fd, input.head_size, SEEK_SET);
	if (kind->import(&import, &input, &error))
		assert_undamaged(written);
	else
		g_assert(error != NULL);
	g_datalist_clear(&import.shared);
	op_session_remove(session, "imported", NULL);
}

void fuzz_perf_data(OpBytes input)
{
	g_autofree char *path = fuzz_write("perf.data", input);

	import_path(&op_input_perf, path);
}

void fuzz_core(OpBytes input)
{
	g_autofree char *path = fuzz_write("core", input);

	import_path(&op_input_core, path);
}

/* The input is the abi file, then for each sample file its path, its size and its bytes. */
void fuzz_oprofile(OpBytes input)
{
	g_autofree char *top = g_build_filename(fuzz_scratch(), "oprofile", NULL);

	fuzz_write_texts((const char *[]){ "oprofile/abi", NULL }, &input);
	for (guint i = 0; i < 4 && op_bytes_left(&input); i++) {
		g_autofree char *name = fuzz_take_text(&input);
		g_autofree char *path = g_strconcat("oprofile/samples/current/", name, NULL);
		OpBytes contents = op_bytes_slice(&input, op_bytes_uint(&input, 2));

		if (!strstr(name, "..") && strlen(name) < 256)
			g_free(fuzz_write(path, contents));
	}
	import_path(&op_input_oprofile, top);
	op_files_remove(AT_FDCWD, top);
}
