#include "libop/track/jit.h"

#include "libop/base/machine.h"
#include "libop/track/jitfile.h"
#include "libop/track/jitrules.h"

#define MAX_HITS (1 << 16)
#define MAX_VERSION G_MAXUINT16
/* How long a jitdump may hold back the news that an address was reused. */
#define DUMP_LAG (30 * OP_SECOND)
#define SHORT_STRETCH (OP_SECOND / 50)

/* Samples at one address, in which as far as is known the code there did not change. */
typedef struct {
	guint64 address; /* the key */
	guint64 first;
	guint64 last;
	guint64 function; /* the serial of the one known when it began, or 0 */
	OpCode *image;
	guint32 epoch; /* the writer's, when it was last named */
	guint16 version;
	gboolean is_named;
} Hit;

struct OpJit {
	OpProcess *process;
	OpWriter *writer;
	OpJitFile *file; /* or NULL */
	OpJitLog *log;
	gboolean keeps_records;
	GHashTable *images; /* OpCode by path */
	OpCode *recent_image;
	OpMapping recent_mapping;
	GHashTable *hits; /* the latest at each address */
	GPtrArray *unnamed;
};

OpJit *op_jit_of(OpProcess *process, OpWriter *writer, gboolean is_live)
{
	if (process->jit)
		return process->jit;
	OpJit *jit = process->jit = g_new0(OpJit, 1);

	jit->process = process;
	jit->writer = writer;
	jit->file = is_live ? op_jit_file_new(process->pid) : NULL;
	jit->log = op_jit_log_new();
	jit->keeps_records = is_live && op_jit_keeps_records(process);
	jit->images =
		g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)op_code_unref);
	jit->hits = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_rc_box_release);
	jit->unnamed = g_ptr_array_new_with_free_func(g_rc_box_release);
	return jit;
}

void op_jit_free(OpJit *jit)
{
	op_jit_settle(jit, TRUE);
	g_ptr_array_unref(jit->unnamed);
	g_hash_table_unref(jit->hits);
	g_hash_table_unref(jit->images);
	op_jit_log_free(jit->log);
	g_clear_pointer(&jit->file, op_jit_file_free);
	g_free(jit);
}

OpJitLog *op_jit_log(OpJit *jit)
{
	return jit->log;
}

static OpCode *image_of(OpJit *jit, const OpMapping *mapping)
{
	if (jit->recent_image && jit->recent_mapping.start == mapping->start &&
	    jit->recent_mapping.end == mapping->end)
		return jit->recent_image;
	g_autofree char *path = g_strdup_printf("anon (tgid:%u range:0x%" G_GINT64_MODIFIER
	                                        "x-0x%" G_GINT64_MODIFIER "x)",
	                                        jit->process->pid, mapping->start, mapping->end);
	OpCode *image = g_hash_table_lookup(jit->images, path);

	if (!image) {
		guint64 unique = op_clock(CLOCK_REALTIME);

		image = op_code_new(OP_IMAGE_ANON, path, NULL, NULL);
		image->info.identity = op_identity_of_bytes(&unique, sizeof(unique));
		g_hash_table_insert(jit->images, (char *)image->info.path, image);
	}
	jit->recent_mapping = *mapping;
	return jit->recent_image = image;
}

static OpFrame frame_of(OpJit *jit, const Hit *hit)
{
	return (OpFrame){ hit->address | (guint64)hit->version << OP_ANON_VERSION_SHIFT,
		          op_writer_image(jit->writer, op_code_info(hit->image)) };
}

static gboolean lags(const OpJit *jit)
{
	return jit->file && op_jit_file_lags(jit->file);
}

static gboolean try_naming(OpJit *jit, Hit *hit)
{
	const OpJitFunction *function =
		op_jit_log_find(jit->log, hit->address, hit->first, hit->last);

	if (!function)
		return FALSE;
	OpFrame frame = frame_of(jit, hit);

	op_writer_name(jit->writer, frame.image, &(OpName){ frame.offset, 1, function->name });
	hit->function = function->serial;
	return hit->is_named = TRUE;
}

void op_jit_settle(OpJit *jit, gboolean all)
{
	guint64 now = op_clock(CLOCK_MONOTONIC);

	if (!jit->file || !jit->unnamed->len ||
	    !op_jit_file_poll(jit->file, jit->process, now, all, jit->log))
		return;
	for (guint i = jit->unnamed->len; i-- > 0;) {
		Hit *hit = jit->unnamed->pdata[i];

		if ((all || !lags(jit) || hit->last + DUMP_LAG < now) && try_naming(jit, hit))
			g_ptr_array_remove_index_fast(jit->unnamed, i);
	}
}

/* New images let the versions begin again. */
static void start_over(OpJit *jit)
{
	op_jit_settle(jit, TRUE);
	g_ptr_array_set_size(jit->unnamed, 0);
	g_hash_table_remove_all(jit->hits);
	g_hash_table_remove_all(jit->images);
	jit->recent_image = NULL;
}

/* Where news comes late, short stretches keep one reuse from spoiling the names of many samples. */
static gboolean can_extend(const OpJit *jit, const Hit *hit, guint64 function, guint64 time)
{
	return hit->function == function &&
	       (!lags(jit) || (!hit->is_named && time < hit->first + SHORT_STRETCH));
}

static const OpJitFunction *find_function(OpJit *jit, guint64 pc, guint64 time)
{
	if (jit->file && !op_jit_file_poll(jit->file, jit->process, time, FALSE, jit->log))
		return NULL;
	return op_jit_log_find(jit->log, pc, time, time);
}

struct opw_rule op_jit_rule(OpJit *jit, const struct opw_arch *arch, const OpMapping *mapping,
                            const struct opw_cursor *cursor, guint64 time)
{
	return op_jit_find_rule(jit->process->pid, arch, jit->keeps_records, mapping,
	                        find_function(jit, cursor->pc, time), cursor);
}

OpFrame op_jit_place(OpJit *jit, const OpMapping *mapping, guint64 pc, guint64 time)
{
	const OpJitFunction *function = find_function(jit, pc, time);
	guint64 serial = function ? function->serial : 0;
	Hit *earlier = g_hash_table_lookup(jit->hits, &pc);

	if (earlier && can_extend(jit, earlier, serial, time)) {
		earlier->last = MAX(earlier->last, time);
		/* Each file of a session must have the names of its own samples. */
		if (earlier->is_named && earlier->epoch != op_writer_epoch(jit->writer)) {
			earlier->epoch = op_writer_epoch(jit->writer);
			earlier->first = time;
			try_naming(jit, earlier);
		}
		return frame_of(jit, earlier);
	}
	if ((earlier && earlier->version == MAX_VERSION) ||
	    g_hash_table_size(jit->hits) == MAX_HITS || jit->unnamed->len == 4 * MAX_HITS) {
		start_over(jit);
		earlier = NULL;
	}
	Hit *hit = g_rc_box_new(Hit);

	*hit = (Hit){ pc,
		      time,
		      time,
		      serial,
		      earlier ? earlier->image : image_of(jit, mapping),
		      op_writer_epoch(jit->writer),
		      earlier ? earlier->version + 1 : 0 };
	g_hash_table_add(jit->hits, hit);
	if (lags(jit) || !function || !try_naming(jit, hit))
		g_ptr_array_add(jit->unnamed, g_rc_box_acquire(hit));
	return frame_of(jit, hit);
}
