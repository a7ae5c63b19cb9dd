#include "cli/export/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/source/captures.h"
#include "cli/source/connection.h"
#include "common/array.h"
#include "model/capture_reader.h"

#define APPEND(table, item)                                                                        \
    do {                                                                                           \
        if (gmd_array_reserve(&(table).items, &(table).capacity, (table).n + 1,                    \
                              sizeof(*(table).items)) < 0)                                         \
            gmd_must(NULL);                                                                        \
        (table).items[(table).n++] = (item);                                                       \
    } while (0)

static const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

struct gmd_reel *gmd_spool_reel(struct gmd_spool *spool, const struct gmd_proc *proc)
{
    struct gmd_reel **reel = gmd_must(gmd_map_put(&spool->reels, proc->key));

    if (!*reel)
        *reel = gmd_must(calloc(1, sizeof(**reel)));
    (*reel)->proc = proc;
    return *reel;
}

static int open_file(struct gmd_spool *spool)
{
    char *path = gmd_sprintf("%s/gpumemctl-XXXXXX", temporary_folder());

    signal(SIGXFSZ, SIG_IGN);
    spool->fd = mkostemp(path, O_CLOEXEC);
    int r = spool->fd < 0 ? -errno : 0;
    if (r == 0)
        unlink(path);
    free(path);
    return r;
}

static int keep_report(struct gmd_spool *spool, struct gmd_reel *reel, const Gmd__Report *report)
{
    size_t size_bytes = gmd__report__get_packed_size(report);
    int r = spool->fd < 0 ? open_file(spool) : 0;
    if (r == 0)
        r = gmd_buffer_reserve(&spool->scratch, size_bytes);
    if (r < 0)
        return r;

    reel->lacks_spans |= report->body_case == GMD__REPORT__BODY_SPANS && report->spans->n_dropped;
    gmd__report__pack(report, spool->scratch.data);
    for (size_t done_bytes = 0; done_bytes < size_bytes;) {
        ssize_t n_bytes =
            write(spool->fd, spool->scratch.data + done_bytes, size_bytes - done_bytes);
        if (n_bytes < 0 && errno != EINTR)
            return -errno;
        done_bytes += (size_t)GMD_MAX(n_bytes, 0);
    }
    struct gmd_spooled_report kept = {spool->size_bytes, (uint32_t)size_bytes, report->body_case};
    APPEND(reel->reports, kept);
    spool->size_bytes += size_bytes;
    return 0;
}

static void keep_checkpoint(struct gmd_reel *reel, const Gmd__Checkpoint *checkpoint)
{
    if (checkpoint->body_case == GMD__CHECKPOINT__BODY_WORK)
        for (size_t i = 0; i < checkpoint->work->n_totals; i++)
            reel->lacks_kernels |= checkpoint->work->totals[i]->count > 0;
    if (checkpoint->body_case != GMD__CHECKPOINT__BODY_HISTORY)
        return;

    const Gmd__HistoryCheckpoint *history = checkpoint->history;
    struct gmd_past_change past = {0};
    reel->is_thinned |= history->thinning_shift != 0;
    for (size_t i = 0; i < history->n_site; i++) {
        past.change = (struct gmd_change){.time_ns = past.change.time_ns + history->delta_ns[i],
                                          .bytes = (uint64_t)history->bytes[i],
                                          .count = (uint32_t)history->count[i],
                                          .site = history->site[i],
                                          .flags = history->flags[i] &
                                                   (GMD_CHANGE_CONTINUES | GMD_CHANGE_MERGED)};
        past.order = reel->past.n;
        APPEND(reel->past, past);
    }
}

static bool is_wanted(const struct gmd_spool *spool, const struct gmd_proc *proc,
                      const Gmd__Report *report)
{
    switch (report->body_case) {
    case GMD__REPORT__BODY_MEMORY: /* As the model does, pass over what a snapshot will replace. */
        return !proc->state.awaits_snapshot;
    case GMD__REPORT__BODY_SNAPSHOT:
        return true;
    case GMD__REPORT__BODY_ACTIVITY:
    case GMD__REPORT__BODY_COUNTERS:
    case GMD__REPORT__BODY_SPANS:
        return spool->keeps_work;
    default:
        return false;
    }
}

/* The model has checked the event, so its columns agree and its ids are defined. */
static void on_applied(void *context, const struct gmd_proc *proc, const Gmd__Event *event)
{
    struct gmd_spool *spool = context;

    if (event->body_case == GMD__EVENT__BODY_CHECKPOINT)
        keep_checkpoint(gmd_spool_reel(spool, proc), event->checkpoint);
    if (event->body_case == GMD__EVENT__BODY_REPORT && !spool->failure &&
        is_wanted(spool, proc, event->report))
        spool->failure = keep_report(spool, gmd_spool_reel(spool, proc), event->report);
}

static int receive_state(struct gmd_connection *connection, struct gmd_capture_reader *reader,
                         struct gmd_error *error)
{
    struct gmd_buffer piece = {0};
    int r = 0;

    for (bool is_last = false; r == 0 && !is_last; piece.size_bytes = 0) {
        r = gmd_connection_receive(connection, connection->timeout_ns, &piece, error);
        is_last = r == 1;
        if (r >= 0)
            r = gmd_capture_reader_feed(reader, piece.data, piece.size_bytes, error);
    }
    gmd_buffer_deinit(&piece);
    return r < 0 ? r : gmd_capture_reader_finish(reader, error);
}

static int load_from_daemon(struct gmd_model *model, const struct gmd_options *options,
                            struct gmd_error *error)
{
    Gmd__Record record = GMD__RECORD__INIT;
    record.selector = (Gmd__Selector *)&options->selector;
    record.state_only = true;
    Gmd__Request request = GMD__REQUEST__INIT;
    request.body_case = GMD__REQUEST__BODY_RECORD;
    request.record = &record;

    struct gmd_capture_reader *reader;
    if (gmd_capture_reader_new(&reader, model) < 0)
        return GMD_FAIL(error, -ENOMEM, "out of memory");
    struct gmd_connection connection;
    int r = gmd_connection_open(&connection, options->socket, options->timeout_ns, error);
    if (r == 0)
        r = gmd_connection_send(&connection, &request, error);
    if (r == 0)
        r = receive_state(&connection, reader, error);
    gmd_connection_close(&connection);
    gmd_capture_reader_free(reader);
    return r;
}

static int earlier_first(const void *left, const void *right)
{
    const struct gmd_past_change *a = left;
    const struct gmd_past_change *b = right;

    if (a->change.time_ns != b->change.time_ns)
        return a->change.time_ns < b->change.time_ns ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

int gmd_spool_init(struct gmd_spool *spool, const struct gmd_options *options, bool keeps_work,
                   struct gmd_error *error)
{
    /* Nothing reads the model's own history here, so the daemon's short one will do. */
    struct gmd_model_options model_options = gmd_model_file_options();
    model_options.history_points = gmd_model_daemon_options().history_points;
    model_options.on_applied = on_applied;
    model_options.context = spool;

    *spool = (struct gmd_spool){
        .reels = GMD_MAP_INIT(struct gmd_reel *), .keeps_work = keeps_work, .fd = -1};
    if (gmd_model_new(&spool->model, &model_options) < 0)
        return GMD_FAIL(error, -ENOMEM, "out of memory");
    int r = options->files.n_items > 0 ? gmd_captures_load(spool->model, &options->files, error)
                                       : load_from_daemon(spool->model, options, error);
    if (r == 0 && spool->failure)
        return GMD_FAIL(error, spool->failure,
                        "cannot write a temporary file in %s: %s; set TMPDIR to a folder with "
                        "room for the capture",
                        temporary_folder(), strerror(-spool->failure));

    size_t cursor = 0;
    for (struct gmd_reel **reel; (reel = gmd_map_next(&spool->reels, &cursor));)
        if ((*reel)->past.n > 1)
            qsort((*reel)->past.items, (*reel)->past.n, sizeof(struct gmd_past_change),
                  earlier_first);
    return r;
}

void gmd_spool_deinit(struct gmd_spool *spool)
{
    size_t cursor = 0;

    for (struct gmd_reel **reel; (reel = gmd_map_next(&spool->reels, &cursor));) {
        free((*reel)->past.items);
        free((*reel)->reports.items);
        free(*reel);
    }
    gmd_map_deinit(&spool->reels);
    gmd_buffer_deinit(&spool->scratch);
    gmd_model_free(spool->model);
    if (spool->fd >= 0)
        close(spool->fd);
}

Gmd__Report *gmd_spool_read(struct gmd_spool *spool, const struct gmd_spooled_report *report,
                            struct gmd_error *error)
{
    /* The buffer has held this report before. */
    Gmd__Report *unpacked = NULL;
    if (pread(spool->fd, spool->scratch.data, report->size_bytes, (off_t)report->offset) ==
        (ssize_t)report->size_bytes)
        unpacked = gmd__report__unpack(NULL, report->size_bytes, spool->scratch.data);
    if (!unpacked)
        gmd_error_set(error, "cannot read back a temporary file in %s", temporary_folder());
    return unpacked;
}
