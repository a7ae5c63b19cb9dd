#include "daemon/symbols/symbols.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "common/common.h"
#include "daemon/symbols/backlog.h"
#include "daemon/symbols/worker.h"

struct gmd_symbolizer {
    uv_timer_t timer; /* Starts the work, so that no callback comes from inside a call. */
    struct gmd_symbolizer_callbacks callbacks;
    struct gmd_backlog backlog;
    struct gmd_worker *worker;
    struct gmd_backlog_module *asked; /* Whose first n_asked addresses are with the child. */
    size_t n_asked;
    bool has_failed_to_start;
};

struct gmd_symbolizer_options gmd_symbolizer_default_options(void)
{
    /* Most of the daemon's descriptors are for its clients. */
    struct rlimit descriptors = {1024, 1024};
    (void)getrlimit(RLIMIT_NOFILE, &descriptors);
    size_t max_files = GMD_MIN(descriptors.rlim_cur / 4, 4096);

    return (struct gmd_symbolizer_options){.answer_ms = 30000,
                                           .idle_ms = 30000,
                                           .max_user_files = GMD_MIN(max_files / 2, 1024),
                                           .max_files = max_files};
}

/* A callback may close the symbolizer. */
static bool is_closed(const struct gmd_symbolizer *symbolizer)
{
    return uv_is_closing((const uv_handle_t *)&symbolizer->timer);
}

static void finish(struct gmd_symbolizer *symbolizer, struct gmd_backlog_module *module,
                   size_t n_addresses)
{
    uint32_t key = module->key;
    gmd_backlog_finish(&symbolizer->backlog, module, n_addresses);
    if (!is_closed(symbolizer) && !gmd_backlog_is_busy(&symbolizer->backlog, key))
        symbolizer->callbacks.on_idle(symbolizer->callbacks.context, key);
}

static bool ask(struct gmd_symbolizer *symbolizer, struct gmd_backlog_module *module)
{
    struct gmd_symbols_request request = {
        .version = GMD_SYMBOLS_VERSION,
        .n_addresses = (uint32_t)GMD_MIN(module->n_addresses, GMD_SYMBOLS_MAX_ADDRESSES),
        .file = module->file->number,
        .build_id = module->build_id,
    };
    memcpy(request.addresses, module->addresses, request.n_addresses * sizeof(uint64_t));

    int r = gmd_worker_ask(symbolizer->worker, &request, module->file->fd);
    if (r < 0 && !symbolizer->has_failed_to_start)
        (void)fprintf(stderr, "gpumemd: cannot run %s: %s; frames show as library+offset\n",
                      gmd_worker_program(symbolizer->worker), strerror(-r));
    symbolizer->has_failed_to_start = r < 0;
    symbolizer->asked = r < 0 ? NULL : module;
    symbolizer->n_asked = request.n_addresses;
    return r == 0;
}

static void go_on(struct gmd_symbolizer *symbolizer)
{
    while (!is_closed(symbolizer) && !symbolizer->asked) {
        struct gmd_backlog_module *module = gmd_backlog_next(&symbolizer->backlog);
        if (!module)
            return;
        if (gmd_files_is_skipped(&symbolizer->backlog.files, module->file) ||
            !ask(symbolizer, module))
            finish(symbolizer, module, module->n_addresses);
    }
}

static void on_answer(void *context, int status, Gmd__Symbols *symbols)
{
    struct gmd_symbolizer *symbolizer = context;
    struct gmd_backlog_module *module = symbolizer->asked;
    symbolizer->asked = NULL;

    if (status == 0) {
        symbols->module = module->id;
        if (symbols->n_symbols > 0 && symbols->n_symbols <= symbolizer->n_asked)
            symbolizer->callbacks.on_symbols(symbolizer->callbacks.context, module->key, symbols);
        finish(symbolizer, module, symbolizer->n_asked);
    } else if (status != -EAGAIN) {
        (void)fprintf(stderr,
                      "gpumemd: reading symbols %s on a file of uid %" PRIu32 " (inode %" PRIu64
                      "); its frames show as library+offset\n",
                      status == -ETIMEDOUT ? "took too long" : "failed", module->uid,
                      module->file->identity.inode);
        gmd_files_skip(&symbolizer->backlog.files, module->file);
        finish(symbolizer, module, module->n_addresses);
    }
    go_on(symbolizer);
}

static void on_timer(uv_timer_t *timer)
{
    go_on(timer->data);
}

static void wake(struct gmd_symbolizer *symbolizer)
{
    if (!symbolizer->asked && gmd_backlog_next(&symbolizer->backlog))
        uv_timer_start(&symbolizer->timer, on_timer, 0, 0);
}

int gmd_symbolizer_new_with(struct gmd_symbolizer **out, uv_loop_t *loop, struct gmd_quotas *quotas,
                            const struct gmd_symbolizer_callbacks *callbacks,
                            const struct gmd_symbolizer_options *options)
{
    struct gmd_symbolizer *symbolizer = calloc(1, sizeof(*symbolizer));
    if (!symbolizer)
        return -ENOMEM;
    int r = gmd_worker_new(&symbolizer->worker, loop, options, on_answer, symbolizer);
    if (r < 0) {
        free(symbolizer);
        return r;
    }

    symbolizer->callbacks = *callbacks;
    gmd_backlog_init(&symbolizer->backlog, quotas, options);
    uv_timer_init(loop, &symbolizer->timer);
    symbolizer->timer.data = symbolizer;
    *out = symbolizer;
    return 0;
}

int gmd_symbolizer_new(struct gmd_symbolizer **out, uv_loop_t *loop, struct gmd_quotas *quotas,
                       const struct gmd_symbolizer_callbacks *callbacks)
{
    struct gmd_symbolizer_options options = gmd_symbolizer_default_options();
    return gmd_symbolizer_new_with(out, loop, quotas, callbacks, &options);
}

static void on_closed(uv_handle_t *handle)
{
    struct gmd_symbolizer *symbolizer = handle->data;
    gmd_backlog_deinit(&symbolizer->backlog);
    free(symbolizer);
}

void gmd_symbolizer_close(struct gmd_symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    gmd_worker_close(symbolizer->worker);
    uv_close((uv_handle_t *)&symbolizer->timer, on_closed);
}

void gmd_symbolizer_define(struct gmd_symbolizer *symbolizer, uint32_t key, uint32_t uid,
                           const Gmd__Definition *definition)
{
    gmd_backlog_define(&symbolizer->backlog, key, uid, definition);
    wake(symbolizer);
}

void gmd_symbolizer_add_file(struct gmd_symbolizer *symbolizer, uint32_t key, uint32_t module,
                             int fd)
{
    gmd_backlog_add_file(&symbolizer->backlog, key, module, fd);
    wake(symbolizer);
}

void gmd_symbolizer_release(struct gmd_symbolizer *symbolizer, uint32_t key)
{
    gmd_backlog_release(&symbolizer->backlog, key);
}

bool gmd_symbolizer_is_busy(const struct gmd_symbolizer *symbolizer, uint32_t key)
{
    return gmd_backlog_is_busy(&symbolizer->backlog, key);
}
