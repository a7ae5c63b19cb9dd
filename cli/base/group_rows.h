/* An answer's groups as plain rows, so that tens of thousands need no JSON object each. */
#ifndef GMD_CLI_BASE_GROUP_ROWS_H
#define GMD_CLI_BASE_GROUP_ROWS_H

#include "cli/base/answer.h"
#include "common/error.h"

struct gmd_group_row {
    json_object *fields; /* Borrowed. The GROUP, but for the members that follow. */
    int64_t bytes;
    int64_t count;
    int64_t reclaimed_bytes; /* This and the next are 0 if the GROUP lacks them. */
    int64_t bytes_per_second;
    const uint32_t *frames; /* Indexes into the rows' frames; innermost first. */
    size_t n_frames;
};

/* Zero means none. */
struct gmd_group_rows {
    struct gmd_group_row *items;
    size_t n_items;
    json_object *frames; /* A list of FRAMEs. */
    json_object *templates;
    uint32_t *indexes;
};

/* Moves "packed_groups", or else "groups", out of the answer. Returns 0 or -EPROTO. */
int gmd_group_rows_take(struct gmd_group_rows *rows, json_object *answer, struct gmd_error *error);
void gmd_group_rows_deinit(struct gmd_group_rows *rows);

/* A new list of the row's FRAMEs, which it shares with other rows. */
json_object *gmd_group_row_frames(const struct gmd_group_rows *rows,
                                  const struct gmd_group_row *row);

/* A new GROUP, which shares its values with other rows. */
json_object *gmd_group_row_unpack(const struct gmd_group_rows *rows,
                                  const struct gmd_group_row *row);

/*
 * Replaces "packed_groups", if the answer has it, by "groups". Those share their frames and other
 * values. Returns 0 or -EPROTO.
 */
int gmd_groups_unpack(json_object *answer, struct gmd_error *error);

/* Prints what gmd_groups_unpack would make of a packed answer, a group at a time. 0 or -EPROTO. */
int gmd_answer_print_packed(FILE *file, json_object *answer, struct gmd_error *error);

#endif
