/*
 * The frameworks whose allocators a job can report on, and how each is worded. The rest of
 * gpumemctl and the report's page go by this table. A new one is a row here and a file like
 * torch.c. All is constant, so any thread may use it.
 */
#ifndef GMD_CLI_ALLOCATORS_ALLOCATORS_H
#define GMD_CLI_ALLOCATORS_ALLOCATORS_H

#include <json.h>
#include <stdbool.h>

#include "proto/report.pb-c.h"

/* A row has the name of the option and of the JSON objects, and the option's help. */
#define GMD_FRAMEWORKS(ROW)                                                                        \
    ROW(torch, "give PyTorch's small tensors lines and roles too")                                 \
    ROW(jax, "name the line of every JAX array")                                                   \
    ROW(cupy, "name the line of every CuPy array")

struct gmd_framework {
    const char *key;         /* As in its row. */
    const char *state_field; /* Of an OOM. */
    const char *name;
    const char *variable;       /* The injector's, which the option turns on. */
    Gmd__Space parts_space;     /* Has its live tensors, cache and fragments. */
    const char *library;        /* Of the groups that are its segments. */
    const char *leak_pattern;   /* Libraries whose memory at exit is no leak by default, or NULL. */
    const char *tensors_source; /* The figure of its own that live tensors equal. */
    const char *cap_source;     /* What a job caps the allocator with. */
    bool is_pool; /* Its memory is only in use or free, and only the option lists its tensors. */
};

#define GMD_DECLARE_FRAMEWORK(key, help) extern const struct gmd_framework gmd_framework_##key;
GMD_FRAMEWORKS(GMD_DECLARE_FRAMEWORK)

/* In the order of the rows, and then NULL. */
extern const struct gmd_framework *const gmd_frameworks[];

#define GMD_EACH_FRAMEWORK(item)                                                                   \
    for (const struct gmd_framework *const *item##_row = gmd_frameworks, *(item);                  \
         ((item) = *item##_row); item##_row++)

/*
 * The framework that an answer, a PROCESS, a GPU or an OOM has figures or a state of. Of several,
 * the one that the answer is about, or else the first that is in use. The first row if none.
 */
const struct gmd_framework *gmd_framework_of(json_object *object);

/* The one whose parts_space it is, or else the first row. */
const struct gmd_framework *gmd_framework_of_space(Gmd__Space space);

#endif
