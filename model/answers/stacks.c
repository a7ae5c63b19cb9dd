/* stacks: who held the memory at one moment. */
#include "model/answers/stacks.h"

#include <errno.h>
#include <stdlib.h>

#include "common/common.h"
#include "model/allocators/roles.h"
#include "model/answers/allocators.h"
#include "model/answers/packed_groups.h"
#include "model/answers/select.h"
#include "model/state/completeness.h"
#include "proto/grouping.h"

#define FRESH_SAMPLE_NS (2 * GMD_SECOND)

struct moment {
    struct gmd_amount *amounts; /* By site id - 1. */
    uint64_t time_ns;
    bool exact;
    bool adds_peaks;
};

static void take_last(const struct gmd_question *question, struct moment *moment, bool at_exit)
{
    const struct gmd_proc *proc = question->proc;

    moment->time_ns = gmd_question_now_ns(question, proc);
    for (size_t i = 0; i < proc->defined.sites.n; i++) {
        const struct gmd_proc_site *site = &proc->defined.sites.items[i];
        moment->amounts[i] = site->tally.live;
        if (at_exit) {
            moment->amounts[i].bytes += site->exit_reclaimed.bytes;
            moment->amounts[i].count += site->exit_reclaimed.count;
        }
    }
}

/* Each GPU gives its own peak, and the time is that of the highest. */
static void take_peak(const struct gmd_question *question, struct moment *moment)
{
    const struct gmd_proc *proc = question->proc;
    const struct gmd_account *highest = NULL;

    for (size_t i = 0; i < proc->defined.sites.n; i++) {
        const struct gmd_proc_site *site = &proc->defined.sites.items[i];
        const struct gmd_account *account = &site->space->account;
        if (!gmd_question_covers(question, site) || account->peak_bytes == 0)
            continue;

        moment->amounts[i] = gmd_tally_at_peak(&site->tally, account);
        moment->adds_peaks |= highest && highest != account;
        if (!highest || account->peak_bytes > highest->peak_bytes)
            highest = account;
    }
    moment->exact = !moment->adds_peaks;
    moment->time_ns = highest ? highest->peak_ns : 0;
}

/* Adds the space's changes up to time_ns. If that moment was lost, moves back to the last one kept.
 */
static void replay(const struct gmd_proc *proc, const struct gmd_change_log *log,
                   struct moment *moment, uint64_t time_ns)
{
    size_t n = gmd_change_log_count_until(log, time_ns);
    uint64_t kept_ns = n > 0 ? log->changes[n - 1].time_ns : proc->state.start_ns;

    for (size_t i = 0; i < n; i++) {
        struct gmd_amount *amount = &moment->amounts[log->changes[i].site - 1];
        amount->bytes += log->changes[i].bytes;
        amount->count = (uint32_t)(amount->count + log->changes[i].count);
    }
    if (n < log->n_changes && log->changes[n].flags & GMD_CHANGE_MERGED && kept_ns != time_ns) {
        moment->exact = false;
        moment->time_ns = GMD_MIN(moment->time_ns, kept_ns);
    }
}

static int take_time(const struct gmd_question *question, struct moment *moment)
{
    const struct gmd_proc *proc = question->proc;
    const Gmd__Query *query = question->query;
    uint64_t start_unix_ns = gmd_source_unix_ns(proc->source, proc->state.start_ns);

    if (query->at_unix_ns && query->at_unix_ns < start_unix_ns)
        return GMD_FAIL(question->error, -EINVAL, "that time is before tracing of process %u began",
                        proc->identity.pid);
    uint64_t elapsed_ns =
        query->at_unix_ns ? query->at_unix_ns - start_unix_ns : query->at_elapsed_ns;
    uint64_t wanted_ns = gmd_add_saturating(proc->state.start_ns, elapsed_ns);
    uint64_t time_ns = GMD_MIN(wanted_ns, gmd_question_now_ns(question, proc));

    moment->time_ns = time_ns;
    moment->exact = time_ns == wanted_ns;
    for (size_t i = 0; i < proc->gaps.n; i++)
        moment->exact &=
            time_ns <= proc->gaps.times_ns[i][0] || time_ns >= proc->gaps.times_ns[i][1];

    const struct gmd_space_account *space;
    for (size_t i = 0; (space = gmd_proc_space(proc, i)); i++)
        if (space->log.n_changes > 0 &&
            gmd_question_covers(question, &proc->defined.sites.items[space->log.changes->site - 1]))
            replay(proc, &space->log, moment, time_ns);
    return 0;
}

static int take_moment(const struct gmd_question *question, struct moment *moment)
{
    Gmd__Moment at = question->query->at;

    if (at == GMD__MOMENT__MOMENT_TIME)
        return take_time(question, moment);
    if (at == GMD__MOMENT__MOMENT_EXIT && !gmd_proc_has_ended(question->proc))
        return GMD_FAIL(question->error, -ENODATA,
                        "process %u has not ended; use --at now or --at peak",
                        question->proc->identity.pid);
    if (at == GMD__MOMENT__MOMENT_PEAK)
        take_peak(question, moment);
    else
        take_last(question, moment, at == GMD__MOMENT__MOMENT_EXIT);
    return 0;
}

/* Between two samples nothing is known, and the true peak may lie there. */
static void date_sample(const struct gmd_question *question, struct moment *moment)
{
    const struct gmd_proc *proc = question->proc;
    Gmd__Moment at = question->query->at;
    Gmd__Space space = question->query->space;
    uint64_t sample_ns = gmd_space_sampled_ns(proc, space);

    if (at == GMD__MOMENT__MOMENT_PEAK || at == GMD__MOMENT__MOMENT_TIME) {
        moment->exact = false;
        return;
    }
    moment->exact =
        sample_ns == proc->allocators[gmd_space_allocator(proc, space)].time_ns &&
        (proc->state.goodbye_ns || gmd_elapsed_ns(sample_ns, moment->time_ns) < FRESH_SAMPLE_NS);
    moment->time_ns = sample_ns;
}

/* A region or label is listed even when it is empty at that moment. */
static int add_site(struct gmd_site_groups *groups, uint32_t id, struct gmd_amount amount)
{
    const struct gmd_proc_site *site = &groups->proc->defined.sites.items[id - 1];

    if (amount.bytes == 0 && !gmd_grouping_is_by_place(groups->by))
        return 0;
    int index = gmd_site_groups_add(groups, id, amount);
    if (index < 0)
        return index;

    struct gmd_site_group *group = &groups->groups.items[index];
    group->current_bytes += site->tally.live.bytes;
    group->peak_bytes += gmd_tally_at_peak(&site->tally, &site->space->account).bytes;
    return 0;
}

/* Each GPU gives its own maximum, as it does its own peak. */
static void find_maximum(const struct gmd_question *question, const struct gmd_site_groups *groups,
                         struct gmd_site_group *group)
{
    const struct gmd_proc *proc = question->proc;
    Gmd__Space space = question->query->space;
    size_t n_accounts = 0;

    for (uint32_t gpu = 0; gpu <= proc->defined.gpus.n; gpu++) {
        if (gpu && !gmd_process_gpu_matches(question->selector->gpu, gmd_proc_gpu(proc, gpu)))
            continue;
        uint64_t bytes = gmd_site_groups_max_bytes(groups, group, gpu, space);
        group->max_bytes += bytes;
        n_accounts += bytes > 0;
    }
    group->max_exact = n_accounts <= 1 && gmd_proc_timeline_is_complete(proc);
}

int gmd_check_roles(const Gmd__Query *query, const struct gmd_proc *proc, struct gmd_error *error)
{
    bool is_sampled = gmd_proc_space_is_sampled(proc, GMD__SPACE__SPACE_TENSOR);

    if (query->by != GMD__GROUPING__GROUPING_ROLE ||
        (!is_sampled && gmd_tensor_allocator(proc)->tells_roles))
        return 0;
    return GMD_FAIL(error, -ENODATA,
                    "the tensors of process %u are %s, so their roles are unknown; "
                    "--space tensor --by stack gives their lines",
                    proc->identity.pid, is_sampled ? "sampled" : "not PyTorch's");
}

static void write_roles(struct gmd_writer *writer, const struct gmd_site_groups *groups)
{
    struct gmd_roles roles = {0};

    for (size_t i = 0; i < groups->groups.n; i++) {
        const struct gmd_site_group *group = &groups->groups.items[i];
        roles.bytes[group->role] += group->amount.bytes;
        roles.small_bytes += group->small_bytes;
    }
    gmd_write_roles(writer, "roles", &roles);
}

void gmd_write_stacks(const struct gmd_question *question, const struct gmd_stacks_moment *moment,
                      struct gmd_site_groups *groups)
{
    static const char *const moments[] = {
        [GMD__MOMENT__MOMENT_NOW] = "now",
        [GMD__MOMENT__MOMENT_PEAK] = "peak",
        [GMD__MOMENT__MOMENT_EXIT] = "exit",
        [GMD__MOMENT__MOMENT_TIME] = "time",
    };
    const struct gmd_proc *proc = question->proc;
    const Gmd__Query *query = question->query;
    struct gmd_writer *writer = question->writer;

    gmd_write_allocators(question, proc);
    gmd_writer_text(writer, "at", moments[query->at]);
    gmd_write_time(writer, "time", proc->source, moment->time_ns);
    gmd_writer_bool(writer, "exact_time", moment->is_exact);
    gmd_writer_bool(writer, "adds_peaks", moment->adds_peaks);
    gmd_write_space(writer, proc, query->space);
    gmd_writer_bool(writer, "sampled", gmd_proc_space_is_sampled(proc, query->space));
    gmd_writer_text(writer, "by", gmd_grouping_name(query->by));
    gmd_writer_uint(writer, "bytes", groups->bytes);
    gmd_writer_bool(writer, "caching_allocator", groups->caches);
    if (query->by == GMD__GROUPING__GROUPING_ROLE)
        write_roles(writer, groups);
    gmd_write_asked_groups(
        question, groups, gmd_grouping_is_by_place(query->by) ? GMD_GROUP_MAXIMA : GMD_GROUP_PLAIN);
}

int gmd_stacks_gather(const struct gmd_question *question, struct gmd_site_groups *groups,
                      struct gmd_stacks_moment *out)
{
    const struct gmd_proc *proc = question->proc;
    struct moment moment = {.amounts = calloc(proc->defined.sites.n + 1, sizeof(*moment.amounts)),
                            .exact = true};

    gmd_site_groups_init(groups, proc, question->query->by, question->query->all_frames);
    groups->depth = question->query->depth;
    if (!moment.amounts)
        return -ENOMEM;

    int r = take_moment(question, &moment);
    if (gmd_proc_space_is_sampled(proc, question->query->space))
        date_sample(question, &moment);
    for (size_t i = 0; r >= 0 && i < proc->defined.sites.n; i++)
        if (gmd_question_covers(question, &proc->defined.sites.items[i]))
            r = add_site(groups, (uint32_t)i + 1, moment.amounts[i]);
    for (size_t i = 0; gmd_grouping_is_by_place(groups->by) && i < groups->groups.n; i++)
        find_maximum(question, groups, &groups->groups.items[i]);
    gmd_site_groups_sort(groups);
    *out = (struct gmd_stacks_moment){moment.time_ns, moment.exact, moment.adds_peaks};
    free(moment.amounts);
    return GMD_MIN(r, 0);
}

int gmd_answer_stacks(const struct gmd_question *question)
{
    const struct gmd_proc *proc = question->proc;
    struct gmd_site_groups groups;
    struct gmd_stacks_moment moment;

    int r = gmd_stacks_gather(question, &groups, &moment);
    if (r == 0) {
        gmd_write_heading(question->writer, proc,
                          gmd_proc_space_incomplete_reason(proc, question->query->space));
        gmd_write_stacks(question, &moment, &groups);
    }
    gmd_site_groups_deinit(&groups);
    return r;
}
