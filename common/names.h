/*
 * Gives ids to the names of regions or labels, in bounded memory. A program may put a step number
 * in a name for a week, so past a bound names that differ only in their numbers share one id, whose
 * name has '#' for each number. When even those run out, the name is GMD_NAME_NOT_RECORDED.
 */
#ifndef GMD_NAMES_H
#define GMD_NAMES_H

#include <stdbool.h>

#include "common/map.h"

#define GMD_NAME_BYTES 256U /* With the NUL. Longer names are cut. */
#define GMD_NAME_NOT_RECORDED "(not recorded)"

/* name is valid UTF-8. Returns the next id, counting from 1, or 0 if it could not be defined. */
typedef uint32_t gmd_name_define_fn(void *context, uint32_t parent, const char *name);

struct gmd_names {
    gmd_name_define_fn *define;
    void *context;
    uint32_t max_id;
    uint32_t max_alike; /* With one parent, and differing only in their numbers. */
    bool is_thrifty;    /* Set it to have no more numbers told apart. */
    uint32_t last_id;
    struct gmd_map ids;
    struct gmd_map n_alike;
};

#define GMD_NAMES_INIT(define_fn, max, alike)                                                      \
    {                                                                                              \
        .define = (define_fn), .max_id = (max), .max_alike = (alike),                              \
        .ids = GMD_MAP_INIT(uint32_t), .n_alike = GMD_MAP_INIT(uint32_t)                           \
    }

/* parent is an id or 0, and name may hold any bytes. Returns 0 only when define or malloc fails. */
uint32_t gmd_names_id(struct gmd_names *names, uint32_t parent, const char *name);

/* The id of GMD_NAME_NOT_RECORDED with no parent, for which there is always room. */
uint32_t gmd_names_not_recorded(struct gmd_names *names);

/*
 * Writes the name with '#' for each number. A hex id, a UUID and a random word count as one number.
 * Returns false if it has none.
 */
bool gmd_name_without_numbers(char out[static GMD_NAME_BYTES], const char *name);

void gmd_names_deinit(struct gmd_names *names);

#endif
