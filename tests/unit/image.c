/* Opening images, and telling them apart. */
#include <sys/stat.h>
#include <unistd.h>

#include "libop/base/error.h"
#include "libop/image/image.h"
#include "tests/support/scratch.h"

static void assert_refused(const char *path, const char *cause)
{
	g_autoptr(GError) error = NULL;

	assert_null(op_image_open(path, &error));
	assert_error_has(error, cause);
}

static void only_regular_elf_files_open(void **state)
{
	assert_int_equal(chdir(*state), 0);
	assert_refused("file", "No such file");
	assert_refused(".", "not a regular file");
	assert_int_equal(mkfifo("link", 0600), 0);
	assert_refused("link", "not a regular file");
	assert_true(g_file_set_contents("file", "#!/bin/sh\n", -1, NULL));
	assert_refused("file", "not an ELF file");
}

static void links_stay_inside_a_root(void **state)
{
	g_autofree char *outside = g_build_filename(*state, "file", NULL);

	assert_int_equal(chdir(*state), 0);
	assert_true(g_file_set_contents("file", "", 0, NULL));
	assert_int_equal(symlink(outside, "link"), 0);

	g_auto(OpFd) plain = op_open_regular_in(*state, "/file", NULL);

	assert_true(plain >= 0);
	assert_int_equal(op_open_regular_in(*state, "/link", NULL), -1);
}

static void identity_is_content(G_GNUC_UNUSED void **state)
{
	g_autoptr(OpImage) self = op_image_open("/proc/self/exe", NULL);
	gsize size = op_image_size(self);
	g_autofree char *bytes = g_malloc(size);
	const OpIdentity *id = op_image_identity(self);
	GElf_Shdr note;

	assert_int_equal(id->kind, OP_IDENTITY_BUILD_ID);
	assert_non_null(op_image_section(self, ".note.gnu.build-id", &note));
	assert_int_equal(op_image_read(self, 0, bytes, size + 1), size);
	assert_memory_equal(id->bytes, bytes + note.sh_offset + 16, id->size);

	bytes[note.sh_offset + 12] = 'X';
	g_autoptr(OpImage) first = op_image_from_bytes(bytes, size, "first", NULL);
	g_autoptr(OpImage) same = op_image_from_bytes(bytes, size, "same", NULL);
	bytes[size / 2] ^= 1;
	g_autoptr(OpImage) other = op_image_from_bytes(bytes, size, "other", NULL);

	assert_int_equal(op_image_identity(first)->kind, OP_IDENTITY_HASH);
	assert_true(op_image_matches(same, op_image_identity(first)));
	assert_false(op_image_matches(other, op_image_identity(first)));
	assert_false(op_image_matches(first, id));

	assert_int_equal(ftruncate(op_image_fd(same), 100), 0);
	assert_int_equal(op_image_read(same, 0, bytes, size), 100);
	assert_null(op_image_section(same, ".text", NULL));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(only_regular_elf_files_open),
		scratch_test(links_stay_inside_a_root),
		cmocka_unit_test(identity_is_content),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
