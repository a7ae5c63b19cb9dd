/*
 * The calling thread's Python frames. They cannot change while the thread is in here, so they are
 * read without the GIL, and nothing of the interpreter's is written.
 */
#ifndef GMD_INJECTOR_STACKS_PYTHON_H
#define GMD_INJECTOR_STACKS_PYTHON_H

#include "injector/stacks/image.h"
#include "injector/stacks/python_code.h"

/* The rest of a stack's room is for native frames. */
#define GMD_PYTHON_MAX_FRAMES 192U

struct gmd_python {
    const struct gmd_python_layout *layout;
    int (*is_initialized)(void);
    void *(*this_thread)(void);
    struct gmd_address_range evaluator; /* _PyEval_EvalFrameDefault, less any cold part. */
};

struct gmd_python_frame {
    struct gmd_python_code code;
    uintptr_t anchor; /* A variable of the native frame that runs this one; 0 if unknown. */
    int32_t instruction;
};

/* One for each thread, zero at first. */
struct gmd_python_stack {
    size_t n_frames;
    bool truncated;
    uint64_t hash;
    struct gmd_python_frame frames[GMD_PYTHON_MAX_FRAMES]; /* Innermost first. */

    struct gmd_python_code_cache codes;
    int thread_id;                   /* Negative if the interpreter's memory is read in place. */
    struct gmd_address_range window; /* What copy holds. */
    uintptr_t copy[(4096 + GMD_PYTHON_FRAME_BYTES) / sizeof(uintptr_t)];
};

/* Leaves out untouched unless the image is a CPython whose layout is known. */
void gmd_python_recognize(struct gmd_python *out, const struct gmd_image *image);

/* python may be NULL. own_stack is memory that is known to be the thread's native stack. */
void gmd_python_read(struct gmd_python_stack *stack, const struct gmd_python *python,
                     struct gmd_address_range own_stack);

#endif
