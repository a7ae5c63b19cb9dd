/* leaks: what a program never freed, or what keeps growing while it runs. */
#include <errno.h>
#include <stdlib.h>

#include "common/common.h"
#include "model/allocators/allocators.h"
#include "model/answers/allocators.h"
#include "model/answers/growth.h"
#include "model/answers/packed_groups.h"
#include "model/answers/tensor_growth.h"

/* Snapshots of tensors come about once a second, and telling growth takes eight. */
#define MIN_TENSOR_SECONDS 8U

static int find_unfreed(const struct gmd_question *question, struct gmd_site_groups *groups)
{
    const struct gmd_proc *proc = question->proc;

    for (size_t i = 0; i < proc->defined.sites.n; i++) {
        const struct gmd_tally *tally = &proc->defined.sites.items[i].tally;
        struct gmd_amount amount = {tally->live.bytes + tally->reclaimed.bytes,
                                    tally->live.count + tally->reclaimed.count};
        /* The driver keeps graphs' memory for later graphs, whatever the program frees. */
        if (amount.bytes == 0 || proc->defined.sites.items[i].kind == GMD__KIND__KIND_GRAPH ||
            !gmd_question_covers(question, &proc->defined.sites.items[i]))
            continue;

        int index = gmd_site_groups_add(groups, (uint32_t)i + 1, amount);
        if (index < 0)
            return index;
        struct gmd_site_group *group = &groups->groups.items[index];
        group->reclaimed_bytes = gmd_add_saturating(group->reclaimed_bytes, tally->reclaimed.bytes);
    }
    return 0;
}

/* Empties the groups that do not grow. */
static int keep_growing(const struct gmd_question *question, struct gmd_site_groups *groups,
                        const int *group_of_site)
{
    const Gmd__ProcessState *state = &question->proc->state;
    uint64_t from_ns = gmd_add_saturating(state->start_ns, question->query->since_elapsed_ns);
    from_ns = GMD_MAX(from_ns, state->history_since_ns);
    uint64_t span_ns = gmd_elapsed_ns(from_ns, gmd_question_now_ns(question, question->proc));
    uint64_t window_ns = GMD_MAX(span_ns / GMD_GROWTH_WINDOWS, 1);

    struct gmd_growth *growth = calloc(groups->groups.n + 1, sizeof(*growth));
    if (!growth)
        return -ENOMEM;
    int r = gmd_growth_measure(growth, question->proc, group_of_site, from_ns, window_ns);
    for (size_t i = 0; r == 0 && i < groups->groups.n; i++) {
        struct gmd_site_group *group = &groups->groups.items[i];
        group->bytes_per_second = gmd_growth_rate(&growth[i], group->amount.bytes, window_ns);
        if (group->bytes_per_second == 0)
            group->amount.bytes = 0;
    }
    free(growth);
    return r;
}

static int find_growing(const struct gmd_question *question, struct gmd_site_groups *groups)
{
    const struct gmd_proc *proc = question->proc;
    int *group_of_site = calloc(proc->defined.sites.n + 1, sizeof(*group_of_site));
    if (!group_of_site)
        return -ENOMEM;

    int r = 0;
    for (size_t i = 0; r >= 0 && i < proc->defined.sites.n; i++) {
        const struct gmd_proc_site *site = &proc->defined.sites.items[i];
        group_of_site[i] = -1;
        if (site->tally.live.bytes > 0 && gmd_question_covers(question, site))
            r = group_of_site[i] = gmd_site_groups_add(groups, (uint32_t)i + 1, site->tally.live);
    }
    if (r >= 0)
        r = keep_growing(question, groups, group_of_site);
    free(group_of_site);
    return r;
}

static bool grows_outside_cache(const struct gmd_question *question,
                                const struct gmd_site_groups *groups)
{
    for (size_t i = 0; !gmd_proc_has_ended(question->proc) && i < groups->groups.n; i++)
        if (groups->groups.items[i].amount.bytes > 0 && !groups->groups.items[i].is_tensor_cache)
            return true;
    return false;
}

/*
 * Tensors that grow are the better answer than the segments that they made their allocator take.
 * Those that merely live to the end, as a model's do, are no leak.
 */
static int add_tensors(const struct gmd_question *question, struct gmd_site_groups *groups,
                       uint64_t age_ns, const char **doubt)
{
    uint64_t since_ns = question->query->since_elapsed_ns;
    int n_found = gmd_tensors_find_growing(question, groups);
    bool is_too_short = n_found == 0 && since_ns > 0 &&
                        gmd_space_sampled_ns(question->proc, GMD__SPACE__SPACE_TENSOR) > 0 &&
                        gmd_elapsed_ns(since_ns, age_ns) < MIN_TENSOR_SECONDS * GMD_SECOND;

    if (is_too_short && !*doubt)
        *doubt = "--since leaves too little time to tell whether tensors grow too";
    if (is_too_short && !grows_outside_cache(question, groups))
        return GMD_FAIL(question->error, -ENODATA,
                        "--since must leave %u s to tell whether tensors grow, and process %u has "
                        "run for only %.1f s",
                        MIN_TENSOR_SECONDS, question->proc->identity.pid,
                        (double)age_ns / (double)GMD_SECOND);
    for (size_t i = 0; n_found > 0 && i < groups->groups.n; i++)
        if (groups->groups.items[i].is_tensor_cache)
            groups->groups.items[i].amount.bytes = 0;
    return GMD_MIN(n_found, 0);
}

int gmd_answer_leaks(const struct gmd_question *question)
{
    const struct gmd_proc *proc = question->proc;
    struct gmd_writer *writer = question->writer;
    bool running = !gmd_proc_has_ended(proc);
    uint64_t since_ns = question->query->since_elapsed_ns;
    uint64_t age_ns = gmd_elapsed_ns(proc->state.start_ns, gmd_question_now_ns(question, proc));
    Gmd__Space space = question->query->space;
    bool is_sampled = gmd_space_is_sampled(space);
    const char *verdict = "killed";
    const char *doubt = gmd_proc_space_incomplete_reason(proc, space);
    struct gmd_site_groups groups;
    int r = 0;

    gmd_site_groups_init(&groups, proc, question->query->by, question->query->all_frames);
    groups.depth = question->query->depth;
    if (gmd_space_is_parts(space)) {
        r = GMD_FAIL(question->error, -EINVAL, "no line owns those parts; use --space tensor");
    } else if (running && since_ns > 0 && since_ns >= age_ns) {
        r = GMD_FAIL(question->error, -ENODATA,
                     "--since leaves nothing to look at: process %u has run for only %.1f s",
                     proc->identity.pid, (double)age_ns / (double)GMD_SECOND);
    } else if (running) {
        verdict = "running";
        r = is_sampled ? 0 : find_growing(question, &groups);
    } else if (proc->state.goodbye_ns) {
        verdict = "exited";
        r = is_sampled ? 0 : find_unfreed(question, &groups);
    }
    if (r == 0 && (is_sampled || (space == GMD__SPACE__SPACE_DEVICE &&
                                  groups.by == GMD__GROUPING__GROUPING_STACK)))
        r = add_tensors(question, &groups, age_ns, &doubt);
    if (r == 0) {
        gmd_site_groups_sort(&groups);
        gmd_write_heading(writer, proc, doubt);
        gmd_writer_text(writer, "verdict", verdict);
        gmd_write_allocators(question, proc);
        gmd_write_space(writer, proc, space);
        gmd_writer_text(writer, "by", gmd_grouping_name(groups.by));
        gmd_writer_uint(writer, "bytes", groups.bytes);
        gmd_writer_bool(writer, "caching_allocator", groups.caches);
        gmd_write_asked_groups(question, &groups, running ? GMD_GROUP_RATE : GMD_GROUP_RECLAIMED);
    }
    gmd_site_groups_deinit(&groups);
    return r;
}
