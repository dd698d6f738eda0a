/* The headers of CIEs and FDEs. */
#include "libop/unwind/cfi/cfi.h"

#include <dwarf.h>

static guint64 read_number(OpBytes *bytes, guint8 format, guint address_size)
{
	switch (format) {
	case DW_EH_PE_absptr:
		return op_bytes_uint(bytes, address_size);
	case DW_EH_PE_uleb128:
		return op_bytes_uleb(bytes);
	case DW_EH_PE_udata2:
		return op_bytes_uint(bytes, 2);
	case DW_EH_PE_udata4:
		return op_bytes_uint(bytes, 4);
	case DW_EH_PE_sleb128:
		return op_bytes_sleb(bytes);
	case DW_EH_PE_sdata2:
		return op_bytes_int(bytes, 2);
	case DW_EH_PE_sdata4:
		return op_bytes_int(bytes, 4);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return op_bytes_uint(bytes, 8);
	default:
		bytes->overrun = TRUE;
		return 0;
	}
}

guint64 op_cfi_read_pointer(OpBytes *bytes, guint8 encoding, guint address_size, guint64 address)
{
	guint64 value = read_number(bytes, encoding & 0x0f, address_size);

	if ((encoding & 0xf0) == DW_EH_PE_pcrel)
		value += address;
	else if (encoding & 0xf0)
		bytes->overrun = TRUE;
	return address_size == 4 ? (guint32)value : value;
}

static gboolean parse_augmentation(const char *letters, OpBytes *body, OpCie *cie)
{
	if (letters[0] != 'z')
		return !letters[0];

	OpBytes data = op_bytes_slice(body, op_bytes_uleb(body));

	cie->has_augmentation_data = true;
	while (*++letters) {
		if (*letters == 'R')
			cie->encoding = op_bytes_uint(&data, 1);
		else if (*letters == 'P')
			read_number(&data, op_bytes_uint(&data, 1) & 0x0f, cie->address_size);
		else if (*letters == 'L')
			op_bytes_take(&data, 1);
		else if (*letters == 'S')
			cie->is_signal = true;
		else if (*letters != 'B' && *letters != 'G') /* arm64's second key; memory tags */
			return FALSE;
	}
	return !data.overrun;
}

gboolean op_cfi_parse_cie(const struct opw_arch *arch, OpBytes body, OpCie *cie)
{
	guint version = op_bytes_uint(&body, 1);
	const char *augmentation = op_bytes_string(&body);

	*cie = (OpCie){ .address_size = arch->abi.word_size };
	if (version == 4) {
		guint address_size = op_bytes_uint(&body, 1);
		guint segment_size = op_bytes_uint(&body, 1);

		if (address_size != cie->address_size || segment_size)
			return FALSE;
	} else if (version != 1 && version != 3) {
		return FALSE;
	}
	cie->code_factor = op_bytes_uleb(&body);
	cie->data_factor = op_bytes_sleb(&body);
	cie->return_register = version == 1 ? op_bytes_uint(&body, 1) : op_bytes_uleb(&body);
	cie->return_column = MIN(cie->return_register, OP_CFI_FAR_RETURN);
	return parse_augmentation(augmentation, &body, cie) && !body.overrun &&
	       cie->code_factor <= G_MAXUINT8 && op_cfi_run_cie(arch, body, cie);
}

gboolean op_cfi_parse_fde(const struct opw_arch *arch, const OpCie *cie, OpBytes body,
                          guint64 address, OpFde *fde)
{
	guint64 start = op_cfi_read_pointer(&body, cie->encoding, cie->address_size, address);
	guint64 size = read_number(&body, cie->encoding & 0x0f, cie->address_size);

	if (cie->has_augmentation_data)
		op_bytes_take(&body, op_bytes_uleb(&body));
	/* The mask drops Thumb's bit. A start that stays odd is MIPS16 or microMIPS code. */
	start &= arch->abi.code_mask | ~(guint64)1;
	*fde = (OpFde){ cie, start, start + size, body };
	return !body.overrun && fde->end > start && start % arch->abi.code_align == 0;
}
