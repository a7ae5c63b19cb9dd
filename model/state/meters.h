/*
 * The most that each region and label has held. A thinned change log cannot tell, so it is counted
 * as the records come. Each site feeds two chains of meters, one for its label and one for all
 * labels together: its region alone, then that region and each one around it with all that they
 * contain.
 */
#ifndef GMD_MODEL_STATE_METERS_H
#define GMD_MODEL_STATE_METERS_H

#include "model/state/proc.h"

#define GMD_ALL_LABELS (-1)

struct gmd_meter_key {
    uint16_t gpu; /* 0 in a space that is on none. */
    uint8_t space;
    bool nested;     /* With the regions inside. Region 0 then stands for everything. */
    uint16_t region; /* 0 for none, as is label. */
    int16_t label;
};

struct gmd_meter {
    struct gmd_meter_key key;
    uint32_t next; /* Its id, or 0 at the end of the chain. */
    int64_t bytes;
    int64_t max_bytes;
    /* The last change and the maximum before it, so that a label can take it back. */
    int64_t last_change_bytes;
    int64_t previous_max_bytes;
};

/* Sets a new site's meters. Returns 0, -EDQUOT or -ENOMEM. */
int gmd_meters_connect(struct gmd_proc *proc, struct gmd_proc_site *site);

/* Returns NULL if no site feeds such a meter. */
struct gmd_meter *gmd_meters_find(const struct gmd_proc *proc, struct gmd_meter_key key);

void gmd_meters_change(struct gmd_proc *proc, const struct gmd_proc_site *site, int64_t bytes);
void gmd_meters_move(struct gmd_proc *proc, const struct gmd_proc_site *from,
                     const struct gmd_proc_site *to, uint64_t bytes);

/* After the sites' totals were replaced. A maximum only rises, to what is known to have been held.
 */
void gmd_meters_recount(struct gmd_proc *proc);

#endif
