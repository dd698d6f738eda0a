/* How the judge and the probe that it preloads into qemu-user find each other. */
#pragma once

#define PROBE_LOG "/opwalk-probe" /* QEMU's log file, which the probe stands in for */
#define PROBE_SHADOW_FD 200       /* a memfd that holds the Shadow */
#define PROBE_SOCKET_FD 201       /* the probe sends a byte, and the judge an Answer */
