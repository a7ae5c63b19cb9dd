/* One GPU's session, and who may use the GPU and the session when. Any thread. */
#ifndef GMD_COUNTERS_COLLECTOR_GPU_SESSION_H
#define GMD_COUNTERS_COLLECTOR_GPU_SESSION_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "counters/collector/session.h"

struct gmd_collector;

/* The gate is not shared between GPUs, so that a replay on one holds nothing up on another. */
struct gmd_gpu_session {
    struct gmd_collector *collector;
    pthread_rwlock_t gate; /* Held across a call: for writing to measure it, else for reading. */
    pthread_mutex_t lock;  /* Of the session; after the gate. A context's end takes only this. */
    _Atomic CUcontext context; /* The session's, to be read without the lock. */
    CUstreamCaptureMode mode;  /* That of the thread which has the lock, before it took it. */
    struct gmd_session session;
};

void gmd_gpu_session_init(struct gmd_gpu_session *gpu, struct gmd_collector *collector,
                          uint32_t device, const char *metrics);
void gmd_gpu_session_deinit(struct gmd_gpu_session *gpu);

/* The next four need the session taken. */
void gmd_gpu_session_take(struct gmd_gpu_session *gpu);
void gmd_gpu_session_give(struct gmd_gpu_session *gpu);

/*
 * Waits for the context's work, and moves the session there. Returns 0; -EAGAIN with no message if
 * that work has failed or the counters are over; or another negative errno.
 */
__attribute__((warn_unused_result)) int
gmd_gpu_session_open(struct gmd_gpu_session *gpu, CUcontext context, struct gmd_error *error);
/*
 * For an open session. A replay first copies the process's memory, and what does not fit on the GPU
 * goes to the host. Returns 0, or -ENOMEM if that could stall the job or get it killed.
 */
__attribute__((warn_unused_result)) int
gmd_gpu_session_check_room(const struct gmd_gpu_session *gpu, struct gmd_error *error);
/* Safe to repeat, and needed after a failure of the session too. */
void gmd_gpu_session_close(struct gmd_gpu_session *gpu);

/* For a session that is not taken. With a context, only if the session is in that one. */
void gmd_gpu_session_take_and_close(struct gmd_gpu_session *gpu, CUcontext only_in);

/* True while this thread has a session. The driver calls that it then makes are the profiler's. */
bool gmd_gpu_session_is_taken_here(void);

/* True once exit has been called, when the profiler's libraries may be torn down. */
bool gmd_gpu_sessions_are_abandoned(void);

#endif
