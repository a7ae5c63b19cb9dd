/* Stores a record as its difference from the last of its type. Only for this run's own use. */
#ifndef GMD_CLI_EXPORT_PACKING_H
#define GMD_CLI_EXPORT_PACKING_H

#include "model/walk.h"

#define GMD_PACKED_MAX_BYTES (2 * sizeof(struct gmd_walk_record))

/* Zero at the start of a run of records, for packing as for unpacking. */
struct gmd_packing {
    union {
        struct gmd_walk_record record;
        uint64_t words[sizeof(struct gmd_walk_record) / sizeof(uint64_t)];
    } last[GMD_N_RECORD_TYPES];
};

/* Returns how many bytes it wrote. */
size_t gmd_record_pack(struct gmd_packing *packing, const struct gmd_walk_record *record,
                       uint8_t out[static GMD_PACKED_MAX_BYTES]);

/* Moves *at past the record, which is borrowed until the next call. */
const struct gmd_walk_record *gmd_record_unpack(struct gmd_packing *packing, const uint8_t **at);

#endif
