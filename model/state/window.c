#include "model/state/window.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int gmd_record_window_init(struct gmd_record_window *window, const struct gmd_proc *proc)
{
    size_t n_works = proc->defined.works.n;

    *window = (struct gmd_record_window){.works = calloc(n_works + 1, sizeof(*window->works)),
                                         .n_works = n_works};
    if (!window->works)
        return -ENOMEM;
    for (size_t i = 0; i < n_works; i++) {
        const struct gmd_proc_work *work = &proc->defined.works.items[i];
        window->works[i] = (struct gmd_work_mark){work->totals, work->launches.count};
    }
    return 0;
}

void gmd_record_window_deinit(struct gmd_record_window *window)
{
    gmd_record_window_detach(window);
    free(window->works);
}

void gmd_record_window_attach(struct gmd_record_window *window, struct gmd_proc *proc,
                              uint64_t start_ns, uint64_t end_ns)
{
    window->start_ns = start_ns;
    window->end_ns = end_ns;
    window->proc = proc;
    window->next = proc->windows;
    proc->windows = window;
}

void gmd_record_window_detach(struct gmd_record_window *window)
{
    if (!window->proc)
        return;

    struct gmd_record_window **link = &window->proc->windows;
    while (*link != window)
        link = &(*link)->next;
    *link = window->next;
    window->proc = NULL;
}

static bool cover_work(struct gmd_record_window *window, size_t index)
{
    if (index < window->n_works)
        return true;

    size_t n_works = window->proc->defined.works.n;
    struct gmd_work_mark *works = reallocarray(window->works, n_works, sizeof(*works));
    if (!works) {
        window->is_out_of_memory = true;
        return false;
    }
    memset(works + window->n_works, 0, (n_works - window->n_works) * sizeof(*works));
    window->works = works;
    window->n_works = n_works;
    return true;
}

Gmd__WorkTotals *gmd_record_window_outside(struct gmd_record_window *window, size_t work_index,
                                           uint64_t end_ns)
{
    bool is_outside = end_ns < window->start_ns || end_ns > window->end_ns;

    return is_outside && cover_work(window, work_index) ? &window->works[work_index].totals : NULL;
}
