/*
 * Names that parseKokkosMemEvents can read. It stops, without a word, at a label that is not made
 * of letters, digits, '_' and spaces, or at a region with a brace. Any other name gets an alias,
 * and a comment that gives our own reader the name back.
 */
#ifndef GMD_CLI_EXPORT_MEM_EVENTS_NAMES_H
#define GMD_CLI_EXPORT_MEM_EVENTS_NAMES_H

#include <stdbool.h>
#include <stdio.h>

#include "common/map.h"

#define GMD_ALIASES_INIT GMD_MAP_INIT(uint64_t)

/*
 * Frees name, which is printable heap text, and returns the heap text to write in its place. It may
 * write a line to the file. Different names stay different.
 */
char *gmd_mem_events_name(struct gmd_map *aliases, FILE *file, char *name, bool is_region);

#endif
