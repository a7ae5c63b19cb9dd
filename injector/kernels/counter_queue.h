/* Counters on their way to the sender. Any thread. */
#ifndef GMD_INJECTOR_KERNELS_COUNTER_QUEUE_H
#define GMD_INJECTOR_KERNELS_COUNTER_QUEUE_H

#include "common/buffer.h"
#include "counters/collector/collector.h"

/* Counters were asked for, and these are their totals. Before the first problem or launch. */
void gmd_counter_queue_open(const struct gmd_collector *collector);

/* What there is no room for is dropped, and still counted. So is a launch whose work is 0. */
void gmd_counter_queue_add(const struct gmd_launch *launch, uint32_t work, uint64_t index,
                           const struct gmd_session *session);

/* Replaces the one before. */
void gmd_counter_queue_set_problem(const char *message);

/*
 * Swaps the queue with an empty buffer, and adds the totals unless *status_hash, which is 0 on a
 * new connection, says that they were sent. Returns 0 or a negative errno.
 */
__attribute__((warn_unused_result)) int gmd_counter_queue_take(struct gmd_buffer *out_frames,
                                                               uint64_t *status_hash);

#endif
