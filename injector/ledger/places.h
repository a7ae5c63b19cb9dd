/*
 * The ids of regions and labels, each defined in the dictionary at first sight and bounded as
 * common/names.h says. Any thread of a traced process; takes its own lock and the dictionary's.
 */
#ifndef GMD_INJECTOR_LEDGER_PLACES_H
#define GMD_INJECTOR_LEDGER_PLACES_H

#include <stdbool.h>
#include <stdint.h>

/* Where in the program something happens. 0 means none. */
struct gmd_place {
    uint16_t region;
    uint16_t label;
};

static inline bool gmd_place_is_set(struct gmd_place place)
{
    return place.region || place.label;
}

uint16_t gmd_places_region(uint16_t parent, const char *name);

/* An empty name is no label. */
uint16_t gmd_places_label(const char *name);

/* The place with "(not recorded)" for each part that it has. */
struct gmd_place gmd_places_blur(struct gmd_place place);

/* What stands for a place that is no longer known. */
struct gmd_place gmd_places_unknown(void);

/* A table that is keyed by place is half full: from now on, numbers in names are not told apart. */
void gmd_places_economise(void);

#endif
