/* The metrics of one chip, through CUPTI's host API, which needs no GPU. */
#ifndef GMD_COUNTERS_METRICS_CATALOGUE_H
#define GMD_COUNTERS_METRICS_CATALOGUE_H

#include <stdbool.h>

#include "common/error.h"
#include "counters/metrics/cupti_abi.h"

struct gmd_catalogue;

/*
 * cupti is a dlopen handle, which is borrowed. chip is in either case. availability is a counter
 * availability image, or NULL. Returns 0, -ENOSYS if CUPTI is too old or incomplete, -ENODEV for a
 * chip that it does not know, or -ENOMEM.
 */
__attribute__((warn_unused_result)) int gmd_catalogue_new(struct gmd_catalogue **out, void *cupti,
                                                          const char *chip,
                                                          const uint8_t *availability,
                                                          struct gmd_error *error);
void gmd_catalogue_free(struct gmd_catalogue *catalogue);

const char *gmd_catalogue_chip(const struct gmd_catalogue *catalogue);

/* All text that the next three give is CUPTI's, and lasts until the same function's next call. */

struct gmd_name_list {
    const char *const *items;
    size_t n_items;
};

/* The names with no suffix. */
struct gmd_name_list gmd_catalogue_bases(struct gmd_catalogue *catalogue,
                                         enum gmd_metric_type type);
/* What may follow a base, each with its dot. */
struct gmd_name_list gmd_catalogue_suffixes(struct gmd_catalogue *catalogue, const char *base,
                                            enum gmd_metric_type type);

struct gmd_metric_facts {
    enum gmd_metric_type type;
    const char *description;
    const char *unit; /* "bytes", "bytes/s", "%", "ns" or "". */
};

/* name may have a suffix. Returns false if the chip has no such metric. out may be NULL. */
bool gmd_catalogue_find(struct gmd_catalogue *catalogue, const char *name,
                        struct gmd_metric_facts *out);

/*
 * Schedules the metrics into passes. It works once for a catalogue: CUPTI has no way to take
 * metrics out again. The caller frees *out_image. Returns 0, -EINVAL if they do not go together,
 * -EIO or -ENOMEM.
 */
__attribute__((warn_unused_result)) int
gmd_catalogue_configure(struct gmd_catalogue *catalogue, struct gmd_name_list names,
                        uint8_t **out_image, size_t *out_image_bytes, size_t *out_n_passes,
                        struct gmd_error *error);

/* Reads one range of a decoded counter data image. Returns 0 or -EIO. */
__attribute__((warn_unused_result)) int
gmd_catalogue_evaluate(struct gmd_catalogue *catalogue, struct gmd_name_list names,
                       const uint8_t *image, size_t image_bytes, size_t range, double *out);

#endif
