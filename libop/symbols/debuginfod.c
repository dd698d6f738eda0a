/* libdebuginfod brings libcurl and its thirty libraries, so it is loaded only when needed. */
#include "libop/symbols/locate.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>

#include "libop/base/cli.h"

struct OpDebuginfod {
	debuginfod_client *client;
	typeof(debuginfod_end) *end;
	typeof(debuginfod_find_debuginfo) *find_debuginfo;
	typeof(debuginfod_find_executable) *find_executable;
};

OpDebuginfod *op_debuginfod_new(void)
{
	const char *urls = g_getenv(DEBUGINFOD_URLS_ENV_VAR);

	if (!urls || !*urls)
		return NULL;

	void *library = dlopen(DEBUGINFOD_SONAME, RTLD_LAZY);

	if (!library) {
		op_cli_warn("DEBUGINFOD_URLS has no effect: %s", dlerror());
		return NULL;
	}

	typeof(debuginfod_begin) *begin = dlsym(library, "debuginfod_begin");
	OpDebuginfod debuginfod = {
		.client = begin(),
		.end = dlsym(library, "debuginfod_end"),
		.find_debuginfo = dlsym(library, "debuginfod_find_debuginfo"),
		.find_executable = dlsym(library, "debuginfod_find_executable"),
	};

	return debuginfod.client ? g_memdup2(&debuginfod, sizeof(debuginfod)) : NULL;
}

void op_debuginfod_free(OpDebuginfod *client)
{
	if (client)
		client->end(client->client);
	g_free(client);
}

OpImage *op_debuginfod_fetch(OpDebuginfod *client, const OpIdentity *build_id, gboolean code)
{
	g_autofree char *path = NULL;
	int fd = (code ? client->find_executable : client->find_debuginfo)(
		client->client, build_id->bytes, build_id->size, &path);
	g_autoptr(OpImage) image = fd < 0 ? NULL : op_image_new(fd, path, NULL);

	return image && op_image_matches(image, build_id) ? g_steal_pointer(&image) : NULL;
}
