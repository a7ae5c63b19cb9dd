/*
 * A model, and every record that went into it. The model itself keeps only a thinned history, and
 * names arrive after the records that use them, so the records wait in a nameless temporary file.
 */
#ifndef GMD_CLI_SPOOL_H
#define GMD_CLI_SPOOL_H

#include "cli/base/options.h"
#include "model/proc.h"

/* A change of the daemon's history. Sorting by time and then order keeps each point together. */
struct gmd_past_change {
    struct gmd_change change;
    size_t order;
};

struct gmd_spooled_report {
    uint64_t offset;
    uint32_t size_bytes;
    Gmd__Report__BodyCase body;
};

/* The records of one process. */
struct gmd_reel {
    const struct gmd_proc *proc;            /* Borrowed from the model. */
    GMD_TABLE(struct gmd_past_change) past; /* From before the recording, in order of time. */
    GMD_TABLE(struct gmd_spooled_report) reports;
    bool is_thinned;    /* The past is. */
    bool lacks_spans;   /* Some were dropped before they got here. */
    bool lacks_kernels; /* Some ran before the recording. */
};

struct gmd_spool {
    struct gmd_model *model;
    struct gmd_map reels; /* Of struct gmd_reel *, by the process's key. */
    struct gmd_buffer scratch;
    bool keeps_work; /* Kernels and regions too, and not only memory. */
    int fd;
    uint64_t size_bytes;
    int failure;
};

/* Reads options->files, or else what the daemon has. Call gmd_spool_deinit after a failure too. */
int gmd_spool_init(struct gmd_spool *spool, const struct gmd_options *options, bool keeps_work,
                   struct gmd_error *error);
void gmd_spool_deinit(struct gmd_spool *spool);

/* Never NULL for a traced process. */
struct gmd_reel *gmd_spool_reel(struct gmd_spool *spool, const struct gmd_proc *proc);

/* The caller frees it with gmd__report__free_unpacked. Returns NULL with error filled in. */
Gmd__Report *gmd_spool_read(struct gmd_spool *spool, const struct gmd_spooled_report *report,
                            struct gmd_error *error);

#endif
