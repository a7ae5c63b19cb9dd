#include "cli/render/render.h"

#include "cli/base/group_rows.h"
#include "cli/render/groups.h"
#include "common/common.h"

int gmd_present(const struct gmd_options *options, json_object *answer, gmd_draw_fn *draw)
{
    if (!answer)
        return GMD_EXIT_FAILURE;

    int status = GMD_EXIT_OK;
    if (GMD_GIVEN(options, JSON) && gmd_field(answer, "packed_groups")) {
        /* Hundreds of megabytes, which stdio would write 4 KiB at a time. */
        static char buffer[128 << 10];
        struct gmd_error error;
        setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
        if (gmd_answer_print_packed(stdout, answer, &error) < 0)
            status = gmd_fail(&error);
    } else if (GMD_GIVEN(options, JSON)) {
        gmd_answer_print(stdout, answer);
    } else {
        struct gmd_screen screen;
        gmd_screen_init(&screen, stdout);
        draw(&screen, answer, options);
        gmd_screen_deinit(&screen);
        const char *warning = gmd_field_text(answer, "history_warning", NULL);
        if (warning && fflush(stdout) == 0)
            gmd_say("%s", warning);
    }
    json_object_put(answer);
    return status;
}

void gmd_present_limit(const struct gmd_options *options, json_object *answer, const char *list)
{
    if (!answer || !GMD_GIVEN(options, JSON))
        return;
    size_t n_items = gmd_count_with_omitted(answer, gmd_field(answer, list));
    json_object_object_del(answer, "n_omitted");
    json_object_object_del(answer, "n_omitted_growing");
    json_object_object_del(answer, "omitted_bytes");
    json_object_object_del(answer, "omitted_count");
    if (!GMD_GIVEN(options, TOP))
        return;
    gmd_truncate(gmd_field(answer, list), options->top);
    gmd_set_int(answer, "n_omitted", (int64_t)(n_items - GMD_MIN(n_items, options->top)));
}
