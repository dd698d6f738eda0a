/* What a writer is given, a reader gives back; and what damage takes, it counts. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "libop/base/error.h"
#include "libop/samples/format.h"
#include "libop/samples/reader.h"
#include "libop/samples/writer.h"
#include "tests/support/scratch.h"

#define START G_GUINT64_CONSTANT(1700000000000000000)
#define BLOCKS 6
#define BLOCK_SAMPLES 40

static const OpRunInfo run = {
	.host = "board",
	.scope = "command true",
	.cpu_khz = 400000,
	.start_time = START,
	.event_count = 2,
	.events = { { "TIMER", .frequency = 1000, .is_timer = TRUE, .user = TRUE },
	            { "OFF_CPU", .unit = OP_UNIT_WAIT_MICROSECONDS, .perf_config = G_MAXUINT64 } },
};

static const OpImageInfo images[] = {
	{ OP_IMAGE_FILE, { OP_IDENTITY_BUILD_ID, 3, { 1, 0, 3 } }, "/bin/a\n\xff" },
	{ OP_IMAGE_FILE, { OP_IDENTITY_BUILD_ID, 3, { 1, 0, 4 } }, "/bin/a\n\xff" },
	{ OP_IMAGE_KERNEL, { 0 }, "kallsyms" },
};

static OpWriter *open_writer(const char *path)
{
	g_auto(OpFd) directory = open(path, O_RDONLY | O_DIRECTORY);
	OpWriter *writer = op_writer_new(&run);

	assert_true(op_writer_set_directory(writer, directory, NULL));
	return writer;
}

static GString *describe(const OpSample *sample, const OpThread *thread)
{
	GString *text = g_string_new(NULL);

	g_string_printf(text, "%" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT " %u %u %u %u %u %u/%u %s",
	                sample->time / 1000, sample->period, sample->count, sample->cpu,
	                sample->event, sample->flags, sample->end, thread->pid, thread->tid,
	                thread->comm);
	return text;
}

static void describe_frame(GString *text, const OpImageInfo *image, guint64 offset)
{
	g_string_append_printf(text, " %s.%u+%" G_GUINT64_FORMAT, image->path,
	                       image->identity.bytes[2], offset);
}

/* Mostly small, so that stacks share their parts, and now and then anything. */
static guint64 any_number(GRand *random, guint usual)
{
	return g_rand_int_range(random, 0, 20)
	               ? (guint64)g_rand_int_range(random, 0, usual)
	               : (guint64)g_rand_int(random) << 32 | g_rand_int(random);
}

static char *add_random(OpWriter *writer, GRand *random, guint64 time)
{
	OpThread thread = { any_number(random, 2), any_number(random, 30), "w\x1b",
		            op_writer_image(writer, &images[0]) };
	OpSample sample = { time,
		            any_number(random, 3),
		            1,
		            op_writer_thread(writer, &thread),
		            .cpu = any_number(random, 4),
		            .event = g_rand_int_range(random, 0, 2),
		            .flags = g_rand_int_range(random, 0, 8),
		            .end = g_rand_int_range(random, 0, OPW_ENDS) };
	GString *text = describe(&sample, &thread);
	OpFrame frames[12];
	guint count = g_rand_int_range(random, 1, G_N_ELEMENTS(frames) + 1);

	for (guint i = 0; i < count; i++) {
		const OpImageInfo *image =
			&images[g_rand_int_range(random, 0, G_N_ELEMENTS(images))];

		frames[i] = (OpFrame){ any_number(random, 2), op_writer_image(writer, image) };
		describe_frame(text, image, frames[i].offset);
	}
	op_writer_add(writer, &sample, frames, count);
	return g_string_free(text, FALSE);
}

/* Block N holds the Nth second, and one name. */
static void add_block(OpWriter *writer, GRand *random, guint number, GPtrArray *written)
{
	for (guint i = 0; i < BLOCK_SAMPLES; i++)
		g_ptr_array_add(written,
		                add_random(writer, random,
		                           START + number * G_GUINT64_CONSTANT(1000000000) +
		                                   g_rand_int_range(random, 0, 1000000000)));
	op_writer_name(writer, op_writer_image(writer, &images[2]), &(OpName){ number, 1, "f" });
}

static GPtrArray *write_session(const char *path, guint seed)
{
	g_autoptr(OpWriter) writer = open_writer(path);
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	GPtrArray *written = g_ptr_array_new_with_free_func(g_free);

	for (guint i = 0; i < BLOCKS; i++) {
		add_block(writer, random, i, written);
		assert_true(op_writer_flush(writer, FALSE, NULL));
	}
	return written;
}

typedef struct {
	GPtrArray *samples;
	guint names;
	guint64 disk_full;
	OpDamage damage;
	OpReadResult result;
} Contents;

static void clear_contents(Contents *contents)
{
	g_ptr_array_unref(contents->samples);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Contents, clear_contents)

static Contents read_on(OpReader *reader, GError **error)
{
	Contents read = { g_ptr_array_new_with_free_func(g_free) };
	const OpBlock *block;

	while ((read.result = op_reader_next(reader, &block, error)) == OP_READ_BLOCK) {
		read.names += block->name_count;
		read.disk_full += block->tally.lost[OP_LOSS_DISK_FULL];
		for (guint i = 0; i < block->sample_count; i++) {
			const OpSample *sample = &block->samples[i];
			GString *text = describe(sample, &block->threads[sample->thread]);

			for (guint32 at = sample->stack; at != OP_NO_NODE;
			     at = block->nodes[at].parent) {
				const OpFrame *frame = &block->frames[block->nodes[at].frame];

				describe_frame(text, &block->images[frame->image], frame->offset);
			}
			g_ptr_array_add(read.samples, g_string_free(text, FALSE));
		}
	}
	read.damage = *op_reader_damage(reader);
	return read;
}

static OpReader *open_reader(const char *path)
{
	return op_reader_open(open(path, O_RDONLY | O_CLOEXEC), path, NULL);
}

static Contents read_session(const char *path, GError **error)
{
	g_autoptr(OpReader) reader = open_reader(path);

	return read_on(reader, error);
}

static GByteArray *load_file(const char *path)
{
	g_autofree char *name = g_build_filename(path, "00000001.ops", NULL);
	char *data;
	gsize size;

	assert_true(g_file_get_contents(name, &data, &size, NULL));
	return g_byte_array_new_take((guint8 *)data, size);
}

/* In place, so that a writer's lock stays with the file. */
static void save_file(const char *path, const void *data, gsize size)
{
	g_autofree char *name = g_build_filename(path, "00000001.ops", NULL);
	g_auto(OpFd) fd = open(name, O_WRONLY | O_CREAT, 0600);

	assert_int_equal(write(fd, data, size), size);
	assert_int_equal(ftruncate(fd, size), 0);
}

static void assert_subsequence(const GPtrArray *read, const GPtrArray *written)
{
	guint at = 0;

	for (guint i = 0; i < read->len; i++, at++) {
		while (at < written->len && !g_str_equal(read->pdata[i], written->pdata[at]))
			at++;
		assert_true(at < written->len);
	}
}

static void random_samples_come_back(void **state)
{
	g_autoptr(GPtrArray) written = g_ptr_array_new_with_free_func(g_free);

	for (guint seed = 0; seed < 30; seed++)
		g_ptr_array_extend_and_steal(written, write_session(*state, seed));
	g_auto(Contents) read = read_session(*state, NULL);
	assert_int_equal(read.samples->len, written->len);
	assert_subsequence(read.samples, written);
	assert_int_equal(read.damage.parts, 0);
}

static void full_blocks_come_back(void **state)
{
	g_autoptr(OpWriter) writer = open_writer(*state);
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(GPtrArray) written = g_ptr_array_new_with_free_func(g_free);

	for (guint i = 0; i < 2; i++) {
		while (!op_writer_is_full(writer))
			g_ptr_array_add(written, add_random(writer, random, any_number(random, 9)));
		assert_true(op_writer_flush(writer, FALSE, NULL));
	}
	g_auto(Contents) read = read_session(*state, NULL);
	assert_int_equal(read.samples->len, written->len);
	assert_subsequence(read.samples, written);
}

static void run_tally_and_deep_stack_come_back(void **state)
{
	g_autoptr(OpWriter) writer = open_writer(*state);
	static const OpFrame frames[OP_MAX_STACK_FRAMES + 1];
	OpTally tally = { .lost = { 1, 2, 3 }, .throttles = 4, .totals = { [1] = { 5, 6, 7 } } };
	OpThread thread = { 1, 1, "", op_writer_image(writer, &images[1]) };
	const OpBlock *block;

	*op_writer_tally(writer) = tally;
	op_writer_add(writer,
	              &(OpSample){ .count = 7, .thread = op_writer_thread(writer, &thread) },
	              frames, G_N_ELEMENTS(frames));
	assert_true(op_writer_flush(writer, TRUE, NULL));
	g_autoptr(OpReader) reader = open_reader(*state);
	assert_int_equal(op_reader_next(reader, &block, NULL), OP_READ_BLOCK);
	assert_memory_equal(&block->tally, &tally, sizeof(tally));
	assert_string_equal(block->run.host, "board");
	assert_string_equal(block->run.vmlinux, "");
	assert_true(block->run.start_time == START && block->run.cpu_khz == 400000);
	assert_true(block->run.events[0].is_timer && !block->run.events[0].kernel);
	assert_true(block->run.events[1].perf_config == G_MAXUINT64);
	assert_int_equal(block->node_count, OP_MAX_STACK_FRAMES);
	assert_int_equal(block->frame_count, 1);
	assert_int_equal(block->samples[0].end, OPW_END_DEPTH_LIMIT);
	assert_int_equal(block->samples[0].count, 7);
}

/* Damage that is shorter than a block, so that a header or the last trailer survives it. */
static void damage_is_counted_exactly(void **state)
{
	g_autoptr(GPtrArray) written = write_session(*state, 2);
	g_autoptr(GByteArray) intact = load_file(*state);
	g_autoptr(GRand) random = g_rand_new_with_seed(3);

	for (guint round = 0; round < 1500; round++) {
		g_autoptr(GString) file = g_string_new_len((char *)intact->data, intact->len);
		guint size = g_rand_int_range(random, 1, round % 2 ? 4 : 400);
		guint at = g_rand_int_range(random, 0, file->len - size);
		guint from = g_rand_int_range(random, 0, file->len - size);

		if (round % 4 == 0)
			memset(file->str + at, 0, size);
		else if (round % 4 == 1)
			file->str[at] ^= 1 << size;
		else if (round % 4 == 2)
			g_string_erase(file, at, size);
		else
			g_string_insert_len(file, at, (char *)intact->data + from, size);
		save_file(*state, file->str, file->len);
		g_auto(Contents) read = read_session(*state, NULL);
		assert_int_equal(read.result, OP_READ_END);
		assert_subsequence(read.samples, written);
		assert_int_equal(read.samples->len + read.damage.samples, written->len);
		assert_in_range(read.damage.samples, 0, 2 * BLOCK_SAMPLES);
		assert_true(read.damage.parts || !read.damage.samples);
	}
}

static void repeated_blocks_count_once(void **state)
{
	g_autoptr(GPtrArray) written = write_session(*state, 4);
	g_autoptr(GByteArray) twice = load_file(*state);
	g_autoptr(GByteArray) again = load_file(*state);

	g_byte_array_append(twice, again->data, again->len);
	save_file(*state, twice->data, twice->len);
	g_auto(Contents) read = read_session(*state, NULL);
	assert_int_equal(read.samples->len, written->len);
	assert_int_equal(read.damage.parts, 1);
	assert_int_equal(read.damage.samples, 0);
}

static void tail_is_damage_only_once_its_writer_is_gone(void **state)
{
	g_autoptr(OpWriter) writer = open_writer(*state);
	g_autoptr(GRand) random = g_rand_new_with_seed(5);
	g_autoptr(GPtrArray) written = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(OpReader) follower = open_reader(*state);
	guint followed = 0;

	for (guint i = 0; i < 2; i++) {
		add_block(writer, random, i, written);
		assert_true(op_writer_flush(writer, FALSE, NULL));
	}
	g_autoptr(GByteArray) file = load_file(*state);
	for (guint size = 0; size <= file->len; size++) {
		save_file(*state, file->data, size);
		g_auto(Contents) read = read_on(follower, NULL);
		assert_int_equal(read.damage.parts, 0);
		followed += read.samples->len;
	}
	assert_int_equal(followed, 2 * BLOCK_SAMPLES);

	g_clear_pointer(&writer, op_writer_free);
	save_file(*state, file->data, file->len - 100);
	g_auto(Contents) torn = read_session(*state, NULL);
	assert_int_equal(torn.samples->len, BLOCK_SAMPLES);
	assert_int_equal(torn.damage.parts, 1);
	assert_int_equal(torn.damage.samples, BLOCK_SAMPLES);

	g_autoptr(GPtrArray) later = write_session(*state, 6);
	g_auto(Contents) next_file = read_on(follower, NULL);
	assert_int_equal(next_file.samples->len, later->len);
}

static void limit_skips_samples_but_not_names(void **state)
{
	g_autoptr(GPtrArray) written = write_session(*state, 7);
	g_autoptr(OpReader) reader = open_reader(*state);
	guint64 start, end;

	assert_true(op_reader_span(reader, &start, &end));
	assert_true(start == START && (end - START) / 1000000000 == BLOCKS - 1);
	op_reader_limit(reader, START + 2000000000, START + 3000000000);
	g_auto(Contents) read = read_on(reader, NULL);
	assert_int_equal(read.samples->len, BLOCK_SAMPLES);
	assert_string_equal(read.samples->pdata[0], written->pdata[2 * BLOCK_SAMPLES]);
	assert_int_equal(read.names, BLOCKS);
}

static void limit_passes_over_files_but_for_later_names_of_generated_code(void **state)
{
	g_autoptr(OpWriter) writer = open_writer(*state);
	g_auto(OpFd) directory = open(*state, O_RDONLY | O_DIRECTORY);
	g_autoptr(GRand) random = g_rand_new_with_seed(10);
	g_autoptr(GPtrArray) written = g_ptr_array_new_with_free_func(g_free);
	const OpImageInfo generated = { OP_IMAGE_ANON, .path = "anon" };

	for (guint i = 0; i < BLOCKS; i++) {
		add_block(writer, random, i, written);
		if (i == 0 || i == 4)
			op_writer_name(writer, op_writer_image(writer, &generated),
			               &(OpName){ 1, 1, "late" });
		assert_true(op_writer_flush(writer, FALSE, NULL));
		assert_true(op_writer_set_directory(writer, directory, NULL));
	}
	g_autoptr(OpReader) reader = open_reader(*state);
	op_reader_limit(reader, START + 2000000000, START + 3000000000);
	g_auto(Contents) read = read_on(reader, NULL);
	assert_int_equal(read.samples->len, BLOCK_SAMPLES);
	assert_int_equal(read.names, 1 + 2);
	assert_int_equal(read.damage.parts, 0);
}

static void names_are_found_behind_a_skipped_block_that_lost_bytes(void **state)
{
	g_autoptr(OpWriter) writer = open_writer(*state);
	g_autoptr(GRand) random = g_rand_new_with_seed(9);

	g_free(add_random(writer, random, START));
	assert_true(op_writer_flush(writer, FALSE, NULL));
	op_writer_name(writer, op_writer_image(writer, &images[2]), &(OpName){ 0, 1, "f" });
	assert_true(op_writer_flush(writer, FALSE, NULL));
	g_autoptr(GByteArray) file = load_file(*state);
	g_byte_array_remove_range(file, sizeof(OpBlockHeader), 10);
	save_file(*state, file->data, file->len);

	g_autoptr(OpReader) reader = open_reader(*state);
	op_reader_skip_samples(reader);
	g_auto(Contents) read = read_on(reader, NULL);
	assert_int_equal(read.names, 1);
}

static void full_disk_keeps_the_file_and_counts_the_loss(void **state)
{
	g_autoptr(OpWriter) writer = open_writer(*state);
	g_autoptr(GRand) random = g_rand_new_with_seed(8);
	g_autoptr(GPtrArray) written = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GError) error = NULL;
	struct rlimit usual;

	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &usual);
	add_block(writer, random, 0, written);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 200, usual.rlim_max });
	gboolean fitted = op_writer_flush(writer, FALSE, &error);
	setrlimit(RLIMIT_FSIZE, &usual);
	assert_false(fitted);
	assert_error_has(error, "cannot write samples");
	add_block(writer, random, 0, written);
	assert_true(op_writer_flush(writer, FALSE, NULL));

	g_auto(Contents) read = read_session(*state, NULL);
	assert_int_equal(read.samples->len, BLOCK_SAMPLES);
	assert_int_equal(read.disk_full, BLOCK_SAMPLES);
	assert_int_equal(read.names, 1);
	assert_int_equal(read.damage.parts, 0);
}

static void assert_refused(const char *path, const void *data, gsize size, const char *cause)
{
	g_autoptr(GError) error = NULL;

	save_file(path, data, size);
	g_auto(Contents) read = read_session(path, &error);
	assert_int_equal(read.result, OP_READ_FAILED);
	assert_error_has(error, cause);
}

static void foreign_files_are_refused_by_name(void **state)
{
	OpBlockHeader newer = { .version = OP_FORMAT_VERSION + 1 };
	OpBlockHeader huge = { .version = OP_FORMAT_VERSION, .sections = { { 1, G_MAXUINT32 } } };

	op_format_seal_header(&newer);
	op_format_seal_header(&huge);
	assert_refused(*state, &newer, sizeof(newer), "version 2");
	assert_refused(*state, &huge, sizeof(huge), "limit of 16 MiB");
	assert_refused(*state, "hello", 5, "not sample files");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(random_samples_come_back),
		scratch_test(full_blocks_come_back),
		scratch_test(run_tally_and_deep_stack_come_back),
		scratch_test(damage_is_counted_exactly),
		scratch_test(repeated_blocks_count_once),
		scratch_test(tail_is_damage_only_once_its_writer_is_gone),
		scratch_test(limit_skips_samples_but_not_names),
		scratch_test(limit_passes_over_files_but_for_later_names_of_generated_code),
		scratch_test(names_are_found_behind_a_skipped_block_that_lost_bytes),
		scratch_test(full_disk_keeps_the_file_and_counts_the_loss),
		scratch_test(foreign_files_are_refused_by_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
