#include "injector/stream/encode.h"

#include <errno.h>
#include <stdlib.h>

#include "common/common.h"
#include "injector/base/report.h"

#define BATCH_RECORDS 2048U
#define N_SNAPSHOT_AMOUNTS 6

static int encode_batch(struct gmd_buffer *out, const struct gmd_record *records, size_t n_records)
{
    static uint64_t delta_ns[BATCH_RECORDS];
    static uint32_t op[BATCH_RECORDS];
    static uint32_t site[BATCH_RECORDS];
    static uint64_t bytes[BATCH_RECORDS];
    static int64_t address_delta[BATCH_RECORDS];
    static uint32_t from_site[BATCH_RECORDS];
    size_t n_labels = 0;
    struct gmd_record previous = {.time_ns = records[0].time_ns};

    for (size_t i = 0; i < n_records; previous = records[i++]) {
        delta_ns[i] = records[i].time_ns - previous.time_ns;
        op[i] = records[i].op;
        site[i] = records[i].site;
        bytes[i] = records[i].bytes;
        address_delta[i] = (int64_t)(records[i].address - previous.address);
        if (records[i].from_site)
            from_site[n_labels++] = records[i].from_site;
    }

    Gmd__MemoryBatch batch = GMD__MEMORY_BATCH__INIT;
    batch.base_ns = records[0].time_ns;
    batch.n_delta_ns = batch.n_op = batch.n_site = n_records;
    batch.n_bytes = batch.n_address_delta = n_records;
    batch.delta_ns = delta_ns;
    batch.op = op;
    batch.site = site;
    batch.bytes = bytes;
    batch.address_delta = address_delta;
    batch.n_from_site = n_labels;
    batch.from_site = from_site;
    return gmd_encode_report(out, &GMD_REPORT(MEMORY, memory, &batch));
}

static int encode_spans(struct gmd_buffer *out, const struct gmd_spans *spans, size_t first)
{
    static uint32_t region[BATCH_RECORDS];
    static uint32_t thread[BATCH_RECORDS];
    static uint64_t start_ns[BATCH_RECORDS];
    static uint64_t duration_ns[BATCH_RECORDS];
    size_t n = GMD_MIN(spans->n_items - first, BATCH_RECORDS);

    for (size_t i = 0; i < n; i++) {
        const struct gmd_closed_region *span = &spans->items[first + i];
        region[i] = span->region;
        thread[i] = span->thread;
        start_ns[i] = span->start_ns;
        duration_ns[i] = span->duration_ns;
    }

    Gmd__SpanBatch batch = GMD__SPAN_BATCH__INIT;
    batch.n_region = batch.n_thread = batch.n_start_ns = batch.n_duration_ns = n;
    batch.region = region;
    batch.thread = thread;
    batch.start_ns = start_ns;
    batch.duration_ns = duration_ns;
    batch.n_dropped = first == 0 ? spans->n_dropped : 0;
    return gmd_encode_report(out, &GMD_REPORT(SPANS, spans, &batch));
}

static void list_accounts(Gmd__Snapshot *message, Gmd__AccountTotals *room,
                          const struct gmd_ledger_snapshot *snapshot)
{
    for (uint32_t gpu = 0; gpu < snapshot->n_gpus; gpu++) {
        for (int space = 0; space < GMD_N_SPACES; space++) {
            const struct gmd_account *account = &snapshot->accounts[gpu][space];
            if (account->peak_bytes == 0)
                continue;

            Gmd__AccountTotals *totals = &room[message->n_accounts];
            gmd__account_totals__init(totals);
            totals->gpu = gpu;
            totals->space = (Gmd__Space)space;
            totals->bytes = account->bytes;
            totals->peak_bytes = account->peak_bytes;
            totals->peak_ns = account->peak_ns;
            message->accounts[message->n_accounts++] = totals;
        }
    }
}

static void list_sites(Gmd__Snapshot *message, uint64_t *room,
                       const struct gmd_ledger_snapshot *snapshot)
{
    size_t n = 0;

    message->bytes = room;
    message->count = message->bytes + snapshot->n_sites;
    message->peak_bytes = message->count + snapshot->n_sites;
    message->peak_count = message->peak_bytes + snapshot->n_sites;
    message->reclaimed_bytes = message->peak_count + snapshot->n_sites;
    message->reclaimed_count = message->reclaimed_bytes + snapshot->n_sites;

    for (uint32_t i = 0; i < snapshot->n_sites; i++) {
        const struct gmd_site_totals *site = &snapshot->sites[i];
        if (site->live.count == 0 && site->at_peak.count == 0 && site->reclaimed.count == 0)
            continue;
        message->site[n] = i + 1;
        message->bytes[n] = site->live.bytes;
        message->count[n] = site->live.count;
        message->peak_bytes[n] = site->at_peak.bytes;
        message->peak_count[n] = site->at_peak.count;
        message->reclaimed_bytes[n] = site->reclaimed.bytes;
        message->reclaimed_count[n++] = site->reclaimed.count;
    }
    message->n_site = message->n_bytes = message->n_count = n;
    message->n_peak_bytes = message->n_peak_count = n;
    message->n_reclaimed_bytes = message->n_reclaimed_count = n;
}

static int encode_snapshot(struct gmd_buffer *out, const struct gmd_ledger_snapshot *snapshot)
{
    size_t n_accounts = snapshot->n_gpus * GMD_N_SPACES;
    Gmd__AccountTotals *accounts = calloc(n_accounts, sizeof(*accounts));
    uint64_t *amounts = calloc(snapshot->n_sites + 1, N_SNAPSHOT_AMOUNTS * sizeof(*amounts));
    Gmd__Snapshot message = GMD__SNAPSHOT__INIT;
    message.time_ns = snapshot->time_ns;
    message.gap_start_ns = snapshot->gap_start_ns;
    message.accounts = calloc(n_accounts, sizeof(Gmd__AccountTotals *));
    message.site = calloc(snapshot->n_sites + 1, sizeof(*message.site));

    int r = -ENOMEM;
    if (accounts && amounts && message.accounts && message.site) {
        list_accounts(&message, accounts, snapshot);
        list_sites(&message, amounts, snapshot);
        r = gmd_encode_report(out, &GMD_REPORT(SNAPSHOT, snapshot, &message));
    }
    free(accounts);
    free(amounts);
    free(message.accounts);
    free(message.site);
    return r;
}

int gmd_encode_changes(struct gmd_buffer *out, const struct gmd_ledger_changes *changes)
{
    for (size_t i = 0; i < changes->n_records; i += BATCH_RECORDS) {
        int r =
            encode_batch(out, changes->records + i, GMD_MIN(changes->n_records - i, BATCH_RECORDS));
        if (r < 0)
            return r;
    }
    for (size_t i = 0; i < changes->spans.n_items; i += BATCH_RECORDS) {
        int r = encode_spans(out, &changes->spans, i);
        if (r < 0)
            return r;
    }
    return changes->has_snapshot ? encode_snapshot(out, &changes->snapshot) : 0;
}
