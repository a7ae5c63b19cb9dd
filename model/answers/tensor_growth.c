#include "model/answers/tensor_growth.h"

#include <errno.h>
#include <stdlib.h>

#include "common/array.h"
#include "model/allocators/allocators.h"
#include "model/answers/growth.h"
#include "model/answers/select.h"

/* With fewer, a step's temporaries can look like a climb by chance. */
#define MIN_LOOKS 8U
/* So many from one stack make looks too costly to wait for, and are seldom temporaries. */
#define MANY_TENSORS 4096U
#define MIN_LOOKS_AT_MANY 5U
/* A program that is ending frees what it leaked, and its last looks may show that. */
#define ENDING_LOOKS 2U
/* A climb is over once it has paused for as long as it lasted, or this long if that is more. */
#define MIN_PAUSE_NS (10 * GMD_SECOND)

struct course {
    struct gmd_growth growth;
    struct gmd_amount amount;
    uint64_t high_bytes, high_ns; /* Its newest record high. */
    uint64_t reached_ns; /* When it probably got there, which may be long before that look. */
    uint64_t start_bytes, start_ns; /* At the first look that found any. */
    uint64_t half_bytes;            /* At the middle look. */
    uint32_t site;
    bool is_found;
};

struct search {
    const struct gmd_history *history;
    size_t *ends; /* Of each look, in changes. */
    size_t n_looks;
    struct course *courses;
    size_t n_courses;
    uint32_t *course_of_site; /* By site id - 1. */
    size_t n_applied;
};

static struct course *course_at(const struct search *search, size_t change)
{
    return &search->courses[search->course_of_site[search->history->changes[change].site - 1]];
}

static uint64_t time_of(const struct search *search, size_t look)
{
    return search->history->changes[search->ends[look] - 1].time_ns;
}

static void apply_until(struct search *search, size_t end)
{
    for (; search->n_applied < end; search->n_applied++) {
        const struct gmd_change *change = &search->history->changes[search->n_applied];
        struct gmd_amount *amount = &course_at(search, search->n_applied)->amount;
        amount->bytes += change->bytes;
        amount->count = (uint32_t)(amount->count + change->count);
    }
}

/* Looks at many tensors are far apart. The rise since the last one is given the pace so far. */
static uint64_t guess_reached_ns(const struct course *course, uint64_t before_ns, uint64_t time_ns)
{
    if (course->high_bytes <= course->start_bytes)
        return time_ns;

    __uint128_t took_ns = (__uint128_t)(course->amount.bytes - course->high_bytes) *
                          gmd_elapsed_ns(course->start_ns, course->high_ns) /
                          (course->high_bytes - course->start_bytes);
    return before_ns + (uint64_t)GMD_MIN(took_ns, gmd_elapsed_ns(before_ns, time_ns));
}

static void note(const struct search *search, struct course *course, size_t window,
                 bool opens_window, size_t look)
{
    uint64_t time_ns = time_of(search, look);
    uint64_t bytes = course->amount.bytes;
    uint64_t *floor_bytes = &course->growth.floor_bytes[window];
    uint64_t *ceiling_bytes = &course->growth.ceiling_bytes[window];

    *floor_bytes = opens_window ? bytes : GMD_MIN(*floor_bytes, bytes);
    *ceiling_bytes = opens_window ? bytes : GMD_MAX(*ceiling_bytes, bytes);
    if (bytes > 0 && course->start_ns == 0) {
        course->start_bytes = bytes;
        course->start_ns = time_ns;
    }
    if (bytes > course->high_bytes) {
        course->reached_ns =
            guess_reached_ns(course, time_of(search, look ? look - 1 : 0), time_ns);
        course->high_bytes = bytes;
        course->high_ns = time_ns;
    }
}

/* With fewer looks than windows, a look serves several. */
static void measure(struct search *search, size_t n_looks)
{
    search->n_applied = 0;
    for (struct course *each = search->courses; each < search->courses + search->n_courses; each++)
        *each = (struct course){.site = each->site, .is_found = each->is_found};

    for (size_t window = 0; window < GMD_GROWTH_WINDOWS; window++) {
        size_t look = window * n_looks / GMD_GROWTH_WINDOWS;
        apply_until(search, search->ends[look]);
        for (size_t i = 0; i < search->n_courses; i++) {
            note(search, &search->courses[i], window, true, look);
            if (window == GMD_GROWTH_WINDOWS / 2)
                search->courses[i].half_bytes = search->courses[i].amount.bytes;
        }
        while (++look < (window + 1) * n_looks / GMD_GROWTH_WINDOWS) {
            apply_until(search, search->ends[look]);
            for (size_t i = search->ends[look - 1]; i < search->ends[look]; i++)
                note(search, course_at(search, i), window, false, look);
        }
    }
}

static uint64_t rate_of(const struct search *search, const struct course *course, size_t n_looks,
                        const struct gmd_allocator_state *allocator)
{
    if (n_looks < (course->amount.count < MANY_TENSORS ? MIN_LOOKS : MIN_LOOKS_AT_MANY))
        return 0;

    /* Snapshots can stop. What had paused before the last one is taken to be pausing still. */
    bool was_rising = course->high_ns >= time_of(search, search->n_looks - 1);
    uint64_t seen_ns = was_rising ? allocator->lines_ns : allocator->time_ns;
    uint64_t pause_ns = GMD_MAX(gmd_elapsed_ns(course->start_ns, course->reached_ns), MIN_PAUSE_NS);
    if (gmd_elapsed_ns(course->reached_ns, seen_ns) > pause_ns ||
        course->amount.bytes <= course->half_bytes ||
        gmd_growth_rate(&course->growth, course->amount.bytes, 1) == 0)
        return 0;

    uint64_t span_ns = GMD_MAX(time_of(search, n_looks - 1) - time_of(search, n_looks / 2), 1);
    __uint128_t rate = (__uint128_t)(course->amount.bytes - course->half_bytes) * GMD_SECOND;
    return (uint64_t)GMD_MIN(GMD_MAX(rate / span_ns, 1), INT64_MAX);
}

static int judge(struct search *search, size_t n_looks, struct gmd_site_groups *groups)
{
    const struct gmd_proc *proc = groups->proc;
    enum gmd_allocator_id id = gmd_space_allocator(proc, GMD__SPACE__SPACE_TENSOR);
    int n_found = 0;

    measure(search, n_looks);
    for (size_t i = 0; i < search->n_courses; i++) {
        struct course *course = &search->courses[i];
        uint64_t rate = rate_of(search, course, n_looks, &proc->allocators[id]);
        if (course->is_found || rate == 0)
            continue;

        int index = gmd_site_groups_add(groups, course->site, course->amount);
        if (index < 0)
            return index;
        struct gmd_site_group *group = &groups->groups.items[index];
        group->bytes_per_second = gmd_add_saturating(group->bytes_per_second, rate);
        course->is_found = true;
        n_found++;
    }
    return n_found;
}

static void lay_out(struct search *search, const struct gmd_question *question,
                    const struct gmd_book *book)
{
    const struct gmd_proc *proc = question->proc;
    const struct gmd_history *history = search->history;
    uint64_t from_ns = gmd_add_saturating(proc->state.start_ns, question->query->since_elapsed_ns);

    for (size_t i = 0; i < history->n_changes; i++)
        if (!(history->changes[i].flags & GMD_CHANGE_CONTINUES) &&
            history->changes[i].time_ns >= from_ns)
            search->ends[search->n_looks++] = i + 1;
    for (size_t i = 0; i < proc->defined.sites.n; i++) {
        if (proc->defined.sites.items[i].book != book)
            continue;
        search->course_of_site[i] = (uint32_t)search->n_courses;
        search->courses[search->n_courses++].site = (uint32_t)i + 1;
    }
}

static int search_book(const struct gmd_question *question, const struct gmd_book *book,
                       struct gmd_site_groups *groups)
{
    struct search search = {
        .history = &book->history,
        .ends = calloc(book->history.n_changes + 1, sizeof(*search.ends)),
        .courses = calloc(book->n_sites + 1, sizeof(*search.courses)),
        .course_of_site =
            calloc(question->proc->defined.sites.n + 1, sizeof(*search.course_of_site)),
    };
    size_t most_left_out = gmd_proc_has_ended(question->proc) ? ENDING_LOOKS : 0;
    int n_found = search.ends && search.courses && search.course_of_site ? 0 : -ENOMEM;

    if (n_found == 0)
        lay_out(&search, question, book);
    for (size_t i = 0; n_found >= 0 && i <= most_left_out; i++) {
        if (search.n_looks < MIN_LOOKS_AT_MANY + i)
            break;
        int r = judge(&search, search.n_looks - i, groups);
        n_found = r < 0 ? r : n_found + r;
    }
    free(search.ends);
    free(search.courses);
    free(search.course_of_site);
    return n_found;
}

int gmd_tensors_find_growing(const struct gmd_question *question, struct gmd_site_groups *groups)
{
    const struct gmd_proc *proc = question->proc;
    int n_found = 0;

    for (size_t i = 0; n_found >= 0 && i < proc->defined.gpus.n; i++) {
        const struct gmd_holding *holding = proc->defined.gpus.items[i];
        const struct gmd_book *book = &holding->books[GMD__SPACE__SPACE_TENSOR];
        if (book->history.n_changes == 0 || !gmd_holding_matches(question->selector->gpu, holding))
            continue;
        int r = search_book(question, book, groups);
        n_found = r < 0 ? r : n_found + r;
    }
    return n_found;
}
