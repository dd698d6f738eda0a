/* The list of architectures' backends. */
#include "libop/unwind/source.h"

extern const OpBackend op_backend_arm;
extern const OpBackend op_backend_arm64;
extern const OpBackend op_backend_i386;
extern const OpBackend op_backend_metag;
extern const OpBackend op_backend_mips;
extern const OpBackend op_backend_mips64;
extern const OpBackend op_backend_x86_64;

static const struct {
	const char *arch; /* opw_arch.name */
	const OpBackend *backend;
} backends[] = {
	{ "arm", &op_backend_arm },       { "arm64", &op_backend_arm64 },
	{ "metag", &op_backend_metag },   { "i386", &op_backend_i386 },
	{ "mips", &op_backend_mips },     { "mips64", &op_backend_mips64 },
	{ "x86-64", &op_backend_x86_64 },
};

static const OpBackend tables_only = {
	.sources =
		(const OpRuleSource *const[]){ &op_source_eh_frame, &op_source_debug_frame, NULL },
};

const OpBackend *op_backend_for(const struct opw_arch *arch)
{
	for (gsize i = 0; i < G_N_ELEMENTS(backends); i++) {
		if (g_str_equal(backends[i].arch, arch->name))
			return backends[i].backend;
	}
	return &tables_only;
}
