#include "libop/samples/store.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libop/base/error.h"
#include "libop/samples/files.h"
#include "libop/samples/paths.h"
#include "libop/samples/shelf.h"

#define STORE_NAME "store"
#define MAX_WAITING 256 /* each holds a descriptor */
#define MAX_GROUPS 256

#ifndef SYS_setgroups32
#define SYS_setgroups32 SYS_setgroups
#endif

typedef struct {
	int fd;
	char *path;
	char *name;
	struct stat status; /* when its identity was taken */
} Request;

struct OpStore {
	OpSession *session;
	OpOwner owner;
	GThread *copier; /* started by the first request */
	GMutex mutex;
	GCond changed;
	GQueue requests; /* the head stays until it is done */
	gboolean closing;
	OpShelf own;
	OpShelf cache;
};

static void free_request(Request *request)
{
	op_fd_close(&request->fd);
	g_free(request->path);
	g_free(request->name);
	g_free(request);
}

static gboolean belongs_to(const char *path, uid_t uid)
{
	struct stat status;

	return stat(path, &status) == 0 && status.st_uid == uid;
}

static gboolean look_up_user(uid_t uid, struct passwd *user, char *buffer, gsize size)
{
	struct passwd *found = NULL;

	getpwuid_r(uid, user, buffer, size, &found);
	return found != NULL;
}

/* Under sudo, the environment may describe either user's home. */
static char *cache_path(uid_t uid)
{
	g_autofree char *parent = g_path_get_dirname(g_get_user_cache_dir());
	struct passwd user;
	char buffer[4096];

	if (belongs_to(g_get_user_cache_dir(), uid) || belongs_to(parent, uid))
		return g_build_filename(g_get_user_cache_dir(), PACKAGE, NULL);
	if (look_up_user(uid, &user, buffer, sizeof(buffer)) && belongs_to(user.pw_dir, uid))
		return g_build_filename(user.pw_dir, ".cache", PACKAGE, NULL);
	return NULL;
}

static int open_cache_of(const OpOwner *owner)
{
	g_autofree char *path = cache_path(owner->uid);
	g_auto(OpFd) fd = path ? op_paths_open_directory(path, TRUE, owner) : -1;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || status.st_uid != owner->uid ||
	    (status.st_mode & (S_IWGRP | S_IWOTH)))
		return -1;
	return g_steal_fd(&fd);
}

int op_store_open_cache(void)
{
	return open_cache_of(&(OpOwner){ geteuid(), getegid() });
}

/*
 * Gives this thread alone the owner's access to files, so that the kernel decides what the owner
 * may read. libc's setgroups() would change every thread.
 */
static gboolean act_as(const OpOwner *owner)
{
	gid_t groups[MAX_GROUPS];
	int count = G_N_ELEMENTS(groups);
	struct passwd user;
	char buffer[4096];

	if (owner->uid == geteuid())
		return TRUE;
	if (!look_up_user(owner->uid, &user, buffer, sizeof(buffer)) ||
	    getgrouplist(user.pw_name, owner->gid, groups, &count) < 0)
		count = 0;
	if (syscall(SYS_setgroups32, count, groups) < 0)
		return FALSE;
	setfsgid(owner->gid);
	setfsuid(owner->uid);
	return (gid_t)setfsgid(-1) == owner->gid && (uid_t)setfsuid(-1) == owner->uid;
}

/* A file that is deleted or in a container has no path here, and its own mode decides. */
static gboolean may_read(const Request *request)
{
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", request->fd);
	g_auto(OpFd) reopened = open(link, O_RDONLY | O_CLOEXEC);
	struct stat status;

	return reopened >= 0 && (stat(request->path, &status) == 0 || errno != EACCES);
}

gboolean op_store_is_system_file(const char *path, const struct stat *status)
{
	static const char *const places[] = { "/usr/*", "/lib*/*", "/bin/*", "/sbin/*" };
	struct stat ours;

	if (status->st_uid != 0 || g_str_has_prefix(path, "/usr/local/") || stat(path, &ours) < 0 ||
	    ours.st_dev != status->st_dev || ours.st_ino != status->st_ino)
		return FALSE;
	for (gsize i = 0; i < G_N_ELEMENTS(places); i++) {
		if (fnmatch(places[i], path, 0) == 0)
			return TRUE;
	}
	return FALSE;
}

static gboolean is_unchanged(const Request *request)
{
	struct stat now;

	return fstat(request->fd, &now) == 0 && now.st_size == request->status.st_size &&
	       now.st_mtim.tv_sec == request->status.st_mtim.tv_sec &&
	       now.st_mtim.tv_nsec == request->status.st_mtim.tv_nsec;
}

static gboolean keep_on(OpShelf *shelf, const Request *request)
{
	guint64 size = request->status.st_size;

	if (op_shelf_touch(shelf, request->name, &request->status))
		return TRUE;
	if (!op_shelf_make_room(shelf, size))
		return FALSE;
	g_autofree char *partial = g_strdup_printf(".partial-%08x", g_random_int());
	g_auto(OpFd) fd = openat(shelf->fd, partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return FALSE;
	if (op_files_copy(request->fd, fd, size) && is_unchanged(request) &&
	    renameat(shelf->fd, partial, shelf->fd, request->name) == 0)
		return TRUE;
	unlinkat(shelf->fd, partial, 0);
	return FALSE;
}

static void open_shelves(OpStore *store)
{
	g_auto(OpFd) cache = open_cache_of(&store->owner);
	const int flags = O_RDONLY | O_DIRECTORY | O_CREAT;

	store->own.fd = op_paths_open_private(op_session_fd(store->session), STORE_NAME, flags,
	                                      &store->owner);
	if (cache >= 0)
		store->cache.fd = op_paths_open_private(cache, STORE_NAME, flags, &store->owner);
}

static void *copy_requests(void *data)
{
	OpStore *store = data;

	open_shelves(store);
	gboolean permitted = act_as(&store->owner);
	g_mutex_lock(&store->mutex);
	for (;;) {
		Request *request = g_queue_peek_head(&store->requests);

		if (!request && store->closing)
			break;
		if (!request) {
			g_cond_wait(&store->changed, &store->mutex);
			continue;
		}
		g_mutex_unlock(&store->mutex);
		if (permitted && may_read(request) &&
		    !(op_store_is_system_file(request->path, &request->status) &&
		      keep_on(&store->cache, request)))
			keep_on(&store->own, request);
		g_mutex_lock(&store->mutex);
		free_request(g_queue_pop_head(&store->requests));
		g_cond_broadcast(&store->changed);
	}
	g_mutex_unlock(&store->mutex);
	return NULL;
}

OpStore *op_store_new(OpSession *session)
{
	OpStore *store = g_new0(OpStore, 1);

	store->session = session;
	store->owner = op_session_owner(session) == geteuid() ? (OpOwner){ geteuid(), getegid() }
	                                                      : op_owner_invoker();
	store->own.fd = store->cache.fd = -1;
	g_mutex_init(&store->mutex);
	g_cond_init(&store->changed);
	return store;
}

void op_store_free(OpStore *store)
{
	if (!store)
		return;
	g_mutex_lock(&store->mutex);
	store->closing = TRUE;
	g_cond_broadcast(&store->changed);
	g_mutex_unlock(&store->mutex);
	if (store->copier)
		g_thread_join(store->copier);
	op_fd_close(&store->own.fd);
	op_fd_close(&store->cache.fd);
	g_mutex_clear(&store->mutex);
	g_cond_clear(&store->changed);
	g_free(store);
}

/* The mutex must be held. */
static void wait_for_at_most(OpStore *store, guint requests)
{
	while (store->requests.length > requests)
		g_cond_wait(&store->changed, &store->mutex);
}

void op_store_drain(OpStore *store)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->mutex);

	wait_for_at_most(store, 0);
}

/* Returns NULL for an identity that says nothing of the content. */
static char *copy_name(const OpIdentity *identity)
{
	if (identity->kind != OP_IDENTITY_BUILD_ID && identity->kind != OP_IDENTITY_HASH)
		return NULL;
	return op_identity_to_string(identity);
}

void op_store_keep(OpStore *store, OpImage *image)
{
	Request *request = g_new0(Request, 1);

	request->fd = fcntl(op_image_fd(image), F_DUPFD_CLOEXEC, 0);
	request->path = g_strdup(op_image_path(image));
	request->name = copy_name(op_image_identity(image));
	if (!store->copier)
		store->copier = g_thread_try_new("store", copy_requests, store, NULL);
	if (!store->copier || !request->name || fstat(request->fd, &request->status) < 0) {
		free_request(request);
		return;
	}
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->mutex);
	wait_for_at_most(store, MAX_WAITING);
	g_queue_push_tail(&store->requests, request);
	g_cond_broadcast(&store->changed);
}

char *op_store_find(const char *session_dir, const OpIdentity *identity)
{
	g_autofree char *name = copy_name(identity);
	g_autofree char *cache = cache_path(geteuid());
	/* A recording under sudo saw neither the invoker's XDG_CACHE_HOME nor root's cache. */
	g_autofree char *plain = g_build_filename(g_get_home_dir(), ".cache", PACKAGE, NULL);
	g_autofree char *invokers = cache_path(op_owner_invoker().uid);
	const char *places[] = { session_dir, cache, plain, invokers };

	for (gsize i = 0; name && i < G_N_ELEMENTS(places); i++) {
		g_autofree char *path =
			places[i] ? g_build_filename(places[i], STORE_NAME, name, NULL) : NULL;

		if (path && g_file_test(path, G_FILE_TEST_IS_REGULAR))
			return g_steal_pointer(&path);
	}
	return NULL;
}
