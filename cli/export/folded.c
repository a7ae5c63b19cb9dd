/* One line for each stack: its frames from the outermost in, joined by semicolons, and its bytes.
 */
#include <inttypes.h>
#include <string.h>

#include "cli/export/calls.h"
#include "cli/export/export.h"

/* The format has no escapes. A number after a blank would be read as a differential count. */
static void put_frame(FILE *file, const char *text, bool is_last)
{
    const char *blank = is_last ? strrchr(text, ' ') : NULL;
    bool ends_in_number = blank && blank[1 + strspn(blank + 1, "0123456789.")] == '\0';

    for (const char *at = text; *at; at++)
        fputc_unlocked(*at == ';' ? ',' : at == blank && ends_in_number ? '_' : *at, file);
}

int gmd_export_folded(FILE *file, struct gmd_answer_source *source,
                      const struct gmd_options *options, struct gmd_error *error)
{
    json_object *answer = NULL;
    struct gmd_call_paths paths;
    int r = gmd_export_ask_stacks(source, options, &answer, &paths, error);
    if (r < 0)
        return r;

    for (size_t i = 0; i < paths.n_items; i++) {
        const struct gmd_call_path *path = &paths.items[i];
        for (size_t j = path->n_frames; j-- > 0;) {
            put_frame(file, paths.frames[path->frames[j]].text, j == 0);
            fputc_unlocked(j > 0 ? ';' : ' ', file);
        }
        fprintf(file, "%" PRId64 "\n", path->bytes);
    }
    gmd_call_paths_deinit(&paths);
    json_object_put(answer);
    return 0;
}
