/* A query's search of the history. The contracts are in steps.h. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "daemon/core/error.h"
#include "daemon/daemon.h"
#include "daemon/history/clerk.h"
#include "daemon/history/steps.h"

struct gmd_search *gmd_inquiry_new(const struct gmd_query *query)
{
    const Gmd__Selector *selector = &query->selector;
    struct gmd_search *search = malloc(sizeof(*search));
    if (!search)
        return NULL;

    *search = (struct gmd_search){.key = selector->key,
                                  .pid = selector->pid,
                                  .has_uid = selector->has_uid,
                                  .uid = selector->uid,
                                  .has_rank = selector->has_rank,
                                  .rank = selector->rank,
                                  .asker = query->client->peer.viewer.uid};
    gmd_text_copy(search->job, sizeof(search->job), selector->job);
    return search;
}

void gmd_inquiry_start(struct gmd_query *query, struct gmd_search *search)
{
    struct gmd_clerk *clerk = query->daemon->archive.clerk;
    struct gmd_clerk_state state;

    query->search = search;
    gmd_clerk_ask(clerk, search);
    /* A disk that has let one limit pass is not waited for again. */
    gmd_clerk_get_state(clerk, &state);
    if (state.busy_since_ns && state.busy_since_ns + GMD_SEARCH_LIMIT_NS <= query->began_ns)
        query->deadline_ns = query->began_ns;
}

bool gmd_inquiry_is_over(struct gmd_query *query)
{
    return !query->search || gmd_clerk_is_done(query->daemon->archive.clerk, query->search);
}

void gmd_inquiry_remark(struct gmd_error *note, const char *format, ...)
{
    char remark[sizeof(note->message)];
    struct gmd_error before = *note;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(remark, sizeof(remark), format, arguments);
    va_end(arguments);
    gmd_error_set(note, "%s%s%s", before.message, *before.message ? "; " : "", remark);
}

int gmd_inquiry_check(const struct gmd_query *query, struct gmd_error *note)
{
    const struct gmd_search *search = query->search;
    const struct gmd_archive *archive = &query->daemon->archive;

    if (!gmd_clerk_is_done(archive->clerk, search))
        return GMD_FAIL(note, -EBUSY,
                        "the history was not read in time: the disk that holds %s is busy or hangs",
                        archive->folder);
    if (search->failure)
        return GMD_FAIL(note, -EIO, "the history cannot be read: %s", search->error.message);

    struct gmd_archive_health health = gmd_archive_health(query->daemon);
    note->message[0] = '\0';
    if (health.is_failing)
        gmd_inquiry_remark(note, "the history is not being written: %s", health.problem.message);
    if (search->n_unwritten > 0)
        gmd_inquiry_remark(note, "rows still waiting for the disk: %zu", search->n_unwritten);
    if (search->n_damaged > 0)
        gmd_inquiry_remark(note, "damaged rows of the history left out: %zu", search->n_damaged);
    if (search->n_bare > 0)
        gmd_inquiry_remark(note, "processes of which the history has only a summary: %zu",
                           search->n_bare);
    if (health.n_dropped > 0)
        gmd_inquiry_remark(note, "rows lost for lack of room in the history's queue: %" PRIu64,
                           health.n_dropped);
    if (health.n_set_aside > 0)
        gmd_inquiry_remark(note, "earlier history was damaged, and is set aside as %s",
                           health.set_aside_path.message);
    return 0;
}

void gmd_inquiry_end(struct gmd_query *query)
{
    if (query->search)
        gmd_clerk_release(query->daemon->archive.clerk, query->search);
    query->search = NULL;
}
