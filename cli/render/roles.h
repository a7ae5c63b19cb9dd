/* Draws ROLES: what tensors are for. */
#ifndef GMD_CLI_RENDER_ROLES_H
#define GMD_CLI_RENDER_ROLES_H

#include "cli/render/label.h"

/* False for NULL, and if every tensor is `other`. */
bool gmd_roles_are_told(json_object *roles);

int64_t gmd_roles_bytes(json_object *roles);

/* What the role covers, in a few words. */
const char *gmd_role_meaning(const char *role);

/* A row for each role that has any bytes. */
void gmd_draw_roles(struct gmd_screen *screen, json_object *roles, size_t indent);

/* The roles of an allocator's figures, last and at the peak. Draws nothing if they are unknown. */
void gmd_draw_roles_beside_peak(struct gmd_screen *screen, json_object *process,
                                json_object *figures, size_t indent);

#endif
