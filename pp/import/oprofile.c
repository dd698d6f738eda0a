/* Imports a session of OProfile, which has counts by address and by caller-callee pair. */
#include "libop/base/error.h"
#include "libop/events/files.h"
#include "libop/samples/table.h"
#include "pp/import/import.h"
#include "pp/import/oprofile-tree.h"

#define ROOT_PREFIX "{root}"
#define KERNEL_PREFIX "{kern}/"

typedef struct {
	guint32 index;
	gboolean is_kernel;
	guint64 mtime;
	OpImageInfo info; /* this and the rest are set once every header has been seen */
	guint64 base;
	guint64 code_mask;
	guint call_back;
} Image;

typedef struct {
	OpImport import;
	OpOdbTree *tree;
	GHashTable *images; /* Image by its piece of a path */
	GStringChunk *strings;
	OpCpu *cpu; /* or NULL */
	OpRunInfo run;
	OpWriter *writer;
	OpTable sampled; /* (key, image) for each address that has samples of its own */
} Importer;

static Image *image_of(Importer *importer, const char *piece)
{
	Image *image = g_hash_table_lookup(importer->images, piece);

	if (!image) {
		image = g_new0(Image, 1);
		image->index = g_hash_table_size(importer->images);
		g_hash_table_insert(importer->images, (char *)piece, image);
	}
	return image;
}

static guint event_of(const OpRunInfo *run, const OpOdbName *name)
{
	guint i = 0;

	while (i < run->event_count &&
	       (!g_str_equal(run->events[i].name, name->event) ||
	        run->events[i].count != name->count || run->events[i].unit_mask != name->unit_mask))
		i++;
	return i;
}

/* Sample files hold no descriptions. Our own list gives them, if we have one for the CPU. */
static void describe_event(const OpCpu *cpu, OpEventInfo *event)
{
	g_autofree char *mask_text = g_strdup_printf("%u", event->unit_mask);
	OpUnitMask mask;

	event->description = g_str_equal(event->name, "CPU_CLK_UNHALTED") ? "CPU Clocks not Halted"
	                                                                  : event->name;
	event->unit_mask_description = event->unit_mask ? "unknown" : "No unit mask";
	for (guint i = 0; cpu && i < cpu->events->len; i++) {
		const OpEventType *type = cpu->events->pdata[i];

		if (!g_str_equal(type->name, event->name))
			continue;
		event->description = type->description;
		if (type->masks && op_mask_set_choose(type->masks, mask_text, &mask) &&
		    mask.description)
			event->unit_mask_description = mask.description;
	}
}

static gboolean note_event(Importer *importer, const OpOdbName *name, GError **error)
{
	OpRunInfo *run = &importer->run;

	if (event_of(run, name) < run->event_count)
		return TRUE;
	if (run->event_count == OPW_MAX_EVENTS)
		return op_fail(error, "the session has more than %u events", OPW_MAX_EVENTS);
	OpEventInfo *event = &run->events[run->event_count];
	*event = (OpEventInfo){ .name = name->event,
		                .count = name->count,
		                .unit_mask = name->unit_mask,
		                .kernel = TRUE,
		                .user = TRUE,
		                .is_timer = g_str_equal(name->event, "TIMER"),
		                .counter = run->event_count++ };
	describe_event(importer->cpu, event);
	return TRUE;
}

static gboolean survey_file(Importer *importer, const OpOdbName *name, GError **error)
{
	OpOdb odb;
	g_autoptr(GBytes) bytes = op_odb_tree_read(importer->tree, name, &odb, error);

	if (!bytes)
		return FALSE;
	if (!importer->run.cpu_type) {
		g_autofree char *lists = op_events_directory();

		op_odb_describe_cpu(&odb, &importer->run);
		importer->cpu = op_cpu_load(lists, importer->run.cpu_type, NULL);
	}
	Image *image = image_of(importer, name->image);
	image->is_kernel |= odb.is_kernel;
	image->mtime = image->mtime ?: odb.mtime;
	image_of(importer, name->application);
	if (name->callee)
		image_of(importer, name->callee)->is_kernel |= odb.callee_is_kernel;
	if (name->tgid != OP_ODB_ALL)
		importer->run.separate |= OP_SEPARATE_THREAD;
	if (name->cpu != OP_ODB_ALL)
		importer->run.separate |= OP_SEPARATE_CPU;
	return note_event(importer, name, error);
}

/* A file that still has its recorded time is known by its content from here on. */
static void place_file(Importer *importer, Image *image, const char *path)
{
	guint64 stored_time = GUINT64_TO_LE(image->mtime);

	image->info = (OpImageInfo){ .kind = OP_IMAGE_FILE, .path = path };
	if (image->mtime) {
		image->info.identity = (OpIdentity){ OP_IDENTITY_MTIME, sizeof(stored_time) };
		memcpy(image->info.identity.bytes, &stored_time, sizeof(stored_time));
	}
	if (image->is_kernel) {
		image->info.kind = OP_IMAGE_KERNEL;
		if (g_str_equal(path, "/proc/kallsyms"))
			image->info = (OpImageInfo){ .kind = OP_IMAGE_KERNEL, .path = "kallsyms" };
		else if (!importer->run.vmlinux)
			importer->run.vmlinux = path;
		return;
	}
	g_autoptr(OpImage) file =
		op_import_find_image(&importer->import, path, &image->info.identity);
	if (file && op_image_arch(file)) {
		image->code_mask = op_image_arch(file)->abi.code_mask;
		image->call_back = op_image_arch(file)->abi.call_back;
	}
	if (file) {
		image->info.identity = *op_image_identity(file);
		op_store_keep(importer->import.store, file);
	}
}

/* The piece is "{anon:NAME}/TGID.0xSTART.0xEND". */
static void place_anonymous(Importer *importer, Image *image, const char *piece)
{
	g_autofree char *label = g_path_get_dirname(piece);
	g_autofree char *base = g_path_get_basename(piece);
	g_auto(GStrv) fields = g_strsplit(base, ".", 0);

	image->info = (OpImageInfo){ .kind = OP_IMAGE_UNKNOWN, .path = "[unknown]" };
	if (!g_str_has_prefix(label, "{anon") || g_strv_length(fields) != 3)
		return;
	label[strlen(label) - 1] = 0;
	g_autofree char *path =
		g_strdup_printf("%s (tgid:%s range:%s-%s)", (strchr(label, ':') ?: ":anon") + 1,
	                        fields[0], fields[1], fields[2]);
	image->info.kind = OP_IMAGE_ANON;
	image->info.path = g_string_chunk_insert(importer->strings, path);
	image->base = g_ascii_strtoull(fields[1], NULL, 16);
}

static void place_image(void *key, void *value, void *importer)
{
	const char *piece = key;
	Image *image = value;

	image->code_mask = G_MAXUINT64;
	image->call_back = 1;
	if (g_str_has_prefix(piece, ROOT_PREFIX "/"))
		place_file(importer, image, piece + strlen(ROOT_PREFIX));
	else if (g_str_equal(piece, KERNEL_PREFIX "no-vmlinux") ||
	         g_str_equal(piece, KERNEL_PREFIX "/no-vmlinux"))
		image->info =
			(OpImageInfo){ .kind = OP_IMAGE_UNKNOWN_KERNEL, .path = "no-vmlinux" };
	else if (g_str_has_prefix(piece, KERNEL_PREFIX))
		image->info = (OpImageInfo){ .kind = OP_IMAGE_MODULE,
			                     .path = piece + strlen(KERNEL_PREFIX) };
	else
		place_anonymous(importer, image, piece);
}

static OpFrame frame_at(Importer *importer, const Image *image, guint64 key, gboolean is_return)
{
	OpFrame frame = { image->base + key, op_writer_image(importer->writer, &image->info) };

	if (image->info.kind == OP_IMAGE_UNKNOWN || image->info.kind == OP_IMAGE_UNKNOWN_KERNEL)
		frame.offset = 0;
	else if (is_return && key >= image->call_back)
		frame.offset = (frame.offset & image->code_mask) - image->call_back;
	return frame;
}

static guint32 thread_of(Importer *importer, const OpOdbName *name)
{
	const OpImageInfo *application = &image_of(importer, name->application)->info;
	const char *slash = strrchr(application->path, '/');
	OpThread thread = { name->tgid == OP_ODB_ALL ? 0 : name->tgid,
		            name->tid == OP_ODB_ALL ? 0 : name->tid,
		            slash ? slash + 1 : application->path,
		            op_writer_image(importer->writer, application) };

	return op_writer_thread(importer->writer, &thread);
}

static void add_node(Importer *importer, const OpOdbName *name, guint64 key, guint32 count)
{
	const Image *image = image_of(importer, name->image);
	const Image *inner = name->callee ? image_of(importer, name->callee) : image;
	OpSample sample = { .time = importer->run.start_time,
		            .period = MAX(name->count, 1),
		            .count = count,
		            .thread = thread_of(importer, name),
		            .cpu = MIN(name->cpu, OP_NO_CPU),
		            .event = event_of(&importer->run, name),
		            .flags = inner->is_kernel ? OP_SAMPLE_KERNEL : 0,
		            .end = OPW_END_IMPORTED };
	OpFrame frames[2];

	if (!name->callee) {
		*op_table_claim(&importer->sampled, key, image->index) = TRUE;
		frames[0] = frame_at(importer, image, key, FALSE);
		op_writer_add(importer->writer, &sample, frames, 1);
		return;
	}
	/* A callee's address that was never sampled is a return address too. */
	gboolean is_return = !op_table_find(&importer->sampled, (guint32)key, inner->index);
	frames[0] = frame_at(importer, inner, (guint32)key, is_return);
	frames[1] = frame_at(importer, image, key >> 32, TRUE);
	sample.flags |= OP_SAMPLE_ARC_ONLY;
	op_writer_add(importer->writer, &sample, frames, 2);
}

static gboolean convert_file(Importer *importer, const OpOdbName *name, GError **error)
{
	OpOdb odb;
	g_autoptr(GBytes) bytes = op_odb_tree_read(importer->tree, name, &odb, error);
	guint64 key;
	guint32 count;

	while (bytes && op_odb_next(&odb, &key, &count)) {
		if (!op_import_make_room(importer->writer, error))
			return FALSE;
		if (count)
			add_node(importer, name, key, count);
	}
	return bytes != NULL;
}

static gboolean convert(Importer *importer, GError **error)
{
	GPtrArray *names = importer->tree->names;

	for (guint i = 0; i < names->len; i++) {
		if (!survey_file(importer, names->pdata[i], error))
			return FALSE;
	}
	g_hash_table_foreach(importer->images, place_image, importer);
	importer->run.start_time = importer->tree->time * G_GUINT64_CONSTANT(1000000000);
	importer->writer = op_import_begin(&importer->import, &importer->run, error);
	if (!importer->writer)
		return FALSE;
	op_writer_tally(importer->writer)->lost[OP_LOSS_IMPORTED] = importer->tree->lost;
	for (guint i = 0; i < names->len; i++) {
		if (!convert_file(importer, names->pdata[i], error))
			return FALSE;
	}
	return op_writer_flush(importer->writer, FALSE, error);
}

static gboolean import_session(OpImport *import, const OpInput *input, GError **error)
{
	g_autoptr(OpOdbTree) tree = op_odb_tree_find(input->path);

	if (!tree)
		return op_fail(error, "the session is gone");
	g_autoptr(GHashTable) images = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	g_autoptr(GStringChunk) strings = g_string_chunk_new(1024);
	g_autofree char *scope = g_strdup_printf("import of %s", input->path);
	Importer importer = { *import, tree, images, strings,
		              .run = { .capture = "oprofile",
		                       .scope = scope,
		                       .vmlinux = import->vmlinux,
		                       .separate = OP_SEPARATE_LIBRARY | OP_SEPARATE_KERNEL } };

	importer.import.root = import->root ?: tree->archive;
	gboolean done = op_odb_tree_list(tree, error) && convert(&importer, error);
	op_writer_free(importer.writer);
	g_clear_pointer(&importer.cpu, op_cpu_free);
	op_table_clear(&importer.sampled);
	return done;
}

static gboolean recognizes(const OpInput *input)
{
	g_autoptr(OpOdbTree) tree = input->is_directory ? op_odb_tree_find(input->path) : NULL;

	return tree != NULL;
}

const OpInputKind op_input_oprofile = { "an OProfile session", recognizes, import_session };
