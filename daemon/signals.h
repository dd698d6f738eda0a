/* The signals that end a recording, delivered in the main loop. */
#pragma once

#include <glib.h>
#include <sys/signalfd.h>

typedef void (*OpSignalFunc)(void *data, const struct signalfd_siginfo *signal);

/*
 * Calls `func` for SIGINT, SIGQUIT, SIGTERM, SIGHUP and SIGCHLD. A closed pipe or a limit on file
 * size becomes an error of the write. Call it before any thread is started.
 */
void op_signals_watch(OpSignalFunc func, void *data);
