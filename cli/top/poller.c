#include "cli/top/poller.h"

#include <assert.h>
#include <errno.h>

#include "cli/source/source.h"
#include "common/clock.h"
#include "common/common.h"

/* The daemon waits a moment for a job that is stopped. That much delay is not yet an outage. */
#define GRACE_NS (2 * GMD_SECOND)
#define RETRY_NS GMD_SECOND

static void clear_round(struct gmd_round *round)
{
    for (size_t i = 0; i < GMD_COUNT(round->outcomes); i++)
        json_object_put(round->outcomes[i].answer);
    *round = (struct gmd_round){0};
}

static void hang_up(struct gmd_poller *poller)
{
    gmd_connection_close(&poller->connection);
    gmd_buffer_deinit(&poller->text);
    clear_round(&poller->pending);
}

void gmd_poller_init(struct gmd_poller *poller, const struct gmd_options *options)
{
    *poller = (struct gmd_poller){.options = options, .connection.fd = -1, .due_ns = UINT64_MAX};
}

void gmd_poller_deinit(struct gmd_poller *poller)
{
    hang_up(poller);
    clear_round(&poller->latest);
    gmd_poller_init(poller, poller->options);
}

void gmd_poller_ask(struct gmd_poller *poller, const Gmd__Query *queries, size_t n_queries)
{
    assert(n_queries > 0 && n_queries <= GMD_POLLER_MAX_QUERIES);
    gmd_poller_deinit(poller);
    for (size_t i = 0; i < n_queries; i++)
        poller->queries[i] = queries[i];
    poller->n_queries = n_queries;
    poller->due_ns = 0;
}

static int send_query(struct gmd_poller *poller, uint64_t now_ns)
{
    Gmd__Request request = GMD__REQUEST__INIT;
    request.body_case = GMD__REQUEST__BODY_QUERY;
    request.query = &poller->queries[poller->n_answered];
    poller->due_ns = now_ns + poller->options->timeout_ns;
    return gmd_connection_send(&poller->connection, &request, &poller->error);
}

static int start_round(struct gmd_poller *poller, uint64_t now_ns)
{
    if (poller->connection.fd < 0) {
        int r =
            gmd_connection_open(&poller->connection, poller->options->socket, 0, &poller->error);
        if (r < 0)
            return r;
        /* For its messages. Sending never waits, as only one small query is ever under way. */
        poller->connection.timeout_ns = poller->options->timeout_ns;
    }
    poller->pending.asked_ns = now_ns;
    poller->n_answered = 0;
    return send_query(poller, now_ns);
}

/* Returns 1 once the query has an outcome, 0 until then, or why the connection is of no use. */
static int receive(struct gmd_poller *poller, uint64_t now_ns)
{
    struct gmd_outcome *outcome = &poller->pending.outcomes[poller->n_answered];
    int r;

    do
        r = gmd_connection_receive(&poller->connection, 0, &poller->text, &outcome->refusal);
    while (r == 0);
    if (r == -ETIMEDOUT && now_ns < poller->due_ns)
        return 0;
    if (r == 1) {
        gmd_must(gmd_buffer_append(&poller->text, "", 1) == 0 ? poller : NULL);
        r = gmd_answer_parse(&outcome->answer, (const char *)poller->text.data, &outcome->refusal);
    }
    poller->text.size_bytes = 0;
    outcome->code = r;
    if (r != -ETIMEDOUT && r != -ECONNRESET && r != -EPROTO)
        return 1;
    poller->error = outcome->refusal;
    return r;
}

/* Returns 1 once the round is whole, 0 until then, or a negative errno. */
static int continue_round(struct gmd_poller *poller, uint64_t now_ns)
{
    for (;;) {
        int r = receive(poller, now_ns);
        if (r <= 0 || ++poller->n_answered == poller->n_queries)
            return r;
        r = send_query(poller, now_ns);
        if (r < 0)
            return r;
    }
}

bool gmd_poller_advance(struct gmd_poller *poller, uint64_t now_ns)
{
    uint64_t interval_ns = poller->options->interval_ns;
    int r = 0;

    if (!poller->pending.asked_ns && now_ns >= poller->due_ns)
        r = start_round(poller, now_ns);
    if (r == 0 && poller->pending.asked_ns)
        r = continue_round(poller, now_ns);
    if (r == 0)
        return false;

    if (r < 0) {
        hang_up(poller);
        poller->failure = r;
        poller->due_ns = now_ns + GMD_MIN(interval_ns, RETRY_NS);
        return false;
    }
    clear_round(&poller->latest);
    poller->latest = poller->pending;
    poller->pending = (struct gmd_round){0};
    poller->failure = 0;
    /* On the clock's own beat, so that each column of the trend gets one sample. */
    poller->due_ns = (poller->latest.asked_ns / interval_ns + 1) * interval_ns;
    return true;
}

void gmd_poller_hurry(struct gmd_poller *poller)
{
    hang_up(poller);
    poller->due_ns = 0;
}

int gmd_poller_fd(const struct gmd_poller *poller)
{
    return poller->pending.asked_ns ? poller->connection.fd : -1;
}

bool gmd_poller_is_current(const struct gmd_poller *poller, uint64_t now_ns)
{
    return poller->latest.asked_ns && !poller->failure &&
           now_ns - poller->latest.asked_ns < poller->options->interval_ns + GRACE_NS;
}
