#include "cli/export/export.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/export/process.h"
#include "cli/source/captures.h"
#include "cli/source/connection.h"
#include "cli/source/source.h"
#include "common/common.h"

#define RECORD_ADVICE "`gpumemctl run -o` or `record` keeps every event"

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

static int load(struct gmd_export *export)
{
    const struct gmd_options *options = export->options;
    /* The store has every record, so the model need keep no more of them than a daemon's does. */
    struct gmd_model_options model_options = gmd_model_file_options();
    model_options.history_points = gmd_model_daemon_options().history_points;
    model_options.on_record = gmd_record_store_add;
    model_options.context = export->store;

    if (gmd_model_new(&export->model, &model_options) < 0)
        return GMD_FAIL(export->error, -ENOMEM, "out of memory");
    int r = options->files.n_items > 0
                ? gmd_captures_load(export->model, &options->files, export->error)
                : load_from_daemon(export->model, options, export->error);
    return r < 0 ? r : gmd_record_store_finish(export->store, export->error);
}

static void add_process(struct gmd_export *export, struct gmd_walk_process process)
{
    export->processes =
        gmd_must(reallocarray(export->processes, export->n_processes + 1, sizeof(process)));
    export->processes[export->n_processes++] = process;
    export->start_unix_ns = GMD_MIN(export->start_unix_ns, process.start_unix_ns);
}

/* Keys give no such order where some processes come from the history. */
static int oldest_first(const void *left, const void *right)
{
    const struct gmd_walk_process *a = left;
    const struct gmd_walk_process *b = right;

    if (a->start_unix_ns != b->start_unix_ns)
        return a->start_unix_ns < b->start_unix_ns ? -1 : 1;
    return (a->key > b->key) - (a->key < b->key);
}

static int choose_processes(struct gmd_export *export, enum gmd_record_scope scope)
{
    const struct gmd_model *model = export->model;
    const Gmd__Selector *selector = &export->options->selector;
    const struct gmd_viewer viewer = {.privileged = true};
    uint32_t key = 0;

    bool takes_all = scope == GMD_EVERYTHING || gmd_options_name_whole_job(export->options);
    while (takes_all && (key = gmd_model_next_key(model, key))) {
        struct gmd_walk_process process = gmd_walk_process(model, key);
        if (process.is_traced && (process.used_gpu_memory || scope != GMD_ALL_SPACES) &&
            gmd_model_selects(model, selector, &viewer, key))
            add_process(export, process);
    }
    if (export->n_processes > 1)
        qsort(export->processes, export->n_processes, sizeof(*export->processes), oldest_first);
    if (export->n_processes > 1 && scope == GMD_ALL_SPACES)
        return GMD_FAIL(export->error, -ENOTUNIQ,
                        "%zu processes match, and that format holds one; choose it by PID or "
                        "--rank, from `gpumemctl ps --all --job`",
                        export->n_processes);
    if (export->n_processes > 0)
        return 0;

    int r = gmd_model_resolve(model, selector, &viewer, &key, export->error);
    if (r < 0)
        return r;
    struct gmd_walk_process process = gmd_walk_process(model, key);
    if (!process.is_traced)
        return GMD_FAIL(export->error, -ENODATA, "process %u is not traced: %s", process.pid,
                        process.untraced_reason ? process.untraced_reason
                                                : "start it with `gpumemctl run`");
    add_process(export, process);
    return 0;
}

static void warn(const struct gmd_export *export, enum gmd_record_scope scope)
{
    const char *incomplete = NULL;
    const char *kernels_incomplete = NULL;
    bool is_thinned = false;
    bool lacks_kernels = false;
    bool lacks_spans = false;
    bool is_sampled = false;

    for (size_t i = 0; i < export->n_processes; i++) {
        const struct gmd_walk_process *process = &export->processes[i];
        if (!incomplete)
            incomplete = process->incomplete_reason;
        if (!kernels_incomplete)
            kernels_incomplete = process->kernels_incomplete_reason;
        is_sampled |= process->counts_launches;
        /* Reading such a capture has said all of this. */
        if (process->thinned_ns)
            continue;
        is_thinned |= gmd_record_store_omits(export->store, process->key, GMD_OMITS_MEMORY);
        lacks_kernels |= gmd_record_store_omits(export->store, process->key, GMD_OMITS_KERNELS);
        lacks_spans |= gmd_record_store_omits(export->store, process->key, GMD_OMITS_SPANS);
    }

    const char *when = export->options->files.n_items > 0 ? " from before the recording" : "";
    if (gmd_model_history_warning(export->model))
        gmd_say("warning: %s", gmd_model_history_warning(export->model));
    if (incomplete)
        gmd_say("warning: the figures are incomplete: %s", incomplete);
    if (is_thinned)
        gmd_say("warning: the history%s is thinned: it has each GPU's spikes, but not every "
                "event, and a sum over GPUs is an estimate; " RECORD_ADVICE,
                when);
    if (scope == GMD_EVERYTHING && lacks_spans)
        gmd_say("warning: some of the times that regions were open are not known");
    if (scope == GMD_EVERYTHING && is_sampled)
        gmd_say("warning: sampled kernels are left out, as they are counted and not recorded one "
                "by one; start the job with --kernels on to have each");
    else if (scope == GMD_EVERYTHING && lacks_kernels)
        gmd_say("warning: kernels%s are left out, as the daemon keeps only their "
                "totals; " RECORD_ADVICE,
                when);
    else if (scope == GMD_EVERYTHING && kernels_incomplete)
        gmd_say("warning: kernels may be missing: %s", kernels_incomplete);
}

static int write_records(struct gmd_export *export, gmd_record_format_fn *format)
{
    uint64_t total_bytes = 0;

    for (size_t i = 0; i < export->n_processes; i++)
        total_bytes += gmd_record_store_size(export->store, export->processes[i].key);
    gmd_progress_init(&export->progress, "writing", total_bytes);
    /* A pager, or the rows themselves, may be on the same terminal. */
    if (export->file == stdout && lseek(STDOUT_FILENO, 0, SEEK_CUR) < 0)
        export->progress.due_ns = UINT64_MAX;
    int r = format(export);
    gmd_progress_wipe(&export->progress);
    return r;
}

int gmd_export_records(FILE *file, gmd_record_format_fn *format, enum gmd_record_scope scope,
                       const struct gmd_options *options, struct gmd_error *error)
{
    struct gmd_export export = {
        .options = options,
        .has_all_spaces = scope != GMD_ONE_SPACE && !GMD_GIVEN(options, SPACE),
        .store = gmd_record_store_new(scope == GMD_EVERYTHING),
        .start_unix_ns = UINT64_MAX,
        .file = file,
        .error = error,
    };

    int r = load(&export);
    if (r == 0)
        r = choose_processes(&export, scope);
    if (r == 0) {
        warn(&export, scope);
        r = write_records(&export, format);
    }
    free(export.processes);
    gmd_model_free(export.model);
    gmd_record_store_free(export.store);
    return r;
}
