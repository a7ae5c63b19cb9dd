#include "cli/top/detail.h"

#include <errno.h>
#include <string.h>

#include "cli/render/kernel_report.h"
#include "cli/render/label.h"
#include "cli/render/show.h"
#include "cli/render/stacks.h"
#include "cli/source/source.h"
#include "common/common.h"

#define LONGEST_LIST 500U

struct part {
    Gmd__Topic topic;
    gmd_draw_fn *draw;
    const char *title;
    size_t top;
};

static const struct tab {
    const char *title;
    size_t n_parts;
    struct part parts[GMD_POLLER_MAX_QUERIES];
} tabs[GMD_N_TABS] = {
    [GMD_TAB_OVERVIEW] = {"Overview",
                          3,
                          {{GMD__TOPIC__TOPIC_SHOW, gmd_draw_show, NULL, 0},
                           {GMD__TOPIC__TOPIC_STACKS, gmd_draw_stacks, "Stacks", 3},
                           {GMD__TOPIC__TOPIC_KERNELS, gmd_draw_kernel_report, "Kernels", 5}}},
    [GMD_TAB_STACKS] = {"Stacks",
                        1,
                        {{GMD__TOPIC__TOPIC_STACKS, gmd_draw_stacks, NULL, LONGEST_LIST}}},
    [GMD_TAB_KERNELS] = {"Kernels",
                         1,
                         {{GMD__TOPIC__TOPIC_KERNELS, gmd_draw_kernel_report, NULL, LONGEST_LIST}}},
};

static const struct grouping {
    const char *name;
    Gmd__Grouping value;
} groupings[] = {
    {"stack", GMD__GROUPING__GROUPING_STACK},
    {"library", GMD__GROUPING__GROUPING_LIBRARY},
    {"region", GMD__GROUPING__GROUPING_REGION},
    {"label", GMD__GROUPING__GROUPING_LABEL},
};

static const struct grouping *grouping_of(const struct gmd_detail *detail)
{
    return &groupings[detail->grouping % GMD_COUNT(groupings)];
}

void gmd_detail_refresh(struct gmd_detail *detail)
{
    const struct tab *tab = &tabs[detail->tab];
    Gmd__Query queries[GMD_POLLER_MAX_QUERIES];

    for (size_t i = 0; i < tab->n_parts; i++) {
        gmd__query__init(&queries[i]);
        queries[i].topic = tab->parts[i].topic;
        queries[i].selector = &detail->selector;
        queries[i].all_frames = detail->all_frames;
        if (queries[i].topic == GMD__TOPIC__TOPIC_STACKS) {
            queries[i].at = detail->at_peak ? GMD__MOMENT__MOMENT_PEAK : GMD__MOMENT__MOMENT_NOW;
            queries[i].by = grouping_of(detail)->value;
            queries[i].packed_groups = true;
            gmd_query_limit_groups(&queries[i], tab->parts[i].top);
        }
    }
    gmd_poller_ask(&detail->poller, queries, tab->n_parts);
    detail->first_line = 0;
}

void gmd_detail_open(struct gmd_detail *detail, json_object *process)
{
    int64_t pid = gmd_field_int(process, "pid");

    /* With the PID too, as a new daemon gives the key to another process. */
    detail->selector = detail->poller.options->selector;
    detail->selector.key = (uint32_t)gmd_field_int(process, "key");
    detail->selector.pid = pid > 0 ? (uint32_t)pid : 0;
    if (!detail->is_open)
        detail->tab = GMD_TAB_OVERVIEW;
    detail->is_open = true;
    gmd_detail_refresh(detail);
}

void gmd_detail_close(struct gmd_detail *detail)
{
    gmd_poller_deinit(&detail->poller);
    detail->is_open = false;
}

void gmd_detail_follow(struct gmd_detail *detail, json_object *processes)
{
    if (detail->poller.latest.outcomes[0].code != -ESRCH)
        return;
    GMD_EACH (process, processes)
        if (gmd_field_int(process, "pid") == detail->selector.pid &&
            gmd_field_int(process, "key") != detail->selector.key)
            gmd_detail_open(detail, process);
}

void gmd_detail_draw_tabs(const struct gmd_detail *detail, struct gmd_screen *screen)
{
    for (size_t i = 0; i < GMD_N_TABS; i++) {
        bool is_shown = i == detail->tab;
        gmd_screen_put(screen, is_shown ? GMD_BOLD : GMD_DIM,
                       gmd_label("%c%zu %s%c ", is_shown ? '[' : ' ', i + 1, tabs[i].title,
                                 is_shown ? ']' : ' ')
                           .text);
    }
    if (detail->tab != GMD_TAB_KERNELS)
        gmd_screen_put(screen, GMD_DIM,
                       gmd_label(" grouped by %s", grouping_of(detail)->name).text);
    gmd_screen_newline(screen);
}

static void draw_rule(struct gmd_screen *screen, const char *title)
{
    gmd_screen_newline(screen);
    gmd_screen_put(screen, GMD_ACCENT, gmd_label("%s ", title).text);
    for (size_t i = strlen(title) + 1; i < screen->width; i++)
        gmd_screen_put(screen, GMD_DIM, screen->has_unicode ? "─" : "-");
    gmd_screen_newline(screen);
}

void gmd_detail_draw(const struct gmd_detail *detail, struct gmd_screen *screen)
{
    const struct tab *tab = &tabs[detail->tab];
    struct gmd_options options = {.given = GMD_OPT(TOP) | GMD_OPT(AT)};

    options.given |= detail->all_frames ? GMD_OPT(ALL_FRAMES) : 0;
    options.by = grouping_of(detail)->value;
    for (size_t i = 0; detail->poller.latest.asked_ns && i < tab->n_parts; i++) {
        const struct gmd_outcome *outcome = &detail->poller.latest.outcomes[i];
        options.top = tab->parts[i].top;
        if (tab->parts[i].title)
            draw_rule(screen, tab->parts[i].title);
        if (outcome->answer)
            tab->parts[i].draw(screen, outcome->answer, &options);
        else
            gmd_screen_say(screen, GMD_WARNING, 0, "%s", outcome->refusal.message);
        gmd_screen_print_notes(screen);
    }
}
