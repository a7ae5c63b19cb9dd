#include "daemon/recording/recording.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/units.h"
#include "model/walk.h"

#define FLUSH_BYTES (64 * GMD_KIB)

void gmd_recording_fail(struct gmd_recording *recording, int code, const char *message)
{
    if (recording->failure == 0)
        recording->failure = GMD_FAIL(&recording->error, code, "%s", message);
    gmd_turns_hurry(&recording->recordings->core->turns);
}

/* The bytes go whole or not at all, so that the file never stops inside an event. */
static int send_pending(struct gmd_recording *recording, bool is_last, bool is_uncharged,
                        struct gmd_error *error)
{
    struct gmd_channel *channel = &recording->client->channel;
    int r =
        is_uncharged ? 0 : gmd_channel_charge_output(channel, recording->pending.size_bytes, error);
    if (r == 0)
        r = gmd_client_send_chunks(recording->client, &recording->pending, is_last, error);
    gmd_buffer_deinit(&recording->pending);
    return r;
}

void gmd_recording_flush(struct gmd_recording *recording)
{
    if (recording->pending.size_bytes == 0)
        return;

    struct gmd_error error;
    uint64_t limit_bytes = recording->recordings->core->config.max_backlog_bytes;
    int r = send_pending(recording, false, false, &error);
    if (r == 0 && gmd_channel_unsent_bytes(&recording->client->channel) > limit_bytes)
        r = GMD_FAIL(&error, -ENOBUFS,
                     "the recording's reader fell more than %s behind (see max_backlog_bytes)",
                     gmd_format_size((int64_t)limit_bytes).text);
    if (r < 0)
        gmd_recording_fail(recording, r, error.message);
}

static void check(struct gmd_recording *recording, int r)
{
    struct gmd_error error;
    if (r < 0) {
        gmd_error_set(&error, "cannot record: %s", strerror(-r));
        gmd_recording_fail(recording, r, error.message);
    }
}

static int write_event(void *context, const Gmd__Event *event)
{
    struct gmd_recording *recording = context;
    if (recording->failure == 0)
        check(recording,
              gmd_frame_append(&recording->pending, &event->base, GMD_CAPTURE_FRAME_MAX_BYTES));
    if (recording->pending.size_bytes >= FLUSH_BYTES)
        gmd_recording_flush(recording);
    return recording->failure;
}

void gmd_recording_take_in(struct gmd_recording *recording, uint32_t key)
{
    const struct gmd_model *model = recording->recordings->core->model;
    check(recording, gmd_map_put(&recording->members, key)
                         ? gmd_model_dump_process(model, key, gmd_now_ns(), write_event, recording)
                         : -ENOMEM);
}

static void write_head(struct gmd_recording *recording)
{
    struct gmd_node_event node;
    gmd_node_event_init(&node);
    check(recording,
          gmd_buffer_append(&recording->pending, GMD_CAPTURE_MAGIC, GMD_CAPTURE_MAGIC_BYTES));
    write_event(recording, &node.event);

    struct gmd_pass *last = recording->recordings->readings->last;
    if (last) {
        Gmd__Event event = GMD__EVENT__INIT;
        event.time_ns = node.event.time_ns;
        event.body_case = GMD__EVENT__BODY_READING;
        event.reading = &last->reading;
        write_event(recording, &event);
    }
}

struct gmd_recording *gmd_recording_new(struct gmd_recordings *recordings,
                                        struct gmd_client *client, const Gmd__Selector *selector)
{
    struct gmd_recording *recording = malloc(sizeof(*recording));
    if (!recording)
        return NULL;
    *recording = (struct gmd_recording){.recordings = recordings,
                                        .client = client,
                                        .selector = selector,
                                        .members = GMD_MAP_INIT(bool)};
    LIST_INSERT_HEAD(&recordings->all, recording, link);

    write_head(recording);
    return recording;
}

/* The Hello gives the job and the rank; a process is on a GPU by its first Sample. */
static bool may_change_selection(const Gmd__Event *event)
{
    return event->body_case == GMD__EVENT__BODY_REPORT &&
           (event->report->body_case == GMD__REPORT__BODY_HELLO ||
            event->report->body_case == GMD__REPORT__BODY_SAMPLE);
}

void gmd_recordings_offer(struct gmd_recordings *recordings, Gmd__Event *event)
{
    if (LIST_EMPTY(&recordings->all))
        return;
    event->n_job_processes = gmd_model_job_size(recordings->core->model, event->process);

    struct gmd_recording *recording;
    LIST_FOREACH (recording, &recordings->all, link) {
        if (event->process == 0 || gmd_map_find(&recording->members, event->process))
            write_event(recording, event);
        else if (may_change_selection(event) &&
                 gmd_model_selects(recordings->core->model, recording->selector,
                                   &recording->client->peer.viewer, event->process))
            gmd_recording_take_in(recording, event->process);
    }
}

bool gmd_recording_has_running_member(const struct gmd_recording *recording)
{
    const void *member;
    for (size_t cursor = 0; (member = gmd_map_next(&recording->members, &cursor));) {
        if (gmd_processes_find(recording->recordings->processes, (uint32_t)gmd_map_key(member)))
            return true;
    }
    return false;
}

void gmd_recording_finish(struct gmd_recording *recording)
{
    Gmd__Trailer trailer = GMD__TRAILER__INIT;
    if (recording->failure < 0)
        trailer.error = recording->error.message;
    Gmd__Event event = GMD__EVENT__INIT;
    event.time_ns = gmd_now_ns();
    event.body_case = GMD__EVENT__BODY_TRAILER;
    event.trailer = &trailer;

    struct gmd_error error;
    check(recording,
          gmd_frame_append(&recording->pending, &event.base, GMD_CAPTURE_FRAME_MAX_BYTES));
    check(recording, send_pending(recording, recording->failure == 0, true, &error));
    if (recording->failure < 0)
        gmd_client_decline(recording->client, recording->failure, recording->error.message);
}

void gmd_recording_free(struct gmd_recording *recording)
{
    if (!recording)
        return;
    LIST_REMOVE(recording, link);
    gmd_map_deinit(&recording->members);
    gmd_buffer_deinit(&recording->pending);
    free(recording);
}
