/* The calling thread's native frames. */
#ifndef GMD_INJECTOR_STACKS_NATIVE_H
#define GMD_INJECTOR_STACKS_NATIVE_H

#include "injector/stacks/cursor.h"
#include "injector/stacks/modules.h"
#include "proto/proto.h"

struct gmd_native_frame {
    const struct gmd_module *module; /* NULL for generated code. */
    uintptr_t pc;                    /* The return address. */
    uintptr_t top;                   /* The frame's variables lie below this. 0 if unknown. */
};

/* One for each thread, zero at first. */
struct gmd_native_stack {
    struct gmd_walk_result result;
    struct gmd_stack_bounds bounds;
    bool has_frames;
    size_t n_frames;
    struct gmd_recent_walks recent;
    struct gmd_native_frame frames[GMD_STACK_MAX_FRAMES]; /* Innermost first. */
};

void gmd_native_init(void);

/*
 * Fills in the result, which leaves out the injector's own frames. Every call must have its
 * registers from the same GMD_READ_REGISTERS, in a function that has not returned.
 */
void gmd_native_read(struct gmd_native_stack *stack, const struct gmd_registers *registers);

/* After that, fills in the frames too. */
void gmd_native_list(struct gmd_native_stack *stack, const struct gmd_registers *registers);

#endif
