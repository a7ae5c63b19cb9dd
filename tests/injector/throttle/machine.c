#include "machine.h"

#include <stdlib.h>

#include "common/common.h"

#define EPOCH_NS (1000 * GMD_SECOND)
#define NEVER UINT64_MAX
#define LAUNCH_NS (5 * US)
#define SLICE_NS (2120 * US) /* These three are an H200's. */
#define SWITCH_NS (150 * US)
#define GAP_NS 1100U
#define QUEUE_DEPTH 1024U
#define BUFFER_RECORDS 600U
#define FLUSH_PERIOD_NS (100 * GMD_MS)
#define N_KERNELS 131072U /* Queued, or waiting to be reported. */
#define MAX_JOBS 4U

struct kernel {
    struct gmd_gpu_work work;
    const struct phase *phase;
    uint64_t left_ns;
    bool is_last; /* Of its launch. */
};

struct process {
    struct job *job;
    struct gmd_pace pace;
    const struct phase *phase;
    uint32_t n_in_phase;
    uint32_t last_id;
    uint32_t n_queued_launches;
    uint64_t host_ns; /* When it next acts, or NEVER while it waits for the GPU. */
    uint64_t flush_ns;
    bool is_synchronizing;
    struct kernel kernels[N_KERNELS];
    uint64_t n_queued, n_finished, n_reported;
};

struct machine {
    struct process processes[MAX_JOBS];
    size_t n_processes;
    uint64_t now_ns;
    uint64_t from_ns;
    size_t owner;
    uint64_t slice_end_ns;
    struct kernel *running;
    uint64_t gpu_ns; /* When that ends or is suspended. */
};

static bool has_records(const struct job *job, uint64_t now_ns)
{
    return now_ns < EPOCH_NS + job->guest_from_ns || now_ns >= EPOCH_NS + job->guest_to_ns;
}

static struct kernel *kernel_at(struct process *process, uint64_t index)
{
    return &process->kernels[index % N_KERNELS];
}

static void report(struct process *process, const struct kernel *kernel, uint64_t now_ns)
{
    const struct job *job = process->job;
    struct gmd_gpu_work work = kernel->work;

    if (!has_records(job, work.start_ns) || (job->loses_records && work.launch % 3 == 0))
        return;
    work.start_ns = job->has_no_times ? 0 : work.start_ns + (uint64_t)job->clock_skew_ns;
    work.end_ns = job->has_no_times ? 0 : work.end_ns + (uint64_t)job->clock_skew_ns;
    for (; work.stream <= kernel->phase->n_beside; work.stream++, work.launch++)
        gmd_pace_record(&process->pace, &work, now_ns);
}

/* A buffer comes only when all its work is done, and the newest comes first. */
static void flush(struct process *process, uint64_t now_ns)
{
    uint64_t end = process->n_reported;

    while (end < process->n_queued) {
        uint64_t next = GMD_MIN(end + BUFFER_RECORDS, process->n_queued);
        if (next > process->n_finished ||
            kernel_at(process, next - 1)->work.end_ns + process->job->record_delay_ns > now_ns)
            break;
        end = next;
    }
    for (uint64_t to = end; to > process->n_reported;) {
        uint64_t from = to - GMD_MIN(to - process->n_reported, BUFFER_RECORDS);
        for (uint64_t i = from; i < to; i++)
            report(process, kernel_at(process, i), now_ns);
        to = from;
    }
    process->n_reported = end;
    gmd_pace_tick(&process->pace, has_records(process->job, now_ns), now_ns);
    process->flush_ns = now_ns + FLUSH_PERIOD_NS;
}

static void enqueue(struct process *process, uint64_t now_ns)
{
    const struct phase *phase = process->phase;
    uint64_t kind = phase->kind ? phase->kind : 100 + (uint64_t)(phase - process->job->phases);
    uint32_t id = process->last_id + 1;
    uint32_t n_kernels = GMD_MAX(phase->n_nodes, 1);

    for (uint32_t stream = 0; stream <= phase->n_beside; stream++) {
        struct gmd_pace_launch launch = {++process->last_id, kind, phase->n_nodes > 0};
        if (gmd_pace_launch(&process->pace, &launch, now_ns))
            gmd_pace_submitted(&process->pace, launch.id, now_ns + LAUNCH_NS);
    }
    for (uint32_t i = 0; i < n_kernels; i++)
        *kernel_at(process, process->n_queued++) =
            (struct kernel){.work = {.launch = id, .kind = kind},
                            .phase = phase,
                            .left_ns = phase->kernel_ns,
                            .is_last = i + 1 == n_kernels};
    process->n_queued_launches++;
}

static void run_host(struct process *process, uint64_t now_ns)
{
    bool is_full = process->n_queued_launches == QUEUE_DEPTH ||
                   process->n_queued - process->n_finished > N_KERNELS / 2;
    if (is_full || (process->is_synchronizing && process->n_queued_launches > 0)) {
        process->host_ns = NEVER;
        return;
    }
    process->is_synchronizing = false;

    /* As the injector does, it collects records during a pause and just before its end. */
    uint64_t wait_ns = gmd_pace_wait_ns(&process->pace, now_ns);
    if (wait_ns > 0) {
        bool is_last = wait_ns <= 2 * GMD_MS;
        process->host_ns =
            now_ns + (is_last ? wait_ns : GMD_MIN(wait_ns - 2 * GMD_MS, 10 * GMD_MS));
        if (!is_last)
            process->flush_ns = GMD_MIN(process->flush_ns, process->host_ns + 200 * US);
        return;
    }

    enqueue(process, now_ns);
    if (++process->n_in_phase == process->phase->n_launches) {
        process->is_synchronizing = process->phase->waits;
        process->n_in_phase = 0;
        process->phase = process->phase[1].n_launches ? process->phase + 1 : process->job->phases;
    }
    process->host_ns = now_ns + LAUNCH_NS + process->phase->host_ns;
}

static void finish_kernel(struct machine *machine)
{
    struct process *process = &machine->processes[machine->owner];
    struct kernel *kernel = kernel_at(process, process->n_finished++);

    kernel->work.end_ns = machine->now_ns;
    process->n_queued_launches -= kernel->is_last;
    if (process->host_ns == NEVER)
        process->host_ns = machine->now_ns;
    if (machine->now_ns >= machine->from_ns)
        process->job->done += (double)kernel->phase->kernel_ns;
}

static void run_gpu(struct machine *machine)
{
    if (machine->running && machine->running->left_ns == 0)
        finish_kernel(machine);
    machine->running = NULL;
    machine->gpu_ns = NEVER;

    size_t first = machine->owner + (machine->now_ns >= machine->slice_end_ns);
    for (size_t i = 0; i < machine->n_processes && !machine->running; i++) {
        size_t next = (first + i) % machine->n_processes;
        struct process *process = &machine->processes[next];
        if (process->n_finished == process->n_queued)
            continue;

        struct kernel *kernel = kernel_at(process, process->n_finished);
        uint64_t start_ns = machine->now_ns + (next == machine->owner ? GAP_NS : SWITCH_NS);
        if (next != machine->owner || start_ns >= machine->slice_end_ns)
            machine->slice_end_ns = start_ns + SLICE_NS;
        if (kernel->work.start_ns == 0)
            kernel->work.start_ns = start_ns;
        machine->gpu_ns = GMD_MIN(start_ns + kernel->left_ns, machine->slice_end_ns);
        kernel->left_ns -= machine->gpu_ns - start_ns;
        machine->owner = next;
        machine->running = kernel;
    }
}

static void step(struct machine *machine)
{
    uint64_t next_ns = NEVER;

    for (size_t i = 0; i < machine->n_processes; i++) {
        if (machine->processes[i].flush_ns <= machine->now_ns)
            flush(&machine->processes[i], machine->now_ns);
        if (machine->processes[i].host_ns <= machine->now_ns)
            run_host(&machine->processes[i], machine->now_ns);
    }
    if (!machine->running || machine->gpu_ns <= machine->now_ns)
        run_gpu(machine);
    for (size_t i = 0; i < machine->n_processes; i++) {
        next_ns = GMD_MIN(next_ns, machine->processes[i].host_ns);
        next_ns = GMD_MIN(next_ns, machine->processes[i].flush_ns);
    }
    machine->now_ns = GMD_MIN(next_ns, machine->gpu_ns);
}

void machine_run(struct job *jobs, size_t n_jobs, uint64_t from_ns, uint64_t to_ns)
{
    struct machine *machine = calloc(1, sizeof(*machine));
    if (!machine || n_jobs > MAX_JOBS)
        abort();

    machine->n_processes = n_jobs;
    machine->now_ns = EPOCH_NS;
    machine->from_ns = EPOCH_NS + from_ns;
    for (size_t i = 0; i < n_jobs; i++) {
        struct process *process = &machine->processes[i];
        process->job = &jobs[i];
        process->phase = jobs[i].phases;
        process->host_ns = EPOCH_NS + i * US;
        jobs[i].done = 0;
        gmd_pace_init(&process->pace);
        gmd_pace_set_share(&process->pace, jobs[i].percent * GMD_PACE_WHOLE / 100, EPOCH_NS);
    }

    while (machine->now_ns < EPOCH_NS + to_ns)
        step(machine);

    for (size_t i = 0; i < n_jobs; i++) {
        jobs[i].done /= (double)(to_ns - from_ns);
        gmd_pace_deinit(&machine->processes[i].pace);
    }
    free(machine);
}
