/* Several change logs as one: their sites in named groups, on one clock. */
#ifndef GMD_MODEL_ANSWERS_TRACKS_H
#define GMD_MODEL_ANSWERS_TRACKS_H

#include "model/answers/whole_job.h"
#include "model/stacks/regions.h"

/* One account of one process. Everything in it is borrowed. */
struct gmd_track {
    const struct gmd_proc *proc;
    const struct gmd_process_gpu *proc_gpu; /* NULL for host memory. */
    const struct gmd_space_account *space;
    uint32_t *group_of_site; /* By site id - 1; shared by the tracks of a process. */
    uint64_t offset_ns;      /* From the process's clock to Unix time. Wraps. */
};

struct gmd_timeline_member {
    const struct gmd_proc *proc; /* Borrowed. */
    uint32_t *group_of_site;
    uint64_t offset_ns;
};

struct gmd_timeline_group {
    char *name;
    const struct gmd_proc *proc;           /* Borrowed; set when grouping by process. */
    const struct gmd_space_account *space; /* Borrowed; that of its first site. */
    bool spans_accounts;
    struct gmd_proc_place place;
    bool
        is_counted; /* It is one place in one account, whose maximum was counted as records came. */
    uint64_t counted_max_bytes;
};

/* Times are Unix nanoseconds. */
struct gmd_timeline {
    const struct gmd_viewer *viewer; /* Borrowed. */
    GMD_TABLE(struct gmd_timeline_member) members;
    GMD_TABLE(struct gmd_track) tracks; /* In order of process. */
    GMD_TABLE(struct gmd_timeline_group) groups;
    struct gmd_map group_numbers; /* Into groups, plus 1, by hash. */
    uint64_t start_ns;            /* When tracing of the first process began. */
    uint64_t from_ns, to_ns;      /* The part asked for. */
    bool is_whole;                /* That part is all there is. */
    bool spans_clocks;            /* The processes ran on several hosts. */
    bool caches;                  /* A caching allocator is among the sites. */
    size_t n_hidden, n_untraced;  /* Processes that match and have no track. */
    struct gmd_whole_job whole_job;
};

static inline void gmd_timeline_note_progress(const struct gmd_timeline *timeline)
{
    if (timeline->viewer->on_progress)
        timeline->viewer->on_progress(timeline->viewer->context);
}

/* Errors as for an answer. Call gmd_timeline_deinit after a failure too. */
int gmd_timeline_init(struct gmd_timeline *timeline, const struct gmd_question *question);
void gmd_timeline_deinit(struct gmd_timeline *timeline);

/* What a quota has cost one of its processes, lost stacks first; or NULL. */
const char *gmd_timeline_lost_detail(const struct gmd_timeline *timeline);

/* Puts the track's sites into groups, as the query asks. Returns 0 or -ENOMEM. */
int gmd_timeline_group_sites(struct gmd_timeline *timeline, const struct gmd_track *track,
                             const Gmd__Query *query);

/* Writes the members processes, n_hidden, n_untraced, gaps and ooms. */
void gmd_timeline_write_marks(const struct gmd_timeline *timeline,
                              const struct gmd_question *question);

#endif
