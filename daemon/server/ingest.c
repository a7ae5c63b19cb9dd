#include "daemon/server/ingest.h"

#include <errno.h>
#include <unistd.h>

#include "common/array.h"
#include "common/clock.h"
#include "daemon/core/discard.h"
#include "daemon/core/error.h"
#include "daemon/daemon.h"
#include "daemon/server/oom_log.h"
#include "proto/limits.h"

/* So that the Ack is there before the injector gives up. */
#define MEASURE_LIMIT_NS ((GMD_ACK_WAIT_MS - 20) * GMD_MS)

static int apply(struct gmd_client *client, Gmd__Report *report, struct gmd_error *error)
{
    Gmd__Event event = GMD__EVENT__INIT;
    event.process = client->process->key;
    event.body_case = GMD__EVENT__BODY_REPORT;
    event.report = report;
    return gmd_daemon_apply(client->daemon, &event, error);
}

static int take_hello(struct gmd_client *client, Gmd__Report *report, struct gmd_error *error)
{
    if (client->is_reporting)
        return GMD_FAIL(error, -EPROTO, "a second Hello came on one connection");

    int r = client->process ? 0 : gmd_processes_attach(client, report->hello, error);
    if (r < 0)
        return r;

    /* What the process sent on earlier connections comes first. */
    struct gmd_client *earlier = TAILQ_PREV(client, gmd_client_list, process_link);
    if (earlier) {
        gmd_channel_finish(&earlier->channel);
        return -EAGAIN;
    }

    r = gmd_process_greet(client->process, report->hello, error);
    if (r == 0)
        r = apply(client, report, error);
    client->is_reporting = r == 0;
    return r == 0 ? gmd_limits_greet(client->process, report->hello, error) : r;
}

static int take_definition(struct gmd_client *client, Gmd__Report *report, struct gmd_error *error)
{
    struct gmd_process *process = client->process;
    int r = apply(client, report, error);
    if (r < 0)
        return r;
    gmd_symbolizer_define(client->daemon->symbolizer, process->key, process->uid,
                          report->definition);
    r = gmd_gpu_names_learn(&process->gpu_names, report->definition);
    return r < 0 ? GMD_NO_MEMORY(error) : gmd_limits_define(process, report->definition, error);
}

static void take_module_file(struct gmd_client *client, const Gmd__ModuleFile *file)
{
    /* There is none if descriptors had run out when it came. */
    int fd = gmd_channel_take_fd(&client->channel);
    if (fd < 0)
        return;

    /* The lowest free number is given out, so a high one means that few are left. */
    if ((uint64_t)fd > client->daemon->n_descriptors / 4 * 3)
        gmd_discard(fd);
    else
        gmd_symbolizer_add_file(client->daemon->symbolizer, client->process->key, file->module, fd);
}

/* The report that the client is at had been sent by then. */
static uint64_t sent_by_ns(const struct gmd_client *client)
{
    uint64_t ended_ns = client->process->ended_ns;
    return ended_ns ? GMD_MIN(ended_ns, client->channel.received_ns) : client->channel.received_ns;
}

static bool is_wait_over(const struct gmd_client *client)
{
    return !gmd_readings_may_come(client->daemon, client->asked_ns) ||
           gmd_turns_is_due(&client->daemon->turns, sent_by_ns(client) + MEASURE_LIMIT_NS);
}

static bool starts_waiting(struct gmd_client *client, bool is_repeat)
{
    if (!is_repeat || client->asked_ns == 0)
        client->asked_ns = sent_by_ns(client);
    if (is_wait_over(client) || !gmd_readings_request(client->daemon, client->user))
        return false;
    client->is_measuring = true;
    LIST_INSERT_HEAD(&client->daemon->server.measuring, client, measuring_link);
    /* The work of this turn may be past the point where it sets the alarm. */
    gmd_turns_hurry(&client->daemon->turns);
    return true;
}

static void stop_waiting(struct gmd_client *client)
{
    if (client->is_measuring)
        LIST_REMOVE(client, measuring_link);
    client->is_measuring = false;
}

void gmd_ingest_resume_ready(struct gmd_daemon *daemon)
{
    for (struct gmd_client *client = LIST_FIRST(&daemon->server.measuring), *next; client;
         client = next) {
        next = LIST_NEXT(client, measuring_link);
        if (is_wait_over(client)) {
            stop_waiting(client);
            gmd_channel_resume(&client->channel);
        }
    }
}

static const Gmd__GpuReading *fresh_reading(const struct gmd_client *client, uint32_t gpu)
{
    const char *uuid = gmd_gpu_names_uuid(&client->process->gpu_names, gpu);
    return uuid ? gmd_readings_gpu(client->daemon, uuid, client->asked_ns) : NULL;
}

static void acknowledge(struct gmd_client *client, uint64_t id, const Gmd__GpuReading *gpu,
                        bool is_late)
{
    Gmd__Ack ack = GMD__ACK__INIT;
    ack.id = id;
    ack.is_late = is_late;
    ack.driver_bytes = gpu && gpu->holders_known && client->process->pid ? 0 : -1;
    for (size_t i = 0; gpu && i < gpu->n_holders; i++) {
        if (gpu->holders[i]->process == client->process->key)
            ack.driver_bytes = gpu->holders[i]->bytes;
    }

    Gmd__Reply reply = GMD__REPLY__INIT;
    reply.body_case = GMD__REPLY__BODY_ACK;
    reply.ack = &ack;
    gmd_client_reply(client, &reply);
}

static int take_measure(struct gmd_client *client, const Gmd__Measure *measure)
{
    if (measure->gpu != 0 && starts_waiting(client, measure->is_repeat))
        return -EAGAIN;

    /* One that was not let wait, as its user asks too often, is not told to ask again. */
    bool is_late = measure->gpu != 0 && is_wait_over(client) &&
                   gmd_readings_may_come(client->daemon, client->asked_ns);
    acknowledge(client, measure->id, fresh_reading(client, measure->gpu), is_late);
    return 0;
}

static int take_oom(struct gmd_client *client, Gmd__Report *report, struct gmd_error *error)
{
    if (starts_waiting(client, false))
        return -EAGAIN;
    int r = apply(client, report, error);
    if (r < 0)
        return r;

    const struct gmd_gpu_names *names = &client->process->gpu_names;
    uint32_t gpu = gmd_gpu_names_site_gpu(names, report->oom->site);
    const Gmd__GpuReading *reading = fresh_reading(client, gpu);
    if (report->oom->id != 0)
        acknowledge(client, report->oom->id, reading, false);
    if (gmd_user_may_log(client->user, GMD_LOG_OOMS, gmd_now_ns()))
        gmd_oom_log(client->process, report->oom, gmd_gpu_names_uuid(names, gpu), reading);
    return 0;
}

int gmd_ingest_report(struct gmd_client *client, Gmd__Report *report, struct gmd_error *error)
{
    if (report->body_case == GMD__REPORT__BODY_HELLO)
        return take_hello(client, report, error);
    if (!client->is_reporting)
        return GMD_FAIL(error, -EPROTO, "the first report is not a Hello");

    switch (report->body_case) {
    case GMD__REPORT__BODY__NOT_SET: /* A newer injector's. */
        return 0;
    case GMD__REPORT__BODY_DEFINITION:
        return take_definition(client, report, error);
    case GMD__REPORT__BODY_MODULE_FILE:
        take_module_file(client, report->module_file);
        return 0;
    case GMD__REPORT__BODY_MEASURE:
        return take_measure(client, report->measure);
    case GMD__REPORT__BODY_OOM:
        return take_oom(client, report, error);
    case GMD__REPORT__BODY_LIMIT_ASK:
        return gmd_limits_ask(client->process, report->limit_ask, error);
    case GMD__REPORT__BODY_DRAW:
        return gmd_limits_draw(client, report->draw, error);
    case GMD__REPORT__BODY_SAMPLE:
        gmd_process_note_answer(client->process, report->sample->sync);
        return apply(client, report, error);
    default:
        return apply(client, report, error);
    }
}

void gmd_ingest_detach(struct gmd_client *client)
{
    if (!client->process)
        return;
    stop_waiting(client);

    if (client->is_reporting) {
        gmd_limits_cancel_draw(client->process);
        Gmd__Disconnect disconnect = GMD__DISCONNECT__INIT;
        if (client->refused_because)
            disconnect.reason = client->refused_because;
        Gmd__Event event = GMD__EVENT__INIT;
        event.process = client->process->key;
        event.body_case = GMD__EVENT__BODY_DISCONNECT;
        event.disconnect = &disconnect;
        gmd_daemon_note(client->daemon, &event);
    }
    gmd_processes_detach(client);
}
