/*
 * gpumemd-load memory|footprint|activity PROCESSES LIVE RECORDS RATE [JOB_SIZE]
 *
 * Forks PROCESSES injectors without CUDA, which connect to GPUMEM_SOCKET. Each makes LIVE
 * allocations and then sends RECORDS records as fast as they are taken. Once the daemon has applied
 * them all, a line is printed. Until standard input closes, each then sends RATE records a second.
 * With JOB_SIZE, that many at a time are one job. With "footprint", each memory record also
 * changes the footprint, as one that no pool serves does.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/common.h"
#include "common/socket_path.h"
#include "proto/frame.h"
#include "proto/wire.pb-c.h"

#define BATCH_RECORDS 2048U
#define N_SITES 32U
#define FOOTPRINT_SITE (N_SITES + 1)
#define CONTEXT_BYTES (UINT64_C(512) << 20)
#define N_FRAMES 24U
/* As often as a busy injector flushes. */
#define PERIOD_NS (20 * GMD_MS)

struct load {
    bool is_activity;
    bool has_footprint;
    uint64_t footprint_bytes;
    uint64_t n_processes;
    uint64_t n_live;
    uint64_t n_records;
    uint64_t rate;
    char run[32];
    int fd;
    struct gmd_buffer buffer;
};

static void check(bool is_fine, const char *what)
{
    if (!is_fine) {
        perror(what);
        _exit(EXIT_FAILURE);
    }
}

static void send_report(struct load *load, Gmd__Report report)
{
    report.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&gmd__report__descriptor);
    Gmd__Request request = GMD__REQUEST__INIT;
    request.protocol_version = GMD_PROTOCOL_VERSION;
    request.body_case = GMD__REQUEST__BODY_REPORT;
    request.report = &report;

    load->buffer.size_bytes = 0;
    check(gmd_frame_append(&load->buffer, &request.base, GMD_FRAME_MAX_BYTES) == 0, "pack");
    ssize_t n = send(load->fd, load->buffer.data, load->buffer.size_bytes, MSG_NOSIGNAL);
    check(n == (ssize_t)load->buffer.size_bytes, "send");
}

static void define(struct load *load, uint32_t id, Gmd__Definition definition)
{
    definition.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&gmd__definition__descriptor);
    definition.id = id;
    send_report(
        load, (Gmd__Report){.body_case = GMD__REPORT__BODY_DEFINITION, .definition = &definition});
}

/* A text, a Python stack, a site and a kernel, all with this id. */
static void define_site(struct load *load, uint32_t id)
{
    char name[64];
    snprintf(name, sizeof(name), "a_function_with_a_name_of_ordinary_length_%u", id);
    define(load, id, (Gmd__Definition){.body_case = GMD__DEFINITION__BODY_TEXT, .text = name});

    uint32_t zeros[N_FRAMES] = {0};
    uint64_t addresses[N_FRAMES] = {0};
    uint32_t ids[N_FRAMES];
    for (size_t i = 0; i < N_FRAMES; i++)
        ids[i] = id;
    Gmd__Stack stack = GMD__STACK__INIT;
    stack.n_module = stack.n_address = stack.n_function = stack.n_file = stack.n_line = N_FRAMES;
    stack.module = zeros;
    stack.address = addresses;
    stack.function = stack.file = stack.line = ids;
    define(load, id, (Gmd__Definition){.body_case = GMD__DEFINITION__BODY_STACK, .stack = &stack});

    Gmd__Site site = GMD__SITE__INIT;
    site.gpu = 1;
    site.kind = GMD__KIND__KIND_ALLOCATION;
    site.stack = id;
    define(load, id, (Gmd__Definition){.body_case = GMD__DEFINITION__BODY_SITE, .site = &site});

    Gmd__Work work = GMD__WORK__INIT;
    work.gpu = 1;
    work.name = id;
    define(load, id, (Gmd__Definition){.body_case = GMD__DEFINITION__BODY_WORK, .work = &work});
}

static void introduce(struct load *load)
{
    struct gmd_socket_paths paths;
    size_t index;
    check(getenv("GPUMEM_SOCKET") && gmd_socket_paths_init(&paths, NULL) == 0, "GPUMEM_SOCKET");
    load->fd = gmd_socket_connect(&paths, &index);
    check(load->fd >= 0 && fcntl(load->fd, F_SETFL, 0) == 0, "connect");

    Gmd__Hello hello = GMD__HELLO__INIT;
    hello.instance = hello.started_ns = gmd_now_ns();
    hello.run = load->run;
    send_report(load, (Gmd__Report){.body_case = GMD__REPORT__BODY_HELLO, .hello = &hello});

    Gmd__Gpu gpu = GMD__GPU__INIT;
    gpu.uuid = "GPU-00000000-0000-0000-0000-000000000000";
    define(load, 1, (Gmd__Definition){.body_case = GMD__DEFINITION__BODY_GPU, .gpu = &gpu});
    for (uint32_t id = 1; id <= N_SITES; id++)
        define_site(load, id);

    Gmd__Site site = GMD__SITE__INIT;
    site.gpu = 1;
    site.kind = GMD__KIND__KIND_FOOTPRINT;
    if (load->has_footprint)
        define(load, FOOTPRINT_SITE,
               (Gmd__Definition){.body_case = GMD__DEFINITION__BODY_SITE, .site = &site});
}

/* The batch's columns have room. */
static void add_record(Gmd__MemoryBatch *batch, uint64_t delta_ns, Gmd__Op op, uint32_t site,
                       uint64_t bytes, int64_t address_delta)
{
    batch->delta_ns[batch->n_delta_ns++] = delta_ns;
    batch->op[batch->n_op++] = op;
    batch->site[batch->n_site++] = site;
    batch->bytes[batch->n_bytes++] = bytes;
    batch->address_delta[batch->n_address_delta++] = address_delta;
}

static void change_footprint(struct load *load, Gmd__MemoryBatch *batch, uint64_t change_bytes)
{
    if (load->footprint_bytes)
        add_record(batch, 0, GMD__OP__OP_FREE, FOOTPRINT_SITE, load->footprint_bytes, 0);
    load->footprint_bytes = GMD_MAX(load->footprint_bytes, CONTEXT_BYTES) + change_bytes;
    add_record(batch, 0, GMD__OP__OP_ALLOCATE, FOOTPRINT_SITE, load->footprint_bytes, 0);
}

/* With frees_too, every second record frees what the one before it allocated. */
static void send_memory(struct load *load, size_t n, bool frees_too)
{
    static uint64_t deltas[3 * BATCH_RECORDS], sizes[3 * BATCH_RECORDS];
    static uint32_t ops[3 * BATCH_RECORDS], sites[3 * BATCH_RECORDS];
    static int64_t addresses[3 * BATCH_RECORDS];
    static uint32_t random_state;
    Gmd__MemoryBatch batch = GMD__MEMORY_BATCH__INIT;

    batch.delta_ns = deltas;
    batch.op = ops;
    batch.site = sites;
    batch.bytes = sizes;
    batch.address_delta = addresses;
    for (size_t i = 0; i < n; i++) {
        bool is_free = frees_too && i % 2 == 1;
        if (!is_free)
            random_state = random_state * 1664525U + 1013904223U;
        uint64_t bytes = 512 + (random_state >> 8);
        add_record(&batch, 20, is_free ? GMD__OP__OP_FREE : GMD__OP__OP_ALLOCATE,
                   1 + (random_state >> 16) % N_SITES, bytes, is_free ? 0 : (int32_t)random_state);
        if (load->has_footprint)
            change_footprint(load, &batch, is_free ? 0 - bytes : bytes);
    }
    batch.base_ns = gmd_now_ns();
    send_report(load, (Gmd__Report){.body_case = GMD__REPORT__BODY_MEMORY, .memory = &batch});
}

static void send_activity(struct load *load, size_t n)
{
    static uint64_t durations[BATCH_RECORDS], zeros[BATCH_RECORDS];
    static uint32_t works[BATCH_RECORDS], ones[BATCH_RECORDS], widths[BATCH_RECORDS];
    static int64_t starts[BATCH_RECORDS];

    for (size_t i = 0; i < n; i++) {
        starts[i] = 4000;
        durations[i] = 2000 + i;
        works[i] = 1 + (uint32_t)i % N_SITES;
        ones[i] = 1;
        widths[i] = 256;
    }
    Gmd__ActivityBatch batch = GMD__ACTIVITY_BATCH__INIT;
    batch.base_ns = gmd_now_ns();
    batch.n_start_delta_ns = batch.n_duration_ns = batch.n_work = batch.n_stream = batch.n_bytes =
        n;
    batch.n_grid_x = batch.n_grid_y = batch.n_grid_z = n;
    batch.n_block_x = batch.n_block_y = batch.n_block_z = n;
    batch.start_delta_ns = starts;
    batch.duration_ns = durations;
    batch.work = works;
    batch.bytes = zeros;
    batch.grid_x = batch.block_x = widths;
    batch.stream = batch.grid_y = batch.grid_z = batch.block_y = batch.block_z = ones;
    send_report(load, (Gmd__Report){.body_case = GMD__REPORT__BODY_ACTIVITY, .activity = &batch});
}

static void send_records(struct load *load, uint64_t n_records, bool frees_too)
{
    while (n_records > 0) {
        size_t n = GMD_MIN(n_records, BATCH_RECORDS);
        if (frees_too && load->is_activity)
            send_activity(load, n);
        else
            send_memory(load, n, frees_too);
        n_records -= n;
    }
}

/* Reports are applied in order, so an Ack means that all before it have been. */
static void wait_until_applied(struct load *load)
{
    Gmd__Measure measure = GMD__MEASURE__INIT;
    send_report(load, (Gmd__Report){.body_case = GMD__REPORT__BODY_MEASURE, .measure = &measure});

    for (bool is_ack = false; !is_ack;) {
        uint8_t data[1024];
        check(recv(load->fd, data, GMD_FRAME_HEADER_BYTES, MSG_WAITALL) > 0, "receive");
        size_t size_bytes = GMD_MIN((size_t)(data[0] | data[1] << 8), sizeof(data));
        check(recv(load->fd, data, size_bytes, MSG_WAITALL) > 0, "receive");
        Gmd__Reply *reply = gmd__reply__unpack(NULL, size_bytes, data);
        check(reply, "unpack");
        if (reply->body_case == GMD__REPLY__BODY_REFUSAL)
            check(false, reply->refusal->message);
        is_ack = reply->body_case == GMD__REPLY__BODY_ACK;
        gmd__reply__free_unpacked(reply, NULL);
    }
}

static void run_injector(struct load *load, int done_fd)
{
    introduce(load);
    send_records(load, load->n_live, false);
    send_records(load, load->n_records & ~UINT64_C(1), true);
    wait_until_applied(load);
    check(write(done_fd, "", 1) == 1, "write");
    close(done_fd);

    /* A thousand wake-ups every 20 ms would measure the generator, so small rates send less often.
     */
    uint64_t n = GMD_MAX(load->rate * PERIOD_NS / GMD_SECOND, BATCH_RECORDS / 4) & ~UINT64_C(1);
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    int period_ms = load->rate ? (int)(n * 1000 / load->rate) : -1;
    while (poll(&input, 1, period_ms) == 0)
        send_records(load, n, true);
    _exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
    if (argc != 6 && argc != 7) {
        fputs("usage: gpumemd-load memory|footprint|activity PROCESSES LIVE RECORDS RATE "
              "[JOB_SIZE]\n",
              stderr);
        return 2;
    }
    struct load load = {.is_activity = strcmp(argv[1], "activity") == 0,
                        .has_footprint = strcmp(argv[1], "footprint") == 0,
                        .n_processes = strtoull(argv[2], NULL, 10),
                        .n_live = strtoull(argv[3], NULL, 10),
                        .n_records = strtoull(argv[4], NULL, 10),
                        .rate = strtoull(argv[5], NULL, 10)};
    unsigned long long job_size = argc == 7 ? strtoull(argv[6], NULL, 10) : 0;
    int done[2];
    check(pipe(done) == 0, "pipe");
    for (uint64_t i = 0; i < load.n_processes; i++) {
        if (job_size > 0)
            snprintf(load.run, sizeof(load.run), "%llu", i / job_size);
        pid_t child = fork();
        check(child >= 0, "fork");
        if (child == 0)
            run_injector(&load, done[1]);
    }
    close(done[1]);

    uint64_t n_done = 0;
    for (char byte; read(done[0], &byte, 1) == 1;)
        n_done++;
    puts(n_done == load.n_processes ? "applied" : "failed");
    fflush(stdout);

    int failures = 0;
    for (int status; wait(&status) > 0;)
        failures |= status;
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
