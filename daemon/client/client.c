#include "daemon/client/client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/common.h"
#include "common/units.h"
#include "daemon/core/log.h"

#define CHUNK_BYTES (256 * GMD_KIB)
#define UNREAD_REPLIES_MAX_BYTES (64 * GMD_KIB)

#ifndef SO_PEERGROUPS
#define SO_PEERGROUPS 59
#endif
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

void gmd_client_refuse(struct gmd_client *client, int code, const char *message)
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
        gmd_client_refuse(client, -ENOBUFS, "the client does not read its replies");
    else if (gmd_channel_queue_frame(&client->channel, &reply->base) < 0)
        gmd_client_refuse(client, -ENOMEM, "gpumemd is out of memory");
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

void gmd_client_acknowledge(struct gmd_client *client, uint64_t id, int64_t driver_bytes,
                            bool is_late)
{
    Gmd__Ack ack = GMD__ACK__INIT;
    ack.id = id;
    ack.driver_bytes = driver_bytes;
    ack.is_late = is_late;
    Gmd__Reply reply = GMD__REPLY__INIT;
    reply.body_case = GMD__REPLY__BODY_ACK;
    reply.ack = &ack;
    gmd_client_reply(client, &reply);
}

static bool is_in_group(int socket_fd, gid_t gid)
{
    socklen_t size = 0;
    if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 || errno != ERANGE)
        return false;

    bool is_member = false;
    gid_t *groups = malloc(size);
    if (groups && getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) == 0) {
        for (size_t i = 0; i < size / sizeof(*groups); i++)
            is_member |= groups[i] == gid;
    }
    free(groups);
    return is_member;
}

static int identify(struct gmd_peer *out, int socket_fd, const struct gmd_config *config)
{
    struct ucred credentials;
    socklen_t size = sizeof(credentials);
    if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0)
        return -errno;

    bool is_admin = config->admin_group[0] && (credentials.gid == config->admin_gid ||
                                               is_in_group(socket_fd, config->admin_gid));
    *out = (struct gmd_peer){
        .pid = (uint32_t)credentials.pid,
        .viewer = {.uid = credentials.uid, .privileged = credentials.uid == 0 || is_admin},
    };
    return 0;
}

int gmd_client_init(struct gmd_client *client, struct gmd_core *core, int fd,
                    struct gmd_channel_queue *queue, const struct gmd_channel_callbacks *callbacks,
                    struct gmd_error *error)
{
    *client = (struct gmd_client){0};
    int r = identify(&client->peer, fd, &core->config);
    if (r < 0)
        return GMD_FAIL(error, r, "the kernel does not say who connected: %s", strerror(-r));
    client->user = gmd_quotas_user(&core->quotas, client->peer.viewer.uid);
    if (!client->user)
        return GMD_NO_MEMORY(error);

    client->charge =
        (struct gmd_charge){.user = client->user, .resource = GMD_RESOURCE_CONNECTIONS};
    r = gmd_charge_set(&client->charge, 1, error);
    if (r == 0)
        r = gmd_channel_init(&client->channel, core->loop, fd, client->user, queue, callbacks,
                             error);
    if (r < 0)
        gmd_charge_release(&client->charge);
    return r;
}

void gmd_client_deinit(struct gmd_client *client)
{
    gmd_charge_release(&client->charge);
    free(client->refused_because);
}
