#include "cli/render/leaks.h"

#include <math.h>

#include "cli/render/allocator.h"
#include "cli/render/groups.h"

static struct gmd_label rate(double bytes_per_second)
{
    if (!(fabs(bytes_per_second) < 1e15))
        return gmd_label("-");
    if (bytes_per_second < 1024 * 1024)
        return gmd_label("%s/min", gmd_label_size(llround(bytes_per_second * 60)).text);
    return gmd_label("%s/s", gmd_label_size(llround(bytes_per_second)).text);
}

static struct gmd_label figures(json_object *group, json_object *answer)
{
    struct gmd_label amount = gmd_group_amount(group, answer);
    if (gmd_field_is(answer, "verdict", "running") || gmd_field_true(group, "tensors"))
        return gmd_label("+%s, now %s", rate(gmd_field_real(group, "bytes_per_second")).text,
                         amount.text);
    if (gmd_field_int(group, "reclaimed_bytes") > 0)
        return gmd_label("%s (%s reclaimed with its context)", amount.text,
                         gmd_label_size_of(group, "reclaimed_bytes").text);
    return amount;
}

/* Tensors are judged by their growth alone. Returns false if the answer is not about them. */
static bool draw_tensor_verdict(struct gmd_screen *screen, json_object *answer)
{
    json_object *groups = gmd_field(answer, "groups");
    bool is_running = gmd_field_is(answer, "verdict", "running");
    struct gmd_label subject = gmd_label_subject(answer);
    int64_t n_growing = 0;

    GMD_EACH (group, groups)
        n_growing += gmd_field_true(group, "tensors");
    if (n_growing > 0)
        gmd_screen_say(screen, GMD_BAD, 0, "%s: live tensors %s at %s%s", subject.text,
                       is_running ? "keep growing" : "grew until the end",
                       gmd_label_plural(n_growing, "stack", "stacks").text,
                       (size_t)n_growing < gmd_length(groups) ? ", and other memory leaks too"
                                                              : "");
    else if (gmd_field_is(answer, "space", "tensor"))
        gmd_screen_say(screen, gmd_field_true(answer, "complete") ? GMD_GOOD : GMD_PLAIN, 0,
                       "%s: no stack's live tensors were seen to keep growing", subject.text);
    return n_growing > 0 || gmd_field_is(answer, "space", "tensor");
}

static void draw_verdict(struct gmd_screen *screen, json_object *answer)
{
    struct gmd_label pid = gmd_label_id(gmd_field_int(answer, "pid"));
    const char *space = gmd_field_text(answer, "space", "device");
    int64_t n_groups = (int64_t)gmd_length(gmd_field(answer, "groups"));
    bool has_stacks = gmd_length(gmd_field(gmd_item(gmd_field(answer, "groups"), 0), "frames")) > 0;
    struct gmd_label stacks = has_stacks ? gmd_label_plural(n_groups, "stack", "stacks")
                                         : gmd_label_plural(n_groups, "place", "places");
    enum gmd_style clean = gmd_field_true(answer, "complete") ? GMD_GOOD : GMD_PLAIN;

    if (gmd_field_is(answer, "verdict", "killed") && gmd_field_is(answer, "clock", "elapsed"))
        gmd_screen_say(screen, GMD_PLAIN, 0,
                       "The end of the run is missing, so no memory counts as leaked. "
                       "'gpumemctl stacks' shows what it held last.");
    else if (gmd_field_is(answer, "verdict", "killed"))
        gmd_screen_say(screen, GMD_PLAIN, 0,
                       "PID %s ended with no chance to free its memory, so none counts as leaked. "
                       "'gpumemctl stacks %s --at exit' shows what it held.",
                       pid.text, pid.text);
    else if (n_groups == 0 && gmd_field_is(answer, "space", "device") &&
             gmd_field_text(gmd_allocator_figures(answer), "lines_reason", NULL))
        gmd_screen_say(screen, GMD_PLAIN, 0,
                       "%s: no leak was found, but some of its tensors have no known line",
                       gmd_label_subject(answer).text);
    else if (gmd_field_is(answer, "verdict", "running") && n_groups == 0)
        gmd_screen_say(screen, clean, 0,
                       "PID %s is running, and no stack's %s memory keeps growing", pid.text,
                       space);
    else if (gmd_field_is(answer, "verdict", "running"))
        gmd_screen_say(screen, GMD_BAD, 0, "PID %s is running, and %s memory keeps growing at %s",
                       pid.text, space, stacks.text);
    else if (n_groups == 0)
        gmd_screen_say(screen, clean, 0, "%s leaked no %s memory", gmd_label_subject(answer).text,
                       space);
    else
        gmd_screen_say(screen, GMD_BAD, 0, "%s never freed %s of %s memory, from %s",
                       gmd_label_subject(answer).text, gmd_label_size_of(answer, "bytes").text,
                       space, stacks.text);
}

void gmd_draw_leaks(struct gmd_screen *screen, json_object *answer,
                    const struct gmd_options *options)
{
    struct gmd_group_view view = {
        .figures = figures,
        .top = gmd_options_top(options, GMD_DEFAULT_GROUPS),
        .all_frames = GMD_GIVEN(options, ALL_FRAMES),
    };
    if (!draw_tensor_verdict(screen, answer))
        draw_verdict(screen, answer);
    gmd_draw_doubts(screen, answer);
    gmd_draw_allocator_lines_age(screen, answer);
    gmd_draw_groups(screen, gmd_field(answer, "groups"), answer, &view);

    gmd_draw_allocator_remarks(screen, answer);

    json_object *suppressed = gmd_field(answer, "suppressed");
    bool used_defaults = false;
    GMD_EACH (group, suppressed)
        used_defaults |= gmd_field_is(group, "rule", "default");
    if (gmd_length(suppressed) == 0)
        return;
    gmd_screen_newline(screen);
    gmd_screen_say(screen, GMD_DIM, 0, "Suppressed: %s from %s.%s",
                   gmd_label_size_of(answer, "suppressed_bytes").text,
                   gmd_label_plural((int64_t)gmd_length(suppressed), "stack", "stacks").text,
                   used_defaults ? " Frameworks keep their caches and workspaces until exit; "
                                   "--no-default-suppressions lists them."
                                 : "");
}
