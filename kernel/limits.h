/* Limits that the hook, the daemon and sample files share. */
#pragma once

#define OPW_MAX_EVENTS 16
#define OPW_MAX_KERNEL_FRAMES 128
#define OPW_MAX_CALLERS 1024
