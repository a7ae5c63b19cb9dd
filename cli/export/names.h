/* What a process's ids are called in an export. All return printable heap text, "" for none. */
#ifndef GMD_CLI_EXPORT_NAMES_H
#define GMD_CLI_EXPORT_NAMES_H

#include <stdio.h>

#include "model/walk.h"

char *gmd_name_region(const struct gmd_proc *proc, uint32_t region); /* Its whole path. */
char *gmd_name_label(const struct gmd_proc *proc, uint32_t label);
char *gmd_name_stack(const struct gmd_proc *proc, uint32_t site);
char *gmd_name_library(const struct gmd_proc *proc, uint32_t site);
char *gmd_name_work(const struct gmd_proc *proc, uint32_t work); /* Demangled. */
char *gmd_name_gpu(const struct gmd_proc *proc, uint32_t gpu);   /* Its index, else its UUID. */

const char *gmd_name_space(Gmd__Space space);
const char *gmd_name_work_type(Gmd__WorkType type);

/* Writes ns / 10^n_decimals exactly. */
void gmd_put_decimal(FILE *file, int64_t ns, unsigned n_decimals);

/* Texts that are made when first needed, by id. */
struct gmd_name_cache {
    char **texts;
    size_t n_texts;
};

void gmd_name_cache_init(struct gmd_name_cache *cache, size_t last_id);
void gmd_name_cache_deinit(struct gmd_name_cache *cache);

#endif
