#include "libop/samples/encode.h"

#define MAX_STRING_BYTES 65535

void op_put_string(GString *out, const char *string)
{
	if (string)
		g_string_append_len(out, string, strnlen(string, MAX_STRING_BYTES));
	g_string_append_c(out, 0);
}

static void put_event(GString *out, const OpEventInfo *event)
{
	op_put_string(out, event->name);
	op_put_string(out, event->description);
	op_put_string(out, event->unit_mask_description);
	op_put_number(out, event->unit_mask);
	op_put_number(out, event->count);
	op_put_number(out, event->frequency);
	op_put_number(out, (event->kernel ? OP_EVENT_KERNEL : 0) |
	                           (event->user ? OP_EVENT_USER : 0) |
	                           (event->is_timer ? OP_EVENT_TIMER : 0));
	op_put_number(out, event->unit);
	op_put_number(out, event->counter);
	op_put_number(out, event->perf_type);
	op_put_number(out, event->perf_config);
}

void op_put_run(GString *out, const OpRunInfo *run)
{
	op_put_string(out, run->host);
	op_put_string(out, run->arch);
	op_put_string(out, run->kernel_release);
	op_put_string(out, run->cpu_type);
	op_put_string(out, run->cpu_name);
	op_put_string(out, run->capture);
	op_put_string(out, run->capture_reason);
	op_put_string(out, run->scope);
	op_put_string(out, run->vmlinux);
	op_put_number(out, run->cpu_khz);
	op_put_number(out, run->separate);
	op_put_number(out, run->event_count);
	for (guint i = 0; i < run->event_count; i++)
		put_event(out, &run->events[i]);
}

void op_put_image(GString *out, const OpImageInfo *image)
{
	op_put_number(out, image->kind);
	op_put_number(out, image->identity.kind);
	op_put_number(out, image->identity.size);
	g_string_append_len(out, (const char *)image->identity.bytes, image->identity.size);
	op_put_string(out, image->path);
}

void op_put_thread(GString *out, const OpThread *thread)
{
	op_put_number(out, thread->pid);
	op_put_number(out, op_zigzag((guint64)thread->tid - thread->pid));
	op_put_number(out, thread->application);
	op_put_string(out, thread->comm);
}

void op_put_tally(GString *out, const OpTally *tally, guint event_count)
{
	op_put_number(out, OP_LOSSES);
	for (guint i = 0; i < OP_LOSSES; i++)
		op_put_number(out, tally->lost[i]);
	op_put_number(out, tally->throttles);
	op_put_number(out, tally->untracked_tasks);
	for (guint i = 0; i < event_count; i++) {
		op_put_number(out, tally->totals[i].value);
		op_put_number(out, tally->totals[i].enabled);
		op_put_number(out, tally->totals[i].running);
	}
}
