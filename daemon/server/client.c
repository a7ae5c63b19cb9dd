#include "daemon/server/client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/array.h"
#include "common/clock.h"
#include "common/units.h"
#include "daemon/core/error.h"
#include "daemon/core/log.h"
#include "daemon/daemon.h"
#include "daemon/server/ingest.h"

#define CHUNK_BYTES (256 * GMD_KIB)
#define QUERY_MAX_BYTES (16 * GMD_KIB)
#define UNREAD_REPLIES_MAX_BYTES (64 * GMD_KIB)
/* A person may have suspended the reader, so it gets longer than a writer does. */
#define READER_PATIENCE 10

void gmd_refusal_init(struct gmd_refusal *refusal, int code, const char *message)
{
    *refusal = (struct gmd_refusal){.reply = GMD__REPLY__INIT, .body = GMD__REFUSAL__INIT};
    refusal->reply.body_case = GMD__REPLY__BODY_REFUSAL;
    refusal->reply.refusal = &refusal->body;
    refusal->body.code = (uint32_t)-code;
    refusal->body.message = (char *)message;
}

void gmd_client_decline(struct gmd_client *client, int code, const char *message)
{
    struct gmd_refusal refusal;
    gmd_refusal_init(&refusal, code, message);
    if (gmd_channel_queue_frame(&client->channel, &refusal.reply.base) < 0)
        gmd_channel_close(&client->channel);
    gmd_channel_send(&client->channel);
}

/* Sends a Refusal, logs it and ends the connection. */
static void refuse(struct gmd_client *client, int code, const char *message)
{
    if (client->channel.is_closed)
        return;
    if (gmd_user_may_log(client->user, GMD_LOG_REFUSALS, gmd_now_ns()))
        gmd_log("disconnected pid %u of uid %u: %s", client->peer.pid, client->user->uid, message);
    client->refused_because = strdup(message);
    gmd_client_decline(client, code, message);
    gmd_channel_close(&client->channel);
}

void gmd_client_reply(struct gmd_client *client, const Gmd__Reply *reply)
{
    if (gmd_channel_unsent_bytes(&client->channel) > UNREAD_REPLIES_MAX_BYTES)
        refuse(client, -ENOBUFS, "the client does not read its replies");
    else if (gmd_channel_queue_frame(&client->channel, &reply->base) < 0)
        refuse(client, -ENOMEM, "gpumemd is out of memory");
    gmd_channel_send(&client->channel);
}

int gmd_client_send_chunks(struct gmd_client *client, const struct gmd_buffer *data, bool is_last,
                           struct gmd_error *error)
{
    Gmd__Chunk chunk = GMD__CHUNK__INIT;
    Gmd__Reply reply = GMD__REPLY__INIT;
    reply.body_case = GMD__REPLY__BODY_CHUNK;
    reply.chunk = &chunk;

    for (size_t offset = 0; offset < data->size_bytes; offset += chunk.data.len) {
        chunk.data.data = data->data + offset;
        chunk.data.len = GMD_MIN(data->size_bytes - offset, CHUNK_BYTES);
        chunk.last = is_last && offset + chunk.data.len == data->size_bytes;
        if (gmd_channel_queue_frame(&client->channel, &reply.base) < 0)
            return GMD_NO_MEMORY(error);
    }
    gmd_channel_send(&client->channel);
    return 0;
}

static int welcome(struct gmd_client *client, uint32_t version, struct gmd_error *error)
{
    if (version == 0)
        return GMD_FAIL(error, -EPROTONOSUPPORT,
                        "the first request has no protocol version; gpumemd " GMD_VERSION
                        " speaks version %d",
                        GMD_PROTOCOL_VERSION);

    Gmd__Welcome body = GMD__WELCOME__INIT;
    body.protocol_version = GMD_MIN(version, GMD_PROTOCOL_VERSION);
    body.release = GMD_VERSION;
    Gmd__Reply reply = GMD__REPLY__INIT;
    reply.body_case = GMD__REPLY__BODY_WELCOME;
    reply.welcome = &body;
    gmd_client_reply(client, &reply);
    client->is_welcomed = true;
    return 0;
}

/* Returns 0, -EAGAIN to have the frame again later, or an error that ends the connection. */
static int dispatch(struct gmd_client *client, const Gmd__Request *request,
                    const struct gmd_frame *frame, struct gmd_error *error)
{
    if (request->body_case == GMD__REQUEST__BODY__NOT_SET)
        return request->base.n_unknown_fields == 0
                   ? 0
                   : GMD_FAIL(error, -EOPNOTSUPP,
                              "gpumemd " GMD_VERSION " does not know this request; upgrade it");
    if (request->body_case == GMD__REQUEST__BODY_REPORT)
        return client->query ? -EAGAIN : gmd_ingest_report(client, request->report, error);

    if (client->process)
        return GMD_FAIL(error, -EPROTO, "an injector's connection carries only reports");
    if (request->body_case == GMD__REQUEST__BODY_STOP_RECORD) {
        if (client->query)
            client->query->is_stop_requested = true;
        return 0;
    }
    if (frame->payload_bytes > QUERY_MAX_BYTES)
        return GMD_FAIL(error, -EMSGSIZE, "a query is larger than the limit of %s",
                        gmd_format_size(QUERY_MAX_BYTES).text);
    if (client->query)
        return -EAGAIN;
    if (request->body_case != GMD__REQUEST__BODY_LIMIT_LOOK)
        return gmd_query_start(client, frame, error);
    gmd_limits_show(client, request->limit_look);
    return 0;
}

static int handle_frame(struct gmd_client *client, const struct gmd_frame *frame,
                        struct gmd_error *error)
{
    /* The history still wants the last reports of a process that has just ended. */
    if (client->daemon->stop_by_ns && !client->is_reporting)
        return -EAGAIN;

    Gmd__Request *request;
    int r = gmd_decoder_decode(&client->daemon->server.decoder, &request, frame->payload,
                               frame->payload_bytes);
    if (r == -EBADMSG)
        return GMD_FAIL(error, r, "a frame is not a request of gpumemd's protocol");
    if (r < 0)
        return GMD_FAIL(error, r, "a frame takes too much memory to decode");

    if (!client->is_welcomed)
        r = welcome(client, request->protocol_version, error);
    return r < 0 ? r : dispatch(client, request, frame, error);
}

static bool on_frame(struct gmd_channel *channel, const struct gmd_frame *frame)
{
    struct gmd_client *client = (struct gmd_client *)channel;
    struct gmd_error error;
    int r = handle_frame(client, frame, &error);
    if (r < 0 && r != -EAGAIN)
        refuse(client, r, error.message);
    return r != -EAGAIN;
}

static void on_end(struct gmd_channel *channel)
{
    /* A client that has only shut its sending side still gets its answer. */
    struct gmd_client *client = (struct gmd_client *)channel;
    if (!client->query || gmd_channel_is_hung_up(channel))
        gmd_channel_close(channel);
}

static void on_error(struct gmd_channel *channel, int code, const char *message)
{
    refuse((struct gmd_client *)channel, code, message);
}

static void on_closed(struct gmd_channel *channel)
{
    struct gmd_client *client = (struct gmd_client *)channel;
    gmd_query_free(client->query);
    gmd_ingest_detach(client);
    TAILQ_REMOVE(&client->daemon->server.clients, client, link);
    gmd_charge_release(&client->charge);
    free(client->refused_because);
    free(client);
}

static int init(struct gmd_client *client, int fd, struct gmd_error *error)
{
    static const struct gmd_channel_callbacks callbacks = {
        .on_frame = on_frame, .on_end = on_end, .on_error = on_error, .on_closed = on_closed};
    struct gmd_daemon *daemon = client->daemon;

    int r = gmd_peer_identify(&client->peer, fd, &daemon->config);
    if (r < 0)
        return GMD_FAIL(error, r, "the kernel does not say who connected: %s", strerror(-r));
    client->user = gmd_quotas_user(&daemon->quotas, client->peer.viewer.uid);
    if (!client->user)
        return GMD_NO_MEMORY(error);

    client->charge =
        (struct gmd_charge){.user = client->user, .resource = GMD_RESOURCE_CONNECTIONS};
    r = gmd_charge_set(&client->charge, 1, error);
    if (r < 0)
        return r;
    return gmd_channel_init(&client->channel, daemon->loop, fd, client->user, &daemon->server.queue,
                            &callbacks, error);
}

int gmd_client_start(struct gmd_daemon *daemon, int fd, struct gmd_error *error)
{
    struct gmd_client *client = calloc(1, sizeof(*client));
    if (!client)
        return GMD_NO_MEMORY(error);

    client->daemon = daemon;
    int r = init(client, fd, error);
    if (r < 0) {
        gmd_charge_release(&client->charge);
        free(client);
        return r;
    }
    TAILQ_INSERT_TAIL(&daemon->server.clients, client, link);
    /* Now, so that the connections of one process are greeted in the order of their making. */
    gmd_channel_read(&client->channel);
    return 0;
}

void gmd_client_tick(struct gmd_client *client)
{
    struct gmd_channel *channel = &client->channel;
    uint64_t limit_ticks = client->daemon->config.client_timeout_ns / GMD_TICK_NS;
    bool is_read = !channel->is_held && !channel->is_queued && !channel->has_ended;
    bool owes_input = is_read && (channel->input.size_bytes > 0 || !client->is_welcomed);
    /* A recording has a bound on its backlog instead, and a stopped job is sent nothing more. */
    bool owes_reading = gmd_channel_unsent_bytes(channel) > 0 && client->query &&
                        !gmd_query_is_recording(client->query);

    if (owes_input && ++channel->n_input_ticks > limit_ticks)
        refuse(client, -ETIMEDOUT, "a whole frame did not come within client_timeout");
    else if (owes_reading && ++channel->n_output_ticks / READER_PATIENCE > limit_ticks)
        refuse(client, -ETIMEDOUT, "the client does not read its answer");
    else if (client->query && !is_read && gmd_channel_is_hung_up(channel))
        gmd_channel_close(channel);
}
