/* Session directories and the store: who may touch them, and what they keep. */
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libop/base/error.h"
#include "libop/samples/shelf.h"
#include "libop/samples/store.h"
#include "libop/samples/writer.h"
#include "tests/support/scratch.h"

#define INVOKER 54321
#define STRANGER 54322

static OpSession *enter(void **state, OpSessionFlags flags)
{
	assert_int_equal(chdir(*state), 0);
	OpSession *session = op_session_open("a/b", OP_SESSION_CREATE | flags, NULL);
	assert_non_null(session);
	return session;
}

static struct stat status_of(const char *path)
{
	struct stat status;

	assert_int_equal(lstat(path, &status), 0);
	return status;
}

static gboolean exists(const char *path)
{
	return access(path, F_OK) == 0;
}

static void need_root(void)
{
	if (geteuid() == 0)
		return;
	print_message("needs root, to make files for other users\n");
	skip();
}

static void add_file(OpSession *session, const char *name)
{
	g_auto(OpFd) directory = op_session_open_samples(session, name, NULL);
	g_autoptr(OpWriter) writer = op_writer_new(&(OpRunInfo){ 0 });

	assert_true(op_writer_set_directory(writer, directory, NULL));
	assert_true(op_writer_flush(writer, FALSE, NULL));
}

static void one_writer_at_a_time(void **state)
{
	g_autoptr(OpSession) first = enter(state, 0);
	g_autoptr(OpSession) second = enter(state, 0);
	g_autofree char *holder = g_strdup_printf("process %d", getpid());
	g_autoptr(GError) error = NULL;

	assert_int_equal(op_session_holder(second), 0);
	assert_true(op_session_lock(first, NULL));
	assert_false(op_session_lock(second, &error));
	assert_error_has(error, holder);
	assert_int_equal(op_session_holder(second), getpid());
	g_clear_pointer(&first, op_session_free);
	assert_false(exists("a/b/lock"));

	pid_t child = fork();
	if (child == 0)
		_exit(!op_session_lock(second, NULL));
	waitpid(child, NULL, 0);
	assert_int_equal(op_session_holder(second), -1);
	assert_true(op_session_lock(second, NULL));
}

static void renaming_replaces_only_when_asked(void **state)
{
	g_autoptr(OpSession) session = enter(state, 0);
	g_autoptr(GError) error = NULL;

	add_file(session, "current");
	add_file(session, "current");
	add_file(session, "old");
	assert_int_equal(status_of("a/b/samples").st_mode & 077, 0);
	assert_false(op_session_rename(session, "current", "old", FALSE, &error));
	assert_error_has(error, "already exists");
	assert_false(op_session_rename(session, "current", "../x", FALSE, &error));
	assert_error_has(error, "plain file name");
	assert_false(op_session_rename(session, "absent", "old", TRUE, NULL));
	assert_true(exists("a/b/samples/old/00000001.ops"));
	assert_true(op_session_rename(session, "current", "old", TRUE, NULL));
	assert_true(exists("a/b/samples/old/00000002.ops"));
	assert_true(op_session_remove(session, "old", NULL));
	assert_false(op_session_has(session, "old"));
}

static void pruning_drops_the_oldest_and_never_the_newest(void **state)
{
	g_autoptr(OpSession) session = enter(state, 0);

	for (int i = 0; i < 4; i++)
		add_file(session, "current");
	assert_int_equal(chdir("a/b/samples/current"), 0);
	assert_true(op_session_prune(session, 3 * status_of("00000001.ops").st_size, 0, NULL));
	assert_true(!exists("00000001.ops") && exists("00000002.ops"));
	utimensat(AT_FDCWD, "00000002.ops", (struct timespec[2]){ 0 }, 0);
	assert_true(op_session_prune(session, 0, 3600, NULL));
	assert_true(!exists("00000002.ops") && exists("00000003.ops"));
	assert_true(op_session_prune(session, 1, 0, NULL));
	assert_true(!exists("00000003.ops") && exists("00000004.ops"));
}

static void links_inside_a_session_are_not_followed(void **state)
{
	g_autoptr(OpSession) session = enter(state, 0);
	g_autoptr(GError) error = NULL;

	add_file(session, "other");
	assert_true(g_file_set_contents("precious", "data", -1, NULL));
	assert_int_equal(link("precious", "a/b/lock"), 0);
	assert_int_equal(symlink(*state, "a/b/samples/current"), 0);
	assert_int_equal(mkfifo("a/b/samples/log", 0600), 0);
	assert_false(op_session_lock(session, NULL));
	assert_int_equal(op_session_open_log(session, "log", NULL), -1);
	assert_int_equal(op_session_open_samples(session, "current", &error), -1);
	assert_error_has(error, "is a link");
	assert_true(op_session_remove(session, "current", NULL));
	assert_int_equal(status_of("precious").st_size, 4);
}

static void only_trusted_links_lead_to_a_session(void **state)
{
	need_root();
	g_autoptr(OpSession) session = enter(state, 0);
	g_autoptr(GError) error = NULL;

	assert_int_equal(symlink("a", "link"), 0);
	g_autoptr(OpSession) through_ours = op_session_open("link/b", 0, NULL);
	assert_non_null(through_ours);
	assert_int_equal(lchown("link", STRANGER, STRANGER), 0);
	assert_null(op_session_open("link/b", 0, &error));
	assert_error_has(error, "another user's");
	assert_int_equal(mkdir("a/b/samples", 0777) | chown("a/b/samples", STRANGER, STRANGER), 0);
	assert_int_equal(op_session_open_samples(session, "current", NULL), -1);
}

/* Returns where the store put it, or NULL. */
static char *keep(OpSession *session, const char *path)
{
	g_autofree char *absolute = g_canonicalize_filename(path, NULL);
	g_autoptr(OpImage) image = op_image_open(absolute, NULL);
	g_autoptr(OpStore) store = op_store_new(session);

	op_store_keep(store, image);
	op_store_drain(store);
	return op_store_find(op_session_path(session), op_image_identity(image));
}

static void copy_program(const char *path, mode_t mode)
{
	g_auto(OpFd) from = open("/bin/true", O_RDONLY);
	g_auto(OpFd) to = open(path, O_WRONLY | O_CREAT, mode);

	assert_true(op_files_copy(from, to, status_of("/bin/true").st_size));
	assert_int_equal(fchmod(to, mode), 0);
}

static void system_files_go_to_the_cache_and_others_to_the_session(void **state)
{
	g_autoptr(OpSession) session = enter(state, 0);

	copy_program("mine", 0700);
	g_autofree char *mine = keep(session, "mine");
	g_autofree char *system = keep(session, "/bin/false");
	assert_non_null(strstr(mine, "/a/b/store/"));
	assert_int_equal(status_of(mine).st_size, status_of("mine").st_size);
	assert_true(g_str_has_prefix(system, g_get_user_cache_dir()));
}

static void sudo_gives_the_invoker_only_what_they_could_read(void **state)
{
	need_root();
	g_setenv("SUDO_UID", G_STRINGIFY(INVOKER), TRUE);
	g_setenv("SUDO_GID", G_STRINGIFY(INVOKER), TRUE);
	g_autoptr(OpSession) session = enter(state, OP_SESSION_FOR_INVOKER);

	assert_int_equal(chmod(".", 0755) | mkdir("private", 0700), 0);
	copy_program("secret", 0700);
	copy_program("private/hidden", 0755);
	copy_program("public", 0755);
	assert_null(keep(session, "secret"));
	assert_null(keep(session, "private/hidden"));
	g_autofree char *kept = keep(session, "public");
	assert_int_equal(status_of(kept).st_uid, INVOKER);
	add_file(session, "current");
	assert_int_equal(status_of("a").st_uid, INVOKER);
	assert_int_equal(status_of("a/b/samples/current/00000001.ops").st_uid, INVOKER);
	g_unsetenv("SUDO_UID");
}

static void a_full_shelf_drops_what_was_unused_longest(void **state)
{
	g_auto(OpFd) directory = open(*state, O_RDONLY | O_DIRECTORY);
	g_auto(OpFd) hollow = openat(directory, "old", O_WRONLY | O_CREAT, 0600);
	g_auto(OpFd) small = openat(directory, "new", O_WRONLY | O_CREAT, 0600);
	OpShelf shelf = { directory };

	assert_int_equal(ftruncate(hollow, G_MAXINT32) | ftruncate(small, 1), 0);
	futimens(hollow, (struct timespec[2]){ 0 });
	assert_false(op_shelf_make_room(&shelf, G_MAXUINT32));
	assert_true(op_shelf_make_room(&shelf, 1));
	assert_false(op_shelf_touch(&shelf, "old", &(struct stat){ .st_size = 1 }));
	assert_true(op_shelf_touch(&shelf, "new", &(struct stat){ .st_size = 1 }));
}

static void a_shelf_drops_many_copies_in_the_order_of_their_use(void **state)
{
	const guint count = 1000;
	g_auto(OpFd) directory = open(*state, O_RDONLY | O_DIRECTORY);
	OpShelf shelf = { directory };
	guint kept = 0;
	char name[16];

	for (guint i = 0; i < count; i++) {
		struct timespec used = { i * 7 % count };

		g_snprintf(name, sizeof(name), "%u", (guint)used.tv_sec);
		g_auto(OpFd) hollow = openat(directory, name, O_WRONLY | O_CREAT, 0600);
		assert_int_equal(ftruncate(hollow, 4 << 20), 0);
		futimens(hollow, (struct timespec[2]){ used, used });
	}
	assert_true(op_shelf_make_room(&shelf, 4 << 20));
	for (guint used = 0; used < count; used++) {
		g_snprintf(name, sizeof(name), "%u", used);
		gboolean is_kept = faccessat(directory, name, F_OK, 0) == 0;

		assert_true(is_kept || !kept);
		kept += is_kept;
	}
	assert_in_range(kept, 1, 511);
	assert_int_equal(shelf.used, (guint64)(kept + 1) << 22);
}

static int use_own_cache(void **state)
{
	return scratch_make(state) == 0 && g_setenv("XDG_CACHE_HOME", *state, TRUE) &&
	                       g_setenv("HOME", *state, TRUE)
	               ? 0
	               : -1;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(one_writer_at_a_time),
		scratch_test(renaming_replaces_only_when_asked),
		scratch_test(pruning_drops_the_oldest_and_never_the_newest),
		scratch_test(links_inside_a_session_are_not_followed),
		scratch_test(only_trusted_links_lead_to_a_session),
		scratch_test(system_files_go_to_the_cache_and_others_to_the_session),
		scratch_test(sudo_gives_the_invoker_only_what_they_could_read),
		scratch_test(a_full_shelf_drops_what_was_unused_longest),
		scratch_test(a_shelf_drops_many_copies_in_the_order_of_their_use),
	};

	return cmocka_run_group_tests(tests, use_own_cache, scratch_remove);
}
