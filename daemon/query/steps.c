/* What steps of every kind share. */
#include "daemon/query/steps.h"

#include "common/common.h"

int gmd_query_add_target(struct gmd_query *query, uint32_t key)
{
    if (gmd_array_reserve(&query->targets, &query->targets_capacity, query->n_targets + 1,
                          sizeof(*query->targets)) < 0)
        return GMD_NO_MEMORY(&query->error);
    query->targets[query->n_targets++] = (struct gmd_target){.key = key};
    return 0;
}

int gmd_query_send(struct gmd_query *query, const struct gmd_buffer *json)
{
    int r = gmd_channel_charge_output(&query->client->channel, json->size_bytes, &query->error);
    return r < 0 ? r : gmd_client_send_chunks(query->client, json, true, &query->error);
}
