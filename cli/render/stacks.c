#include "cli/render/stacks.h"

#include "cli/render/groups.h"
#include "cli/render/regions.h"
#include "cli/render/roles.h"

static struct gmd_label figures(json_object *group, json_object *answer)
{
    return gmd_label(
        "%s (%s)", gmd_group_amount(group, answer).text,
        gmd_label_percent(gmd_field_int(group, "bytes"), gmd_field_int(answer, "bytes")).text);
}

void gmd_draw_small_tensors_note(struct gmd_screen *screen, json_object *answer)
{
    const struct gmd_framework *framework = gmd_framework_of(answer);
    int64_t bytes = gmd_field_int(gmd_field(answer, "roles"), "small_tensor_bytes");

    if (bytes <= 0 || gmd_field_true(gmd_field(answer, framework->key), "all_lines"))
        return;
    gmd_screen_newline(screen);
    gmd_screen_say(
        screen, GMD_DIM, 0,
        "'other' includes %s of tensors under 1 MiB. 'gpumemctl run --%s' tells their roles apart.",
        gmd_label_size(bytes).text, framework->key);
}

void gmd_draw_stacks(struct gmd_screen *screen, json_object *answer,
                     const struct gmd_options *options)
{
    struct gmd_group_view view = {
        .figures = figures,
        .top = gmd_options_top(options, GMD_DEFAULT_GROUPS),
        .all_frames = GMD_GIVEN(options, ALL_FRAMES),
    };

    gmd_screen_say(screen, GMD_BOLD, 0, "%s", gmd_stacks_title(answer).text);
    gmd_draw_doubts(screen, answer);
    if (gmd_is_by_place(answer)) {
        gmd_draw_places(screen, answer, gmd_options_top(options, GMD_DEFAULT_PLACES));
        return;
    }
    if (gmd_field_is(answer, "by", "role") && gmd_field_int(answer, "bytes") > 0) {
        gmd_screen_newline(screen);
        gmd_draw_roles(screen, gmd_field(answer, "roles"), 0);
        gmd_draw_small_tensors_note(screen, answer);
        return;
    }
    gmd_draw_groups(screen, gmd_field(answer, "groups"), answer, &view);
    if (gmd_length(gmd_field(answer, "groups")) == 0 && !GMD_GIVEN(options, AT))
        gmd_screen_say(screen, GMD_DIM, 0, "--at peak shows the moment when it held the most.");
}
