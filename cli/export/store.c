#include "cli/export/store.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/base/message.h"
#include "cli/export/packing.h"
#include "common/common.h"
#include "common/map.h"

#define CHUNK_BYTES (64U << 10)

/* A run of one process's records in the file. */
struct chunk {
    uint64_t offset;
    size_t size_bytes;
};

/* Sorting by time and then order keeps each point together. */
struct saved_record {
    struct gmd_memory_record memory;
    size_t order;
};

struct process_records {
    struct saved_record *saved;
    size_t n_saved, saved_capacity;
    struct chunk *chunks;
    size_t n_chunks, chunks_capacity;
    uint64_t size_bytes;
    bool omits[GMD_N_OMISSIONS];
};

struct gmd_record_store {
    struct gmd_map processes; /* Of struct process_records, by key. */
    bool has_work;
    int fd;
    uint64_t file_bytes;
    int failure;
    /* The chunk that is being filled or read. */
    uint32_t key;
    struct gmd_packing packing;
    size_t size_bytes;
    uint8_t data[CHUNK_BYTES + GMD_PACKED_MAX_BYTES];
};

static const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

struct gmd_record_store *gmd_record_store_new(bool has_work)
{
    struct gmd_record_store *store = gmd_must(calloc(1, sizeof(*store)));

    store->processes = (struct gmd_map)GMD_MAP_INIT(struct process_records);
    store->has_work = has_work;
    store->fd = -1;
    return store;
}

void gmd_record_store_free(struct gmd_record_store *store)
{
    size_t cursor = 0;

    for (struct process_records *records; (records = gmd_map_next(&store->processes, &cursor));) {
        free(records->saved);
        free(records->chunks);
    }
    gmd_map_deinit(&store->processes);
    if (store->fd >= 0)
        close(store->fd);
    free(store);
}

static struct process_records *records_of(struct gmd_record_store *store, uint32_t key)
{
    return gmd_must(gmd_map_put(&store->processes, key));
}

static int open_file(struct gmd_record_store *store)
{
    char *path = gmd_sprintf("%s/gpumemctl-XXXXXX", temporary_folder());

    signal(SIGXFSZ, SIG_IGN);
    store->fd = mkostemp(path, O_CLOEXEC);
    int r = store->fd < 0 ? -errno : 0;
    if (r == 0)
        unlink(path);
    free(path);
    return r;
}

static int write_chunk(struct gmd_record_store *store)
{
    int r = store->fd < 0 ? open_file(store) : 0;
    if (r < 0)
        return r;

    for (size_t done_bytes = 0; done_bytes < store->size_bytes;) {
        ssize_t n_bytes =
            write(store->fd, store->data + done_bytes, store->size_bytes - done_bytes);
        if (n_bytes < 0 && errno != EINTR)
            return -errno;
        done_bytes += (size_t)GMD_MAX(n_bytes, 0);
    }
    struct process_records *records = records_of(store, store->key);
    if (gmd_array_reserve(&records->chunks, &records->chunks_capacity, records->n_chunks + 1,
                          sizeof(*records->chunks)) < 0)
        gmd_must(NULL);
    records->chunks[records->n_chunks++] = (struct chunk){store->file_bytes, store->size_bytes};
    records->size_bytes += store->size_bytes;
    store->file_bytes += store->size_bytes;
    return 0;
}

static void end_chunk(struct gmd_record_store *store)
{
    if (store->size_bytes > 0 && !store->failure)
        store->failure = write_chunk(store);
    store->size_bytes = 0;
    store->packing = (struct gmd_packing){0};
}

static void add_saved(struct process_records *records, const struct gmd_memory_record *memory)
{
    if (gmd_array_reserve(&records->saved, &records->saved_capacity, records->n_saved + 1,
                          sizeof(*records->saved)) < 0)
        gmd_must(NULL);
    records->saved[records->n_saved] = (struct saved_record){*memory, records->n_saved};
    records->n_saved++;
}

void gmd_record_store_add(void *context, uint32_t key, const struct gmd_walk_record *record)
{
    struct gmd_record_store *store = context;

    if (record->type == GMD_RECORD_OMISSION) {
        records_of(store, key)->omits[record->omission] = true;
    } else if (record->type == GMD_RECORD_SAVED_MEMORY) {
        add_saved(records_of(store, key), &record->memory);
    } else if (record->type == GMD_RECORD_MEMORY || store->has_work) {
        if (key != store->key || store->size_bytes >= CHUNK_BYTES)
            end_chunk(store);
        store->key = key;
        store->size_bytes +=
            gmd_record_pack(&store->packing, record, store->data + store->size_bytes);
    }
}

int gmd_record_store_finish(struct gmd_record_store *store, struct gmd_error *error)
{
    end_chunk(store);
    if (!store->failure)
        return 0;
    return GMD_FAIL(error, store->failure,
                    "cannot write a temporary file in %s: %s; set TMPDIR to a folder with "
                    "room for the capture",
                    temporary_folder(), strerror(-store->failure));
}

bool gmd_record_store_omits(const struct gmd_record_store *store, uint32_t key,
                            enum gmd_omission omission)
{
    const struct process_records *records = gmd_map_find(&store->processes, key);
    return records && records->omits[omission];
}

uint64_t gmd_record_store_size(const struct gmd_record_store *store, uint32_t key)
{
    const struct process_records *records = gmd_map_find(&store->processes, key);
    return records ? records->size_bytes : 0;
}

static int by_time(const void *left, const void *right)
{
    const struct saved_record *a = left;
    const struct saved_record *b = right;

    if (a->memory.time_ns != b->memory.time_ns)
        return a->memory.time_ns < b->memory.time_ns ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

int gmd_record_store_read(struct gmd_record_store *store, uint32_t key,
                          void (*visit)(void *context, const struct gmd_walk_record *record),
                          void *context, FILE *output, struct gmd_progress *progress,
                          struct gmd_error *error)
{
    const struct process_records *records = records_of(store, key);

    if (records->n_saved > 1)
        qsort(records->saved, records->n_saved, sizeof(*records->saved), by_time);
    for (size_t i = 0; i < records->n_saved; i++) {
        struct gmd_walk_record record = {.type = GMD_RECORD_SAVED_MEMORY,
                                         .memory = records->saved[i].memory};
        /* A dump that was cut may end in the middle of a point. */
        record.memory.continues &= i + 1 < records->n_saved;
        visit(context, &record);
    }

    for (size_t i = 0; i < records->n_chunks && !ferror(output); i++) {
        struct chunk chunk = records->chunks[i];
        if (pread(store->fd, store->data, chunk.size_bytes, (off_t)chunk.offset) !=
            (ssize_t)chunk.size_bytes)
            return GMD_FAIL(error, -EIO, "cannot read back a temporary file in %s",
                            temporary_folder());
        store->packing = (struct gmd_packing){0};
        for (const uint8_t *at = store->data; at < store->data + chunk.size_bytes;)
            visit(context, gmd_record_unpack(&store->packing, &at));
        gmd_progress_add(progress, chunk.size_bytes);
    }
    return 0;
}
