#include "injector/base/dictionary.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "common/map.h"
#include "common/text.h"
#include "common/units.h"
#include "proto/frame.h"
#include "proto/wire.pb-c.h"

/* Stacks stop at half, so that a job with endless stacks still has room for its kernels' names. */
#define MAX_BYTES (16 * GMD_MIB)

static const struct {
    uint32_t max_id;
    size_t max_bytes; /* Of bounded_bytes. Small definitions are bounded by their number alone. */
} bounds[] = {
    [GMD__DEFINITION__BODY_TEXT] = {GMD_TEXTS_MAX, MAX_BYTES},
    [GMD__DEFINITION__BODY_GPU] = {GMD_GPUS_MAX, SIZE_MAX},
    [GMD__DEFINITION__BODY_MODULE] = {GMD_MODULES_MAX, MAX_BYTES},
    [GMD__DEFINITION__BODY_STACK] = {GMD_STACKS_MAX, MAX_BYTES / 2},
    [GMD__DEFINITION__BODY_SITE] = {GMD_SITES_MAX, SIZE_MAX},
    [GMD__DEFINITION__BODY_WORK] = {GMD_WORKS_MAX, SIZE_MAX},
    [GMD__DEFINITION__BODY_REGION] = {GMD_REGIONS_MAX, SIZE_MAX},
    [GMD__DEFINITION__BODY_LABEL] = {GMD_LABELS_MAX, SIZE_MAX},
    [GMD__DEFINITION__BODY_METRIC] = {GMD_METRICS_MAX, SIZE_MAX},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gmd_buffer frames;
static size_t bounded_bytes; /* Without the small ones, so that regions take no room from stacks. */
static uint32_t last_ids[GMD_COUNT(bounds)];
static struct gmd_map text_ids = GMD_MAP_INIT(uint32_t); /* By the text's hash. */

static uint32_t define_locked(Gmd__Definition *definition)
{
    size_t kind = definition->body_case;
    if (last_ids[kind] >= bounds[kind].max_id || bounded_bytes >= bounds[kind].max_bytes)
        return 0;

    Gmd__Report report = GMD__REPORT__INIT;
    report.body_case = GMD__REPORT__BODY_DEFINITION;
    report.definition = definition;
    Gmd__Request request = GMD__REQUEST__INIT;
    request.body_case = GMD__REQUEST__BODY_REPORT;
    request.report = &report;

    size_t first_byte = frames.size_bytes;
    definition->id = last_ids[kind] + 1;
    if (gmd_frame_append(&frames, &request.base, GMD_FRAME_MAX_BYTES) < 0)
        return 0;
    if (bounds[kind].max_bytes != SIZE_MAX)
        bounded_bytes += frames.size_bytes - first_byte;
    return ++last_ids[kind];
}

uint32_t gmd_dictionary_define(Gmd__Definition *definition)
{
    pthread_mutex_lock(&lock);
    uint32_t id = define_locked(definition);
    pthread_mutex_unlock(&lock);
    return id;
}

uint32_t gmd_dictionary_text(const char *text)
{
    static char valid[GMD_TEXT_MAX_BYTES + 1]; /* Under the lock; too big for a job's stack. */
    uint64_t hash = gmd_hash(text, strlen(text), 0);

    pthread_mutex_lock(&lock);
    uint32_t *known = gmd_map_put(&text_ids, hash);
    uint32_t id = known ? *known : 0;
    if (known && id == 0) {
        gmd_text_copy(valid, sizeof(valid), text);
        Gmd__Definition definition = GMD__DEFINITION__INIT;
        definition.body_case = GMD__DEFINITION__BODY_TEXT;
        definition.text = valid;
        id = *known = define_locked(&definition);
        if (id == 0)
            gmd_map_erase(&text_ids, known);
    }
    pthread_mutex_unlock(&lock);
    return id;
}

int gmd_dictionary_copy(struct gmd_buffer *out, size_t *cursor_bytes)
{
    int r = 0;

    pthread_mutex_lock(&lock);
    if (*cursor_bytes < frames.size_bytes)
        r = gmd_buffer_append(out, frames.data + *cursor_bytes, frames.size_bytes - *cursor_bytes);
    if (r == 0)
        *cursor_bytes = frames.size_bytes;
    pthread_mutex_unlock(&lock);
    return r;
}
