/* The part of NCCL's profiler plugin interface that the tracker uses: v4 (NCCL 2.27) and v5 (2.28
 * on). Members after those that it reads are left out. Every function returns 0. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The types of event, which are also the bits of the mask. Those named API are new in v5. */
enum event_type {
    EVENT_PLAN = 1, /* NCCL's Group: the calls that one kernel runs */
    EVENT_COLL = 2,
    EVENT_P2P = 4,
    EVENT_KERNEL_CHANNEL = 64,
    EVENT_GROUP_API = 256,
    EVENT_COLL_API = 512,
    EVENT_P2P_API = 1024,
};

/* The states that NCCL records during an event. */
enum event_state {
    STATE_KERNEL_STOP = 22,
    STATE_GROUP_STARTED = 23,
    STATE_GROUP_ENDING = 24,
};

/* An event's descriptor. */
struct nccl_event {
    union {
        uint8_t type_v4;
        uint64_t type;
    };
    void *parent; /* the handle that the plugin gave for the parent event */
    int rank;
    union {
        struct {
            bool captured;
            int depth; /* 1 for a call outside ncclGroupStart and ncclGroupEnd */
        } group_api;
        struct {
            const char *function;
            size_t count;
            const char *type;
            int root;
            void *stream;
            bool captured;
        } coll_api;
        struct {
            const char *function;
            size_t count;
            const char *type;
            void *stream;
            bool captured;
        } p2p_api;
        struct {
            uint64_t seq; /* counts each function apart */
            const char *function;
            const void *send_buffer, *receive_buffer;
            size_t count;
            int root;
            const char *type;
            uint8_t channels;
        } coll;
        struct {
            const char *function;
            void *buffer;
            const char *type;
            size_t count;
            int peer;
            uint8_t channels;
        } p2p;
        struct {
            uint8_t channel;
            uint64_t gpu_time;
        } kernel;
    };
};

/* What the symbols ncclProfiler_v4 and ncclProfiler_v5 point to. */
struct nccl_profiler {
    const char *name;
    union {
        int (*init_v4)(void **context, int *mask, const char *name, uint64_t id, int nodes,
                       int size, int rank, void *logger);
        int (*init_v5)(void **context, uint64_t id, int *mask, const char *name, int nodes,
                       int size, int rank, void *logger);
    };
    int (*start_event)(void *context, void **handle, struct nccl_event *event);
    int (*stop_event)(void *handle);
    int (*record_state)(void *handle, enum event_state state, void *arguments);
    int (*finalize)(void *context);
};
