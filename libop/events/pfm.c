#include "libop/events/pfm.h"

#include <perfmon/pfmlib_perf_event.h>

#include "libop/base/error.h"

static const OpMaskSet *read_masks(OpCpu *cpu, const pfm_event_info_t *event)
{
	OpMaskSet *masks = NULL;

	for (int i = 0; i < event->nattrs; i++) {
		pfm_event_attr_info_t info = { .size = sizeof(info) };

		if (pfm_get_event_attr_info(event->idx, i, PFM_OS_NONE, &info) != PFM_SUCCESS ||
		    info.type != PFM_ATTR_UMASK)
			continue;

		/* Above the mask's byte, the library keeps a threshold and flags, or a second
		 * register. */
		OpUnitMask entry = { info.code & 0xff, info.code >> 8, info.name, info.desc };
		if (!masks)
			masks = op_cpu_add_masks(cpu, OP_MASKS_BITMASK);
		if (info.is_dfl)
			masks->default_mask = info.name;
		g_array_append_val(masks->entries, entry);
	}
	return masks;
}

static void add_pmu(OpCpu *cpu, const pfm_pmu_info_t *pmu)
{
	for (int index = pmu->first_event; index != -1; index = pfm_get_event_next(index)) {
		pfm_event_info_t info = { .size = sizeof(info) };

		if (pfm_get_event_info(index, PFM_OS_NONE, &info) != PFM_SUCCESS)
			continue;
		op_cpu_add_event(cpu, &(OpEventType){ .name = info.name,
		                                      .perf_type = PERF_TYPE_RAW,
		                                      .code = info.code,
		                                      .minimum = OP_MINIMUM_COUNT,
		                                      .description = info.desc,
		                                      .counters = OP_ANY_COUNTER,
		                                      .masks = read_masks(cpu, &info),
		                                      .pfm_pmu = pmu->name });
	}
}

void op_pfm_add_events(OpCpu *cpu)
{
	if (!cpu->is_host || cpu->has_pfm_events || pfm_initialize() != PFM_SUCCESS)
		return;
	cpu->has_pfm_events = TRUE;
	for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
		pfm_pmu_info_t pmu = { .size = sizeof(pmu) };

		if (pfm_get_pmu_info(id, &pmu) == PFM_SUCCESS && pmu.is_present &&
		    pmu.type == PFM_PMU_TYPE_CORE)
			add_pmu(cpu, &pmu);
	}
}

gboolean op_pfm_encode(const OpEventType *event, const OpUnitMask *mask, OpPfmEncoding *encoding,
                       GError **error)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct perf_event_attr attr = { .size = sizeof(attr) };
	pfm_perf_encode_arg_t request = { .attr = &attr, .size = sizeof(request) };

	g_string_printf(text, "%s::%s", event->pfm_pmu, event->name);
	if (mask->name)
		g_string_append_printf(text, ":%s", mask->name);
	else if (event->masks)
		g_string_append_printf(text, ":0x%x", mask->value);

	int result = pfm_get_os_event_encoding(text->str, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT,
	                                       &request);
	if (result != PFM_SUCCESS)
		return op_fail(error,
		               "libpfm4 cannot encode %s: %s. See ophelp for its unit masks.",
		               text->str, pfm_strerror(result));
	*encoding = (OpPfmEncoding){ attr.type, { attr.config, attr.config1, attr.config2 } };
	return TRUE;
}
