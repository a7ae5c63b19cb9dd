#include "injector/ledger/places.h"

#include <pthread.h>

#include "common/names.h"
#include "injector/base/dictionary.h"
#include "injector/ledger/ledger.h"
#include "proto/proto.h"

/* Enough for the layers of a model, and few beside the steps of a week. */
#define MAX_ALIKE 256U

static uint32_t define_region(void *unused, uint32_t parent, const char *name)
{
    Gmd__Region region = GMD__REGION__INIT;
    Gmd__Definition definition = GMD__DEFINITION__INIT;

    (void)unused;
    region.parent = parent;
    region.name = (char *)name;
    definition.body_case = GMD__DEFINITION__BODY_REGION;
    definition.region = &region;
    return gmd_dictionary_define(&definition);
}

static uint32_t define_label(void *unused, uint32_t parent, const char *name)
{
    Gmd__Definition definition = GMD__DEFINITION__INIT;

    (void)unused;
    (void)parent;
    definition.body_case = GMD__DEFINITION__BODY_LABEL;
    definition.label = (char *)name;
    return gmd_dictionary_define(&definition);
}

static pthread_mutex_t lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static struct gmd_names regions = GMD_NAMES_INIT(define_region, GMD_REGIONS_MAX, MAX_ALIKE);
static struct gmd_names labels = GMD_NAMES_INIT(define_label, GMD_LABELS_MAX, MAX_ALIKE);

/* With no name, the id of what is not recorded. */
static uint16_t find(struct gmd_names *names, uint16_t parent, const char *name)
{
    pthread_mutex_lock(&lock);
    uint32_t id = name ? gmd_names_id(names, parent, name) : gmd_names_not_recorded(names);
    pthread_mutex_unlock(&lock);

    if (id == 0)
        gmd_ledger_mark_no_memory();
    return (uint16_t)id;
}

uint16_t gmd_places_region(uint16_t parent, const char *name)
{
    return find(&regions, parent, name);
}

uint16_t gmd_places_label(const char *name)
{
    return *name ? find(&labels, 0, name) : 0;
}

struct gmd_place gmd_places_blur(struct gmd_place place)
{
    return (struct gmd_place){place.region ? find(&regions, 0, NULL) : 0,
                              place.label ? find(&labels, 0, NULL) : 0};
}

struct gmd_place gmd_places_unknown(void)
{
    pthread_mutex_lock(&lock);
    struct gmd_place any = {.region = 1, .label = (uint16_t)labels.last_id};
    pthread_mutex_unlock(&lock);
    return gmd_places_blur(any);
}

void gmd_places_economise(void)
{
    pthread_mutex_lock(&lock);
    regions.is_thrifty = labels.is_thrifty = true;
    pthread_mutex_unlock(&lock);
}
