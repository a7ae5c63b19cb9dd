/*
 * This folder holds the process to its memory limit, on the job's threads, and keeps its grant, on
 * the prober. This header has the limits in force: those of the variables, until the daemon has
 * said what the process's budgets leave it. The ledger's lock guards them; these functions take it
 * unless they say otherwise.
 */
#ifndef GMD_INJECTOR_LIMITS_LIMITS_H
#define GMD_INJECTOR_LIMITS_LIMITS_H

#include <stdatomic.h>
#include <stdbool.h>

#include "common/buffer.h"
#include "proto/budget.pb-c.h"

struct gmd_effective_limit {
    uint64_t limit_bytes; /* 0: no limit, and the next two mean nothing. */
    uint64_t room_bytes;  /* The limit less what the job's other processes use. */
    uint64_t alone_bytes; /* What the process may hold when no daemon answers. */
    bool is_private;      /* The daemon has said that no other process can use it. */
};

extern _Atomic bool gmd_limits_memory_is_bounded;

/* True if allocations must be admitted. It is all that a job with no limit pays. No lock. */
static inline bool gmd_limits_has_memory(void)
{
    return atomic_load_explicit(&gmd_limits_memory_is_bounded, memory_order_relaxed);
}

/* Before the first connection. */
void gmd_limits_read_environment(void);

/* Says so loudly if there is a limit, which an injector that cannot trace cannot enforce. */
void gmd_limits_give_up(const char *reason);

/* True if a variable has a bad value, so that no allocation is admitted. No lock. */
bool gmd_limits_are_broken(void);

/* True if a daemon has ever given the process its limits. No lock. */
bool gmd_limits_are_from_daemon(void);

/* The driver let a refused call through. The first says so loudly, once. No lock. */
void gmd_limits_note_refusal_failed(void);
bool gmd_limits_cannot_refuse(void);

/* A line on stderr that LIBCUDA_LOG_LEVEL=0 silences. No lock. */
__attribute__((format(printf, 1, 2))) void gmd_limits_warn(const char *format, ...);

/* For CUDA's ordinal. Needs the lock held. */
struct gmd_effective_limit gmd_limits_effective(int ordinal);

/* The rest are for the sender. */

/* Appends what the process asks for, if anything. Returns 0 or a negative errno. */
int gmd_limits_encode_ask(struct gmd_buffer *out);

/* Returns true if a limit has come or gone. */
bool gmd_limits_hear(const Gmd__EffectiveLimits *update);

void gmd_limits_lose_daemon(void);

#endif
