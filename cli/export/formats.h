/* A format is one file here, and one row in commands/export.c. */
#ifndef GMD_CLI_FORMATS_H
#define GMD_CLI_FORMATS_H

#include "cli/base/options.h"

struct gmd_answer_source;
struct gmd_export;

/* Both kinds return 0, or a negative errno with the error filled in. The caller checks the file. */

/* Made of every record. */
typedef int gmd_record_format_fn(struct gmd_export *export);
gmd_record_format_fn gmd_export_timeline, gmd_export_csv, gmd_export_mem_events,
    gmd_export_perfetto;

/* Made of answers, which the daemon can give as well as a capture. */
typedef int gmd_answer_format_fn(FILE *file, struct gmd_answer_source *source,
                                 const struct gmd_options *options, struct gmd_error *error);
gmd_answer_format_fn gmd_export_massif, gmd_export_pprof, gmd_export_folded;

#endif
