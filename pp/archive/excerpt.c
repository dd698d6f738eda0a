#include "pp/archive/excerpt.h"

#include "libop/base/error.h"
#include "libop/samples/encode.h"
#include "libop/samples/writer.h"
#include "pp/sources.h"

struct OpExcerpt {
	OpObserver observer;
	OpSession *destination;
	OpWriter *writer; /* for `run`, or NULL */
	GString *run;
	guint32 *images;    /* by the block's number: the writer's, plus 1 */
	GHashTable *wanted; /* while names are added: the keys of the images that need them */
	OpFrame frames[OP_MAX_STACK_FRAMES];
};

static gboolean close_writer(OpExcerpt *excerpt, GError **error)
{
	g_autoptr(OpWriter) writer = g_steal_pointer(&excerpt->writer);

	return !writer || op_writer_flush(writer, TRUE, error);
}

static gboolean enter_run(OpExcerpt *excerpt, const OpSource *source, const OpRunInfo *run,
                          GError **error)
{
	g_autoptr(GString) key = g_string_new(NULL);

	op_put_number(key, run->start_time);
	op_put_run(key, run);
	if (excerpt->writer && g_string_equal(key, excerpt->run))
		return TRUE;
	if (!close_writer(excerpt, error))
		return FALSE;
	g_string_append_len(g_string_truncate(excerpt->run, 0), key->str, key->len);
	excerpt->writer = op_writer_new(run);
	g_auto(OpFd) directory = op_session_open_samples(excerpt->destination, source->name, error);
	return directory >= 0 && op_writer_set_directory(excerpt->writer, directory, error);
}

static guint32 copy_image(OpExcerpt *excerpt, const OpBlock *block, guint32 image)
{
	if (!excerpt->images[image])
		excerpt->images[image] =
			1 + op_writer_image(excerpt->writer, &block->images[image]);
	return excerpt->images[image] - 1;
}

static void copy_sample(OpExcerpt *excerpt, const OpBlock *block, OpSample sample)
{
	OpThread thread = block->threads[sample.thread];
	guint count = 0;

	for (guint32 node = sample.stack; node != OP_NO_NODE; node = block->nodes[node].parent) {
		const OpFrame *frame = &block->frames[block->nodes[node].frame];

		excerpt->frames[count++] =
			(OpFrame){ frame->offset, copy_image(excerpt, block, frame->image) };
	}
	thread.application = copy_image(excerpt, block, thread.application);
	sample.thread = op_writer_thread(excerpt->writer, &thread);
	op_writer_add(excerpt->writer, &sample, excerpt->frames, count);
}

/* Block for block, so that losses keep their times. */
static gboolean copy_block(void *data, const OpSource *source, const OpBlock *block,
                           const guint8 *selected, GError **error)
{
	OpExcerpt *excerpt = data;
	g_autofree guint32 *images = excerpt->images = g_new0(guint32, block->image_count);

	if (!enter_run(excerpt, source, &block->run, error))
		return FALSE;
	*op_writer_tally(excerpt->writer) = block->tally;
	for (guint i = 0; i < block->sample_count; i++) {
		if (selected[i])
			copy_sample(excerpt, block, block->samples[i]);
	}
	return op_writer_flush(excerpt->writer, FALSE, error);
}

static gboolean end_source(void *data, const OpDamage *damage, GError **error)
{
	OpExcerpt *excerpt = data;

	if (excerpt->writer)
		op_writer_tally(excerpt->writer)->lost[OP_LOSS_DAMAGED] += damage->samples;
	return close_writer(excerpt, error);
}

OpExcerpt *op_excerpt_new(OpSession *destination)
{
	OpExcerpt *excerpt = g_new0(OpExcerpt, 1);

	excerpt->observer = (OpObserver){ copy_block, end_source, excerpt };
	excerpt->destination = destination;
	excerpt->run = g_string_new(NULL);
	return excerpt;
}

void op_excerpt_free(OpExcerpt *excerpt)
{
	op_writer_free(excerpt->writer);
	g_string_free(excerpt->run, TRUE);
	g_free(excerpt);
}

const OpObserver *op_excerpt_observer(const OpExcerpt *excerpt)
{
	return &excerpt->observer;
}

static GBytes *image_key(const OpImageInfo *image)
{
	GString *key = g_string_new(NULL);

	op_put_image(key, image);
	return g_string_free_to_bytes(key);
}

static gboolean copy_names(void *data, const OpSource *source, const OpBlock *block, GError **error)
{
	OpExcerpt *excerpt = data;

	for (const OpImageName *name = block->names; name < block->names + block->name_count;
	     name++) {
		const OpImageInfo *image = &block->images[name->image];
		g_autoptr(GBytes) key = image_key(image);

		if (!g_hash_table_contains(excerpt->wanted, key))
			continue;
		/* Names hold throughout a session, so the first run's file can take them all. */
		if (!excerpt->writer && !enter_run(excerpt, source, &block->run, error))
			return FALSE;
		op_writer_name(excerpt->writer, op_writer_image(excerpt->writer, image),
		               &name->name);
		if (op_writer_is_full(excerpt->writer) &&
		    !op_writer_flush(excerpt->writer, FALSE, error))
			return FALSE;
	}
	return TRUE;
}

gboolean op_excerpt_add_names(OpExcerpt *excerpt, const OpProfile *profile, GError **error)
{
	const GPtrArray *sources = profile->sides[OP_SIDE_NEW].selection->sources;
	g_autoptr(GHashTable) wanted = excerpt->wanted = g_hash_table_new_full(
		g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);

	for (guint i = 0; i < profile->image_count; i++)
		g_hash_table_add(wanted, image_key(&profile->images[i]->info));
	for (guint i = 0; i < sources->len; i++) {
		if (!op_source_read_names(sources->pdata[i], 0, G_MAXUINT64, copy_names, excerpt,
		                          error) ||
		    !op_source_check_intact(sources->pdata[i], error) ||
		    !close_writer(excerpt, error))
			return FALSE;
	}
	return TRUE;
}
