/*
 * Runs deferred work once in each turn of the loop, after the descriptors have been polled. Work
 * that waits for something looks again in each turn, so no callback runs inside another.
 */
#ifndef GMD_DAEMON_CORE_TURNS_H
#define GMD_DAEMON_CORE_TURNS_H

#include <stdbool.h>
#include <uv.h>

struct gmd_turns {
    uint64_t turn; /* Rises just before each poll. */
    uint64_t due_ns;
    uv_prepare_t before_poll;
    uv_check_t after_poll;
    uv_idle_t hurry;
    uv_timer_t alarm;
    void (*work)(void *context);
    void *context;
};

void gmd_turns_init(struct gmd_turns *turns, uv_loop_t *loop, void (*work)(void *context),
                    void *context);
void gmd_turns_close(struct gmd_turns *turns);

/* Has the work run again without sleeping first. */
void gmd_turns_hurry(struct gmd_turns *turns);

/*
 * True once deadline_ns has passed; else has the work run again by then. The work must ask anew in
 * each turn for as long as it waits.
 */
bool gmd_turns_is_due(struct gmd_turns *turns, uint64_t deadline_ns);

#endif
