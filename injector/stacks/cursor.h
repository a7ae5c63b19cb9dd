/* A place on the calling thread's stack, which moves outwards one frame at a time. */
#ifndef GMD_INJECTOR_STACKS_CURSOR_H
#define GMD_INJECTOR_STACKS_CURSOR_H

#include "injector/stacks/cpu.h"
#include "injector/stacks/recent.h"
#include "injector/stacks/step.h"

/* One for each thread, zero at first. */
struct gmd_stack_bounds {
    /* Tested, on the stack that was last walked, which may be a fiber's. */
    struct gmd_address_range readable;
    struct gmd_address_range thread; /* Found when it is first needed. */
    bool has_thread;
};

struct gmd_cursor {
    uintptr_t pc; /* 0 above the outermost frame. */
    uintptr_t sp;
    bool is_interrupted; /* pc is where a signal came, and not a return address. */
    bool has_exact_sp;   /* Else the frame begins at sp or above. */

    /* Where the frame's other registers are stored, or 0. They are read only if they matter. */
    uintptr_t fp_at;
    uintptr_t base_at;
    uintptr_t link_at;

    bool has_guessed;
    bool is_past_outermost; /* Frame information said so, and not just a return address of 0. */
    struct gmd_stack_bounds *bounds;
    struct gmd_stack_walk *walk; /* Is given each word that is read. */
};

/* registers is a variable of a function that is still running, and describes its frame. */
void gmd_cursor_init(struct gmd_cursor *cursor, const struct gmd_registers *registers,
                     struct gmd_stack_bounds *bounds, struct gmd_stack_walk *walk);

/* Each moves to the caller's frame, or returns false and stays. */
bool gmd_cursor_step(struct gmd_cursor *cursor, struct gmd_unwind_step step);
bool gmd_cursor_leave_signal(struct gmd_cursor *cursor);
/* By the frame pointer, which the frame may have used for something else. */
bool gmd_cursor_guess(struct gmd_cursor *cursor);

/*
 * A fiber's first frame may not be marked as the outermost. The walk has then read beyond its
 * stack, in memory that may be unmapped at any time, so the next walk must test every page again.
 */
void gmd_cursor_finish(struct gmd_cursor *cursor);

#endif
