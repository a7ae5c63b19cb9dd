/*
 * Answers the calls of PJRT that matter here as XLA's CUDA plugin does in JAX 0.11. Each argument
 * struct is read as words: its size, its extensions, and its subject at 2. The caller has the GIL.
 */
#include <cuda.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))
#define CALL(name) static void *name(__attribute__((unused)) union word *args)
#define N_WORDS 143
#define STATS_BYTES 201

union word {
    void *pointer;
    size_t number;
    void *(*call)(union word *args);
};

/* It stands for its memory too. */
struct device {
    int ordinal;
    CUdeviceptr base;
    _Atomic size_t used, peak, pool, n_allocations;
    size_t limit;
};

struct client {
    struct device *devices[2];
    size_t n_devices;
};

struct buffer {
    struct device *device;
    size_t bytes;
    bool holds_memory, is_deleted;
};

/* Its results have equal sizes. */
struct executable {
    struct device *device;
    size_t bytes, n_outputs, donates;
};

static const char *quirk(void)
{
    const char *text = getenv("FAKE_JAX_QUIRK");
    return text ? text : "";
}

static char *refuse(const struct device *device, size_t bytes)
{
    const char *const start = "Out of memory while trying to allocate";
    char *text = malloc(200);

    if (strcmp(quirk(), "0.7") == 0)
        snprintf(text, 200, "%s %zu bytes.", start, bytes);
    else if (strcmp(quirk(), "0.12") == 0)
        snprintf(text, 200, "%s %.2fMiB with allocator GPU_%d_bfc on device %d.", start,
                 (double)bytes / (1 << 20), device->ordinal, device->ordinal);
    else
        snprintf(text, 200, "%s %.2fGiB.", start, (double)bytes / (1 << 30));
    return text;
}

static void use_context(int ordinal)
{
    CUcontext context;

    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, ordinal) || cuCtxSetCurrent(context))
        abort();
}

/* The pool is taken at the first request. Returns an error, or NULL. */
static char *take(struct buffer *buffer)
{
    struct device *device = buffer->device;

    if (!device->pool) {
        use_context(device->ordinal);
        device->pool = cuMemAlloc(&device->base, device->limit) ? 0 : device->limit;
    }
    if (buffer->bytes > device->pool - device->used)
        return refuse(device, buffer->bytes);
    device->n_allocations++;
    if (device->used + buffer->bytes > device->peak)
        device->peak = device->used + buffer->bytes;
    device->used += buffer->bytes;
    buffer->holds_memory = true;
    return NULL;
}

static void give_back(struct buffer *buffer)
{
    buffer->device->used -= buffer->holds_memory ? buffer->bytes : 0;
    buffer->holds_memory = false;
}

static struct buffer *new_buffer(struct device *device, size_t bytes)
{
    struct buffer *buffer = malloc(sizeof(*buffer));
    *buffer = (struct buffer){.device = device, .bytes = bytes};
    return buffer;
}

static void *answer(union word *args, size_t number)
{
    args[3].number = number;
    return NULL;
}

static struct buffer *buffer_of(const union word *args)
{
    return args[2].pointer;
}

CALL(do_nothing)
{
    return NULL;
}

CALL(destroy)
{
    free(args[2].pointer);
    return NULL;
}

CALL(error_message)
{
    args[4].number = strlen(args[2].pointer);
    return answer(args, args[2].number);
}

/* An event is ready at once, and is the text of its error, which may be empty. */
CALL(event_is_ready)
{
    return answer(args, true);
}

CALL(event_error)
{
    return *(char *)args[2].pointer ? strdup(args[2].pointer) : NULL;
}

CALL(client_create)
{
    struct client *client = calloc(1, sizeof(*client));

    client->n_devices = args[2].number;
    for (size_t i = 0; i < client->n_devices; i++) {
        use_context((int)i);
        client->devices[i] = calloc(1, sizeof(struct device));
        client->devices[i]->ordinal = (int)i;
        client->devices[i]->limit = args[3].number;
    }
    return answer(args, (size_t)client);
}

/* Whoever reads a device after this finds nonsense. */
CALL(client_destroy)
{
    struct client *client = args[2].pointer;

    for (size_t i = 0; i < client->n_devices; i++) {
        use_context((int)i);
        cuMemFree(client->devices[i]->base);
        client->devices[i]->used = SIZE_MAX;
    }
    return NULL;
}

CALL(client_devices)
{
    struct client *client = args[2].pointer;

    args[4].number = client->n_devices;
    return answer(args, (size_t)client->devices);
}

CALL(from_host)
{
    args[14].pointer = new_buffer(args[11].pointer, *(size_t *)args[5].pointer);
    return take(args[14].pointer);
}

CALL(hardware_id)
{
    return answer(args, (size_t)((struct device *)args[2].pointer)->ordinal);
}

CALL(itself)
{
    return answer(args, args[2].number);
}

CALL(memory_stats)
{
    struct device *device = args[2].pointer;
    size_t used = device->used;
    size_t pool = device->pool;
    const size_t figures[] = {
        device->peak, device->n_allocations, 0, device->limit, 0, 0, 0, pool - used, pool, pool, 0};

    if (args[0].number < STATS_BYTES || strcmp(quirk(), "platform") == 0)
        return strdup("unimplemented");
    for (size_t i = 0; i < sizeof(figures) / sizeof(*figures); i++) {
        args[4 + 2 * i].number = figures[i];
        *(bool *)&args[5 + 2 * i] = true;
    }
    return answer(args, strcmp(quirk(), "nonsense") == 0 ? pool + 1 : used);
}

CALL(n_outputs)
{
    return answer(args, ((struct executable *)args[2].pointer)->n_outputs);
}

CALL(executable_devices)
{
    args[4].number = 1;
    return answer(args, (size_t) & ((struct executable *)args[2].pointer)->device);
}

/* Newer releases succeed with no memory too: the error is in the event, and in each result. */
CALL(execute)
{
    const struct executable *executable = args[2].pointer;
    struct buffer **outputs = *(struct buffer ***)args[7].pointer;
    char *error = NULL;

    if (executable->donates) {
        struct buffer *donated = **(struct buffer ***)args[4].pointer;
        give_back(donated);
        donated->is_deleted = true;
    }
    for (size_t i = 0; i < executable->n_outputs; i++) {
        outputs[i] = new_buffer(executable->device, executable->bytes);
        error = error ? error : take(outputs[i]);
    }
    for (size_t i = 0; error && strcmp(quirk(), "undone") == 0 && i < executable->n_outputs; i++)
        give_back(outputs[i]);
    if (error && strcmp(quirk(), "0.7") == 0)
        return error;
    *(char **)args[8].pointer = error ? error : "";
    return NULL;
}

CALL(buffer_delete)
{
    give_back(buffer_of(args));
    buffer_of(args)->is_deleted = true;
    return NULL;
}

CALL(buffer_destroy)
{
    give_back(buffer_of(args));
    return destroy(args);
}

CALL(buffer_size)
{
    return answer(args, buffer_of(args)->bytes);
}

CALL(buffer_memory)
{
    return answer(args, (size_t)buffer_of(args)->device);
}

CALL(buffer_is_deleted)
{
    return answer(args, buffer_of(args)->is_deleted);
}

CALL(copy_to_memory)
{
    args[4].pointer = new_buffer(args[3].pointer, buffer_of(args)->bytes);
    return take(args[4].pointer);
}

EXPORT union word *GetPjrtApi(void);

union word *GetPjrtApi(void)
{
    static void *(*const calls[N_WORDS])(union word *) = {
        [5] = destroy,         [6] = error_message,       [11] = event_is_ready,
        [12] = event_error,    [15] = client_create,      [16] = client_destroy,
        [21] = client_devices, [27] = from_host,          [36] = hardware_id,
        [38] = itself,         [39] = memory_stats,       [49] = n_outputs,
        [56] = itself,         [57] = executable_devices, [60] = execute,
        [63] = buffer_destroy, [69] = buffer_size,        [71] = buffer_memory,
        [72] = buffer_delete,  [73] = buffer_is_deleted,  [97] = copy_to_memory,
    };
    static union word table[N_WORDS];

    if (!table[0].number) {
        table[0].number = sizeof(table);
        table[2].number = 3 * sizeof(*table);
        table[4].number = (size_t)114 << 32 | (strcmp(quirk(), "major") == 0);
        for (size_t i = 5; i < N_WORDS; i++)
            table[i].call = calls[i] ? calls[i] : do_nothing;
        if (strcmp(quirk(), "hooked") == 0)
            table[90].pointer = (void *)abort;
    }
    return table;
}
