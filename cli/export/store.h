/*
 * Every record that the model applied, by process. The model itself keeps only some, and names
 * arrive after the records that use them, so the records wait in a nameless temporary file.
 */
#ifndef GMD_CLI_EXPORT_STORE_H
#define GMD_CLI_EXPORT_STORE_H

#include "cli/source/progress.h"
#include "common/error.h"
#include "model/walk.h"

struct gmd_record_store;

/* With has_work it keeps kernels, regions and counters, and not only memory. Never NULL. */
struct gmd_record_store *gmd_record_store_new(bool has_work);
void gmd_record_store_free(struct gmd_record_store *store);

/* The model's on_record, with the store for a context. */
void gmd_record_store_add(void *context, uint32_t key, const struct gmd_walk_record *record);
/* Call after the last. Returns 0, or a negative errno with error filled in. */
int gmd_record_store_finish(struct gmd_record_store *store, struct gmd_error *error);

bool gmd_record_store_omits(const struct gmd_record_store *store, uint32_t key,
                            enum gmd_omission omission);
/* How far reading the process's records moves a progress bar. */
uint64_t gmd_record_store_size(const struct gmd_record_store *store, uint32_t key);

/*
 * Visits a process's saved memory records in order of time, and then the others as they came. Stops
 * early once output has failed. Returns 0, or -EIO with error filled in.
 */
int gmd_record_store_read(struct gmd_record_store *store, uint32_t key,
                          void (*visit)(void *context, const struct gmd_walk_record *record),
                          void *context, FILE *output, struct gmd_progress *progress,
                          struct gmd_error *error);

#endif
