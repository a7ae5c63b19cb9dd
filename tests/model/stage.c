#include "tests/model/stage.h"

#include <stdio.h>
#include <stdlib.h>

#include "proto/frame.h"

#define MAX_HOLDERS 8

struct stage stage;

void begin_source(const char *host)
{
    stage.key = 0;
    play(EVENT(NODE, .node = MESSAGE(Node, node, .format_version = GMD_CAPTURE_VERSION,
                                     .release = "test", .host = (char *)host,
                                     .unix_ns = UNIX_SECONDS * GMD_SECOND + stage.now_ns + 1000)));
}

void restart(struct gmd_model_options options)
{
    gmd_model_free(stage.model);
    assert_int_equal(gmd_model_new(&stage.model, &options), 0);
    stage.capture.size_bytes = stage.last_reading.size_bytes = 0;
    assert_int_equal(gmd_buffer_append(&stage.capture, GMD_CAPTURE_MAGIC, GMD_CAPTURE_MAGIC_BYTES),
                     0);
    begin_source("node1");
}

int stage_setup(void **state)
{
    (void)state;
    stage = (struct stage){.viewer.uid = OWNER,
                           .uid = OWNER,
                           .now_ns = 100 * GMD_SECOND,
                           .records = true,
                           .utilization_percent = 50};
    restart(gmd_model_daemon_options());
    return 0;
}

int stage_teardown(void **state)
{
    (void)state;
    if (!stage.skips_round_trip) {
        check_round_trip();
        for (stage.key = 0; (stage.key = gmd_model_next_key(stage.model, stage.key));)
            end();
        gmd_model_expire(stage.model, UINT64_MAX);
        assert_int_equal(gmd_model_used_bytes(stage.model), 0);
    }
    gmd_model_free(stage.model);
    gmd_buffer_deinit(&stage.capture);
    gmd_buffer_deinit(&stage.last_reading);
    gmd_buffer_deinit(&stage.text);
    json_object_put(stage.answer);
    return 0;
}

uint64_t random_below(uint64_t *seed, uint64_t bound)
{
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (*seed >> 24) % bound;
}

int try_event(Gmd__Event *event)
{
    stage.now_ns += 1000;
    event->time_ns = stage.now_ns;
    event->process = stage.key;
    if (stage.records)
        assert_int_equal(gmd_frame_append(&stage.capture, &event->base, GMD_FRAME_MAX_BYTES), 0);
    if (event->body_case == GMD__EVENT__BODY_READING) {
        stage.last_reading.size_bytes = 0;
        assert_int_equal(gmd_frame_append(&stage.last_reading, &event->base, GMD_FRAME_MAX_BYTES),
                         0);
    }
    return gmd_model_apply(stage.model, event, &stage.error);
}

void play(Gmd__Event *event)
{
    if (try_event(event) < 0)
        fail_msg("refused: %s", stage.error.message);
}

void identify(uint32_t key, const char *command)
{
    stage.key = key;
    stage.n_texts = stage.n_modules = stage.n_stacks = stage.n_sites = stage.n_works = 0;
    play(EVENT(IDENTITY, .identity = MESSAGE(Identity, identity, .pid = PID_BASE + key,
                                             .has_uid = true, .uid = stage.uid,
                                             .command = (char *)command, .started_ns = stage.now_ns,
                                             .parent_pid = 77, .parent_command = "torchrun")));
}

Gmd__Hello hello(void)
{
    static char *arguments[] = {"app", "--secret"};
    Gmd__Hello message = GMD__HELLO__INIT;

    message.instance = 42;
    message.namespace_pid = PID_BASE + stage.key;
    message.started_ns = stage.now_ns;
    message.n_arguments = GMD_COUNT(arguments);
    message.arguments = arguments;
    return message;
}

void define_gpus(void)
{
    play(DEFINITION(GPU, .id = 1, .gpu = MESSAGE(Gpu, gpu, .uuid = GPU_A, .name = "A")));
    play(DEFINITION(GPU, .id = 2,
                    .gpu = MESSAGE(Gpu, gpu, .uuid = GPU_B, .name = "B", .ordinal = 1)));
}

void start(uint32_t key)
{
    identify(key, "app");
    Gmd__Hello message = hello();
    play(REPORT(HELLO, .hello = &message));
    define_gpus();
    play(STATUS(.kernel_state = GMD__KERNEL_STATE__KERNEL_STATE_ON));
}

void disconnect(void)
{
    play(EVENT(DISCONNECT, .disconnect = MESSAGE(Disconnect, disconnect, .reason = "")));
}

void goodbye(int exit_status)
{
    play(REPORT(GOODBYE, .goodbye = MESSAGE(Goodbye, goodbye, .time_ns = stage.now_ns,
                                            .exit_status = exit_status)));
}

void end(void)
{
    disconnect();
    play(EVENT(END, .end = MESSAGE(End, end, .by_exec = false)));
}

static uint32_t define_text(const char *value)
{
    play(DEFINITION(TEXT, .id = ++stage.n_texts, .text = (char *)value));
    return stage.n_texts;
}

static uint32_t define_module(char *path, uint64_t address, char *function, char *file,
                              uint32_t line)
{
    Gmd__SourceFrame *frame =
        MESSAGE(SourceFrame, source_frame, .function = function, .file = file, .line = line);
    Gmd__Symbol *symbol =
        MESSAGE(Symbol, symbol, .address = address, .n_frames = 1, .frames = &frame);

    play(DEFINITION(MODULE, .id = ++stage.n_modules,
                    .module = MESSAGE(Module, module, .path = path)));
    if (*function)
        play(EVENT(SYMBOLS, .symbols = MESSAGE(Symbols, symbols, .module = stage.n_modules,
                                               .n_symbols = 1, .symbols = &symbol)));
    return stage.n_modules;
}

uint32_t define_stack(const char *const *frames)
{
    uint64_t addresses[GMD_STACK_MAX_FRAMES] = {0};
    uint32_t modules[GMD_STACK_MAX_FRAMES] = {0};
    uint32_t functions[GMD_STACK_MAX_FRAMES] = {0};
    uint32_t files[GMD_STACK_MAX_FRAMES] = {0};
    uint32_t lines[GMD_STACK_MAX_FRAMES] = {0};
    size_t n = 0;

    for (; frames[n]; n++) {
        char copy[256];
        char *rest = copy;
        char *fields[4];
        snprintf(copy, sizeof(copy), "%s", frames[n]);
        for (size_t i = 0; i < GMD_COUNT(fields); i++)
            fields[i] = rest ? strsep(&rest, "|") : "";

        uint32_t line = (uint32_t)strtoul(fields[3], NULL, 10);
        if (strcmp(fields[0], "py") == 0) {
            functions[n] = define_text(fields[1]);
            files[n] = define_text(fields[2]);
            lines[n] = line;
        } else {
            addresses[n] = 0x1000 + n;
            modules[n] = define_module(fields[0], addresses[n], fields[1], fields[2], line);
        }
    }
    play(DEFINITION(STACK, .id = ++stage.n_stacks,
                    .stack = MESSAGE(Stack, stack, n, modules, n, addresses, n, functions, n, files,
                                     n, lines, false)));
    return stage.n_stacks;
}

uint32_t define_site(uint32_t gpu, Gmd__Kind kind, uint32_t stack)
{
    play(DEFINITION(SITE, .id = ++stage.n_sites, .site = MESSAGE(Site, site, gpu, kind, stack)));
    return stage.n_sites;
}

uint32_t site_in(const char *function)
{
    char frame[128];

    snprintf(frame, sizeof(frame), "/bin/app|%s|/src/app.c|1", function);
    return define_site(1, GMD__KIND__KIND_ALLOCATION, STACK("/lib/libcuda.so.1", frame));
}

uint32_t define_work(Gmd__WorkType type, uint32_t gpu, const char *name, uint32_t local_bytes)
{
    uint32_t name_id = define_text(name);

    play(DEFINITION(WORK, .id = ++stage.n_works,
                    .work = MESSAGE(Work, work, type, gpu, name_id, local_bytes)));
    return stage.n_works;
}

int try_record(Gmd__Op op, uint32_t site, uint64_t bytes)
{
    uint64_t delta_ns = 1000;
    uint32_t code = op;
    int64_t address = 0;

    return try_event(
        REPORT(MEMORY, .memory = MESSAGE(MemoryBatch, memory_batch, stage.now_ns, 1, &delta_ns, 1,
                                         &code, 1, &site, 1, &bytes, 1, &address)));
}

void allocate(uint32_t site, uint64_t bytes)
{
    assert_int_equal(try_record(GMD__OP__OP_ALLOCATE, site, bytes), 0);
}

void release(uint32_t site, uint64_t bytes)
{
    assert_int_equal(try_record(GMD__OP__OP_FREE, site, bytes), 0);
}

void launch(uint32_t work, uint64_t duration_ns)
{
    int64_t start_ns = 0;
    uint64_t bytes = 64;
    uint32_t one = 1;
    uint32_t grid = 8;

    play(REPORT(ACTIVITY,
                .activity = MESSAGE(ActivityBatch, activity_batch, stage.now_ns, 1, &start_ns, 1,
                                    &duration_ns, 1, &work, 1, &one, 1, &bytes, 1, &grid, 1, &one,
                                    1, &one, 1, &one, 1, &one, 1, &one)));
}

int try_snapshot(uint32_t site, uint64_t bytes, uint64_t peak_bytes, uint64_t peak_ns)
{
    Gmd__AccountTotals *account = MESSAGE(AccountTotals, account_totals, 1,
                                          GMD__SPACE__SPACE_DEVICE, bytes, peak_bytes, peak_ns);
    uint64_t one = 1;
    uint64_t zero = 0;

    return try_event(
        REPORT(SNAPSHOT, .snapshot = MESSAGE(Snapshot, snapshot, stage.now_ns, stage.now_ns, 1,
                                             &account, 1, &site, 1, &bytes, 1, &one, 1, &peak_bytes,
                                             1, &one, 1, &zero, 1, &zero)));
}

Gmd__GpuSample gpu_sample(uint64_t allocations_bytes, uint32_t stack)
{
    static Gmd__Context context;
    static Gmd__Context *contexts = &context;

    context = *MESSAGE(Context, context, 100 * GMD_SECOND, stack, 1024, 1024);
    return *MESSAGE(GpuSample, gpu_sample, .gpu = 1, .allocations_bytes = allocations_bytes,
                    .context_bytes = 500 * MIB, .n_contexts = 1, .contexts = &contexts);
}

void send_sample(Gmd__GpuSample sample, uint64_t steady_since_ns)
{
    Gmd__GpuSample *gpus = &sample;

    play(REPORT(SAMPLE,
                .sample = MESSAGE(Sample, sample, .time_ns = stage.now_ns + 1000,
                                  .steady_since_ns = steady_since_ns, .n_gpus = 1, .gpus = &gpus)));
}

void read_nvml(const struct held *holders)
{
    Gmd__Holder storage[MAX_HOLDERS];
    Gmd__Holder *pointers[MAX_HOLDERS];
    int64_t used_bytes = 0;
    size_t n = 0;

    for (; holders[n].key; n++) {
        storage[n] =
            *MESSAGE(Holder, holder, .process = holders[n].key, .pid = PID_BASE + holders[n].key,
                     .bytes = holders[n].bytes, .command = "");
        pointers[n] = &storage[n];
        used_bytes += GMD_MAX(holders[n].bytes, 0);
    }
    Gmd__GpuReading *gpus[] = {
        MESSAGE(GpuReading, gpu_reading, GPU_B, "B", 0, 80 * GIB, 0, 80 * GIB, 0, true, 0, NULL),
        MESSAGE(GpuReading, gpu_reading, GPU_A, "A", 1, 80 * GIB, used_bytes, 80 * GIB - used_bytes,
                stage.utilization_percent, true, n, pointers),
    };
    play(EVENT(READING, .reading = MESSAGE(Reading, reading, stage.now_ns + 100, stage.now_ns + 900,
                                           "", GMD_COUNT(gpus), gpus)));
}
