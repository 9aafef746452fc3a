/* The child process that calls NVML, seen from the programs that ask it for readings.
 *
 * It answers through a mapped file, which it keeps locked. Programs that use the same file share
 * one helper, so none starts a second while the first is stuck, even after its parent has ended.
 * It is never sent SIGKILL, which can leave a GPU unusable: on SIGTERM it ends after the reading.
 */
#pragma once

#include "gpu/facts.h"

/* The helper's process name. */
#define GPU_HELPER_NAME "rollcall-nvml"

/* What the helper does after a reading. */
enum gpu_release {
    GPU_KEEP_OPEN, /* it keeps the GPUs open, so that the next reading is quick */
    GPU_DETACH,    /* it closes them */
    GPU_EXIT       /* it closes them and ends, so that the driver can be replaced */
};

/* A request for a reading. */
struct gpu_request {
    enum gpu_release release;
    bool module_loaded; /* the kernel has NVIDIA's driver */
};

struct gpu_helper;

/* Where a user's helper keeps its file: beside the node daemon's socket if that folder is writable,
 * and otherwise in /tmp, or for root in /run, where no one else can take the name. Free it. */
char *gpu_helper_path(const char *socket, uid_t uid);

/* Uses the file at `path`, or a private one if that is unusable or another user's. Starts nothing.
 * A `one_shot` caller's helper ends after one reading. NULL if there is no memory to share. */
struct gpu_helper *gpu_helper_open(const char *path, bool one_shot);

/* Asks for a reading. Follow it with gpu_helper_poll. */
void gpu_helper_request(struct gpu_helper *helper, struct gpu_request request);

/* True if the requested reading has come, and is now in `facts`. Starts a helper if there is none.
 * Otherwise `call` is the call in progress, with a `since` of 0 if there is none. Never waits. */
bool gpu_helper_poll(struct gpu_helper *helper, struct gpu_facts *facts, struct gpu_call *call);

/* Tells a helper that this caller started to end, and does not wait for that. Accepts NULL. */
void gpu_helper_close(struct gpu_helper *helper);
