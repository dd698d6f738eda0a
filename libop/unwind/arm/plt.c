/* Which import a PLT entry stands for. */
#include "libop/unwind/arm/arm.h"

/* An entry is "add ip, pc, #n", up to two "add ip, ip, #n", and "ldr pc, [ip, #n]!". */
static gboolean find_slot(OpTarget *target, guint64 address, guint32 *slot)
{
	*slot = address + 8;
	for (guint i = 0; i < 4; i++) {
		guint32 word = op_arm_code(target, address + 4 * i, 4);

		if (i && word >> 12 == 0xe5bcf) {
			*slot += word & 0xfff;
			return TRUE;
		}
		if (word >> 12 != (i ? 0xe28cc : ARM_ADD_IP_PC))
			break;
		*slot += arm_rotate(word & 0xff, 2 * arm_bits(word, 11, 8));
	}
	return FALSE;
}

gboolean op_arm_stub_never_returns(OpTarget *target, guint64 address)
{
	guint32 slot;

	return find_slot(target, address, &slot) && op_import_never_returns(target, slot);
}
