/* The view inside a framework's allocator, wherever a report shows it. */
#ifndef GMD_CLI_RENDER_ALLOCATOR_H
#define GMD_CLI_RENDER_ALLOCATOR_H

#include "cli/allocators/allocators.h"
#include "cli/render/label.h"

/* The object that a PROCESS, a GPU, an OOM or an answer has for gmd_framework_of it, or NULL. */
json_object *gmd_allocator_figures(json_object *object);

/* A figure of the GPU's allocator, with "~" if the job has not been read lately. */
struct gmd_label gmd_allocator_size(json_object *process, json_object *gpu, const char *field);

/* The parts of each allocator's segments, and its roles. Draws nothing if they are not known. */
void gmd_draw_allocator_parts(struct gmd_screen *screen, json_object *process, json_object *gpu,
                              size_t indent);

/* These two return heap text that is not yet printable, or NULL if there is nothing to say. */

/* Why a process has no such figures, or how to get them. */
char *gmd_allocator_remark(const struct gmd_framework *framework, json_object *process);

/* That the framework's option has that benefit. */
char *gmd_allocator_hint(const struct gmd_framework *framework, const char *benefit);

/* Draws each remark as a paragraph. process is any answer that has the frameworks' states. */
void gmd_draw_allocator_remarks(struct gmd_screen *screen, json_object *process);

/* Says so if the answer's tensors are not of the last few seconds. */
void gmd_draw_allocator_lines_age(struct gmd_screen *screen, json_object *leaks);

/* Who held what the framework could have had, at an OOM. */
void gmd_draw_allocator_shares(struct gmd_screen *screen, json_object *oom, size_t indent);

/* True if the process's tensors would be listed, had it been run with the framework's option. */
bool gmd_allocator_needs_option(const struct gmd_framework *framework, json_object *process);

#endif
