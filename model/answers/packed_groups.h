/* Groups with each frame and each name sent once. docs/contributor/protocol.md has the format. */
#ifndef GMD_MODEL_ANSWERS_PACKED_GROUPS_H
#define GMD_MODEL_ANSWERS_PACKED_GROUPS_H

#include "model/answers/answers.h"
#include "model/answers/group_fields.h"

/*
 * Writes the sorted groups as the query asks: "groups" or "packed_groups", and with max_groups the
 * sums of those that it leaves out.
 */
void gmd_write_asked_groups(const struct gmd_question *question, struct gmd_site_groups *groups,
                            enum gmd_group_extra extra);

#endif
