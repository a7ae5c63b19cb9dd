/* A process's kernel totals at one moment, kept in step with records from outside two times. */
#ifndef GMD_MODEL_STATE_WINDOW_H
#define GMD_MODEL_STATE_WINDOW_H

#include "model/state/proc.h"

struct gmd_work_mark {
    Gmd__WorkTotals totals;
    uint64_t n_launches;
};

struct gmd_record_window {
    struct gmd_work_mark *works; /* Records from outside the bounds are added to these. */
    size_t n_works;
    bool is_out_of_memory;

    struct gmd_proc *proc; /* Borrowed; NULL with no bounds, and once it is freed. */
    struct gmd_record_window *next;
    uint64_t start_ns;
    uint64_t end_ns;
};

/* Returns 0 or -ENOMEM. */
int gmd_record_window_init(struct gmd_record_window *window, const struct gmd_proc *proc);
void gmd_record_window_deinit(struct gmd_record_window *window);

void gmd_record_window_attach(struct gmd_record_window *window, struct gmd_proc *proc,
                              uint64_t start_ns, uint64_t end_ns);
/* Safe on a window with no process. */
void gmd_record_window_detach(struct gmd_record_window *window);

/* The totals that a record which ended then must be added to, or NULL if it is in the window. */
Gmd__WorkTotals *gmd_record_window_outside(struct gmd_record_window *window, size_t work_index,
                                           uint64_t end_ns);

#endif
