/*
 * Charges a process's memory to its user and to the model. To make room, a charge may forget
 * ended processes other than the one that pays, drop any process's frames and symbols, and thin its
 * change logs. Freeing the process gives everything back.
 */
#ifndef GMD_MODEL_STATE_QUOTA_H
#define GMD_MODEL_STATE_QUOTA_H

#include "model/state/proc.h"

#define GMD_MALLOC_OVERHEAD_BYTES 16U

/* Chooses who pays, at first and after a change of uid. Returns 0 or -ENOMEM. */
int gmd_proc_charge_to_user(struct gmd_proc *proc);

/* Returns 0 or -EDQUOT. */
__attribute__((warn_unused_result)) int gmd_proc_charge(struct gmd_proc *proc, uint64_t bytes);

/* The same for what the totals can do without. It takes nothing from the process that pays. */
__attribute__((warn_unused_result)) int gmd_proc_charge_detail(struct gmd_proc *proc,
                                                               uint64_t bytes);

/* A quota has cost the process some frames or symbols; some of its timeline. */
void gmd_proc_note_lost_stacks(struct gmd_proc *proc);
void gmd_proc_note_thinned(struct gmd_proc *proc);

/* For the few bytes without which a process could not even be listed as incomplete. */
void gmd_proc_force_charge(struct gmd_proc *proc, uint64_t bytes);

void gmd_proc_refund(struct gmd_proc *proc, uint64_t bytes);

/* As calloc, strdup and gmd_array_reserve, with a charge. They return 0, -EDQUOT or -ENOMEM. */
int gmd_proc_allocate(struct gmd_proc *proc, void *out_address, size_t size_bytes);
int gmd_proc_copy_text(struct gmd_proc *proc, char **out, const char *text);
int gmd_proc_reserve(struct gmd_proc *proc, void *items_address, size_t *capacity, size_t n_items,
                     size_t item_bytes);

/* Makes room for one more item in a GMD_TABLE. */
#define GMD_TABLE_GROW(proc, table)                                                                \
    gmd_proc_reserve(proc, &(table).items, &(table).capacity, (table).n + 1,                       \
                     sizeof(__typeof__(*(table).items)))

#endif
