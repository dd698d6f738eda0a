/* What reports say on stderr where a profile could mislead. */
#include <stdio.h>

#include "libop/base/cli.h"
#include "libop/base/text.h"
#include "pp/model.h"

#define MISLEADING_LOSS 0.0001 /* OProfile's limit */
#define MISLEADING_TRUNCATION 0.01

const char *op_end_name(enum opw_end end)
{
	static const char *const names[OPW_ENDS] = {
		[OPW_END_ENTRY] = "thread entry",
		[OPW_END_KERNEL_THREAD] = "kernel thread",
		[OPW_END_DEPTH_CHOSEN] = "chosen depth",
		[OPW_END_IMPORTED] = "imported",
		[OPW_END_NO_RULE] = "no unwind rule",
		[OPW_END_UNSUPPORTED] = "unsupported rule",
		[OPW_END_NO_MAPPING] = "no mapping",
		[OPW_END_NO_IMAGE] = "unreadable image",
		[OPW_END_STACK_UNREADABLE] = "unreadable stack",
		[OPW_END_SNAPSHOT_SHORT] = "snapshot too short",
		[OPW_END_REGISTER_UNKNOWN] = "unknown register",
		[OPW_END_BAD_FRAME] = "bad frame",
		[OPW_END_DEPTH_LIMIT] = "depth limit",
		[OPW_END_EXEC_OR_EXIT] = "exec or exit",
		[OPW_END_REMAPPED] = "code replaced",
		[OPW_END_NO_USER_STACK] = "no user stack",
		[OPW_END_CHAIN_BROKEN] = "end of frame pointers",
	};

	return names[end] ? names[end] : "other";
}

const char *op_loss_name(OpLoss loss)
{
	static const char *const names[OP_LOSSES] = {
		[OP_LOSS_RING_FULL] = "ring full", [OP_LOSS_MAPPINGS] = "mappings in doubt",
		[OP_LOSS_DISK_FULL] = "disk full", [OP_LOSS_DAMAGED] = "damaged file",
		[OP_LOSS_HOOK_BUSY] = "hook busy", [OP_LOSS_IMPORTED] = "before import",
	};

	return names[loss] ? names[loss] : "other";
}

static guint largest(const guint64 *counts, guint first, guint end, guint ignored)
{
	guint best = first;

	for (guint i = first; i < end; i++) {
		if (i != ignored && counts[i] > counts[best])
			best = i;
	}
	return best;
}

OpLoss op_main_loss(const OpHealth *health)
{
	return largest(health->losses, 0, OP_LOSSES, OP_LOSSES);
}

void op_profile_tell_change(const OpProfile *profile)
{
	for (guint event = 0; profile->side_count > 1 && event < profile->event_count; event++) {
		OpAmount old = profile->sides[OP_SIDE_OLD].events[event].amount;
		OpAmount new = profile->sides[OP_SIDE_NEW].events[event].amount;
		g_autofree char *name = op_text(profile->events[event].name);

		if (old.count && new.count)
			fprintf(stderr,
			        "%s in all: %" G_GUINT64_FORMAT " before, %" G_GUINT64_FORMAT
			        " after (%+.1f%% by their periods).\n",
			        name, old.count, new.count, op_percent(new, old) - 100);
	}
}

static void warn_of_health(const OpHealth *health, gboolean shows_stacks)
{
	guint64 taken = health->samples + health->lost;
	/* A process in exec or exit has no stack to find. */
	guint64 cut = health->truncated - health->ends[OPW_END_EXEC_OR_EXIT];

	if (health->lost > taken * MISLEADING_LOSS)
		fprintf(stderr,
		        "WARNING: Lost samples detected! %" G_GUINT64_FORMAT
		        " were lost (mostly: %s) beside the %" G_GUINT64_FORMAT
		        " shown. See opreport --health for details.\n",
		        health->lost, op_loss_name(op_main_loss(health)), health->samples);
	if (health->damaged_parts)
		op_cli_warn("Damaged parts of the sample files were skipped: %" G_GUINT64_FORMAT
		            ".",
		            health->damaged_parts);
	if (health->throttles)
		op_cli_warn("The kernel paused sampling %" G_GUINT64_FORMAT
		            " times, so busy stretches count for too little. Sample less often.",
		            health->throttles);
	if (health->untracked_tasks)
		op_cli_warn("%" G_GUINT64_FORMAT " tasks were not recorded: too many ran at once.",
		            health->untracked_tasks);
	if (shows_stacks && cut > health->samples * MISLEADING_TRUNCATION)
		op_cli_warn(
			"%.1f%% of the stacks are truncated (mostly: %s), so outer callers count "
			"for too little. See opreport --health.",
			100.0 * cut / health->samples,
			op_end_name(largest(health->ends, OPW_END_NO_RULE, OPW_ENDS,
		                            OPW_END_EXEC_OR_EXIT)));
}

static void report_reading(const OpProfile *profile)
{
	for (guint side = 0; side < profile->side_count; side++) {
		const GPtrArray *sources = profile->query->sides[side].sources;

		for (guint i = 0; i < sources->len; i++) {
			g_autofree char *path = op_text(((OpSource *)sources->pdata[i])->path);

			fprintf(stderr, "session: %s\n", path);
		}
	}
	for (guint i = 0; i < profile->image_count; i++) {
		const OpImageInfo *info = &profile->images[i]->info;
		g_autofree char *path = op_text(info->path);
		g_autofree char *identity = op_identity_to_string(&info->identity);

		fprintf(stderr, "image: %s %s\n", path, identity);
	}
	fprintf(stderr, "model: %u functions, %u locations, %u nodes, %u contexts, %u rows\n",
	        profile->function_count, profile->location_count, profile->node_count,
	        profile->context_count, profile->row_count);
}

void op_profile_warn(const OpProfile *profile)
{
	const OpModel *model = (const OpModel *)profile;

	if (profile->query->verbose)
		report_reading(profile);
	for (guint i = 0; i < profile->image_count; i++) {
		const OpSymbols *symbols = profile->images[i]->symbols;
		const char *warning = symbols ? op_symbols_warning(symbols) : NULL;

		if (warning)
			op_cli_warn("%s", warning);
	}
	if (model->has_imported_pairs && profile->needs.stacks == OP_STACKS_WHOLE)
		op_cli_warn("OProfile kept no whole stacks, so this has no callers. opreport "
		            "--callgraph shows them.");
	if (model->other_event)
		op_cli_warn("This shows only %s. For another event add, say, event:%s.",
		            profile->events[0].name, model->other_event);
	for (guint side = 0; side < profile->side_count; side++)
		warn_of_health(&profile->sides[side].health,
		               profile->needs.stacks != OP_STACKS_NONE);
}
