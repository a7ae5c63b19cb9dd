#include "cli/render/breakdown.h"

#include <stdlib.h>
#include <string.h>

#include "cli/render/table.h"
#include "common/common.h"

#define BAR_WIDTH 10U

const char *gmd_breakdown_meaning(const char *part)
{
    static const char *const meanings[][2] = {
        {"allocations", "cudaMalloc and its kin"},
        {"arrays", "CUDA arrays and mipmaps"},
        {"vmm", "virtual memory (cuMemCreate)"},
        {"pool_used", "cudaMallocAsync, in use"},
        {"pool_cached", "freed, but kept by a pool"},
        {"graph", "reserved for CUDA graphs"},
        {"rounding", "unused ends of driver blocks"},
        {"local_memory", "stacks of the kernels' threads"},
        {"modules", "loaded code and its globals"},
        {"context", "the CUDA context itself"},
        {"unexplained", "the rest of the total"},
    };
    for (size_t i = 0; i < GMD_COUNT(meanings); i++)
        if (strcmp(meanings[i][0], part) == 0)
            return meanings[i][1];
    return "";
}

/* The note that names the kernel whose stack made local memory grow, or "". */
static struct gmd_label note_local_memory(struct gmd_screen *screen, json_object *kernel)
{
    if (!kernel)
        return (struct gmd_label){""};

    char *name = gmd_printable(gmd_field_text(kernel, "name", "?"));
    gmd_fit_symbol(name, screen->width);
    size_t number =
        gmd_screen_note(screen,
                        "%s %s needs %s a thread, and the driver reserves "
                        "that for every thread that the GPU can run at once.",
                        gmd_field_true(kernel, "is_graph") ? "A kernel of" : "The kernel", name,
                        gmd_label_size_of(kernel, "bytes_per_thread").text);
    free(name);
    return gmd_label("[%zu]", number);
}

struct gmd_table gmd_breakdown_table(size_t indent)
{
    static const struct gmd_column columns[] = {
        {.title = ""},
        {"", .right = true},
        {"", .right = true, .sparse = true, .expendable = 1},
        {"", .sparse = true, .expendable = 3},
        {"", .expendable = 2},
    };
    struct gmd_table table = GMD_TABLE_INIT(columns);
    table.indent = indent;
    return table;
}

void gmd_draw_breakdown(struct gmd_screen *screen, json_object *holder, size_t indent)
{
    struct gmd_table table = gmd_breakdown_table(indent);
    json_object *parts = gmd_field(holder, "breakdown_bytes");
    if (!json_object_is_type(parts, json_type_object))
        return;

    int64_t total_bytes = 0;
    struct json_object_iter part;
    json_object_object_foreachC (parts, part) {
        if (part.val)
            total_bytes = gmd_add(total_bytes, gmd_field_int(parts, part.key));
    }
    /* Without the remainder, the sum is not what the driver holds. */
    int64_t whole_bytes = gmd_field(parts, "unexplained") ? total_bytes : GMD_UNKNOWN;

    json_object_object_foreachC (parts, part) {
        int64_t bytes = gmd_field_int(parts, part.key);
        if (bytes == 0 && strcmp(part.key, "unexplained") != 0)
            continue;
        bool is_local = strcmp(part.key, "local_memory") == 0;
        json_object *kernel = is_local ? gmd_field(holder, "local_memory_kernel") : NULL;
        gmd_table_addf(&table, GMD_PLAIN, "%s%s", part.key, note_local_memory(screen, kernel).text);
        gmd_table_add(&table, GMD_PLAIN, gmd_label_size(bytes).text);
        gmd_table_add(&table, GMD_PLAIN, gmd_label_percent(bytes, whole_bytes).text);
        gmd_table_add(&table, GMD_ACCENT,
                      gmd_label_bar(screen, bytes, total_bytes, BAR_WIDTH).text);
        gmd_table_add(&table, GMD_DIM, gmd_breakdown_meaning(part.key));
    }
    gmd_table_add(&table, GMD_BOLD, "driver's total");
    gmd_table_add(&table, GMD_BOLD, gmd_label_size(whole_bytes).text);
    gmd_table_add(&table, GMD_PLAIN, "");
    gmd_table_add(&table, GMD_PLAIN, "");
    gmd_table_add(&table, GMD_DIM,
                  whole_bytes == GMD_UNKNOWN ? "no NVML reading matches" : "as in nvidia-smi");
    gmd_table_finish(&table, screen);
}
