/*
 * Each process owns one row of a shared file, and holds two byte locks for it: one while it claims
 * the row, and one that says the row is live. They are open-file-description locks kept by the
 * mapping alone, so they survive a job that closes every descriptor, are not passed to a forked
 * child, and go at exec or death, as the driver's memory does.
 */
#include "node.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "pid.h"
#include "settings.h"

struct row {
    struct sim_pid process;
    _Atomic uint64_t bytes[SIM_GPUS_MAX];
    atomic_int n_contexts[SIM_GPUS_MAX];
    _Atomic uint64_t last_work_ns[SIM_GPUS_MAX];
    _Atomic enum sim_run_state run_state;
    atomic_bool has_cupti;
};

struct table {
    struct row rows[SIM_PROCESSES_MAX]; /* Filled from the front; an unused one has PID 0. */
};

static struct table *table;
static struct row *own_row;

static struct flock row_lock(size_t row, bool live)
{
    return (struct flock){.l_type = F_WRLCK, .l_start = (off_t)(2 * row + live), .l_len = 1};
}

static bool take_lock(int fd, size_t row, bool live)
{
    struct flock lock = row_lock(row, live);
    return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

static bool is_live(int fd, size_t row)
{
    struct flock lock = row_lock(row, true);
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static int create_table(void)
{
    char path[PATH_MAX];
    if (!sim_shared_path(path, "processes"))
        return memfd_create("processes", MFD_CLOEXEC);

    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return open(path, O_RDWR | O_CLOEXEC);
    fchmod(fd, 0666); /* Jobs of other users share it. */
    return fd;
}

static bool claim_row(int fd)
{
    if (ftruncate(fd, sizeof(*table)) < 0)
        return false;
    table = mmap(NULL, sizeof(*table), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (table == MAP_FAILED)
        return false;
    madvise(table, sizeof(*table), MADV_DONTFORK);

    for (size_t i = 0; i < SIM_PROCESSES_MAX; i++) {
        if (!take_lock(fd, i, false))
            continue;
        own_row = &table->rows[i];
        *own_row = (struct row){.process = sim_pid_self()};
        return take_lock(fd, i, true);
    }
    return false;
}

bool sim_node_join(void)
{
    int saved_errno = errno;
    int fd = create_table();
    bool joined = fd >= 0 && claim_row(fd);
    if (fd >= 0)
        close(fd);
    errno = saved_errno;
    return joined;
}

static size_t list_holders(int fd, int gpu, struct sim_holder *out)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || (size_t)status.st_size < sizeof(struct table))
        return 0;
    struct table *view = mmap(NULL, sizeof(*view), PROT_READ, MAP_SHARED, fd, 0);
    if (view == MAP_FAILED)
        return 0;

    size_t n = 0;
    for (size_t i = 0; i < SIM_PROCESSES_MAX; i++) {
        struct row *row = &view->rows[i];
        if (!row->bytes[gpu] || row->run_state == SIM_CHECKPOINTED || !is_live(fd, i))
            continue;
        out[n] = (struct sim_holder){sim_pid_translate(&row->process), row->bytes[gpu],
                                     row->last_work_ns[gpu], row->n_contexts[gpu] > 0};
        n += out[n].bytes != 0;
    }
    munmap(view, sizeof(*view));
    return n;
}

size_t sim_node_holders(int gpu, struct sim_holder out[SIM_PROCESSES_MAX])
{
    char path[PATH_MAX];
    if (!sim_shared_path(path, "processes")) {
        if (!own_row)
            return 0;
        out[0] = (struct sim_holder){.pid = own_row->process.pid, .bytes = own_row->bytes[gpu]};
        return 1;
    }

    int saved_errno = errno;
    size_t n = 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        n = list_holders(fd, gpu, out);
        close(fd);
    }
    errno = saved_errno;
    return n;
}

uint64_t sim_node_used_bytes(int gpu)
{
    struct sim_holder holders[SIM_PROCESSES_MAX];
    uint64_t bytes = 0;
    for (size_t i = sim_node_holders(gpu, holders); i > 0; i--)
        bytes += holders[i - 1].bytes;
    return bytes;
}

/* Needs no system call, but counts the dead too. */
static uint64_t at_most_used_bytes(int gpu)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < SIM_PROCESSES_MAX && table->rows[i].process.pid; i++)
        bytes += table->rows[i].bytes[gpu];
    return bytes;
}

bool sim_node_charge(int gpu, uint64_t bytes)
{
    uint64_t total_bytes = sim_gpu_total_bytes();
    if (bytes > total_bytes)
        return false;
    if (at_most_used_bytes(gpu) + bytes > total_bytes &&
        sim_node_used_bytes(gpu) + bytes > total_bytes)
        return false;
    own_row->bytes[gpu] += bytes;
    return true;
}

void sim_node_refund(int gpu, uint64_t bytes)
{
    own_row->bytes[gpu] -= bytes;
}

void sim_node_count_contexts(int gpu, int change)
{
    own_row->n_contexts[gpu] += change;
}

void sim_node_note_work(int gpu)
{
    own_row->last_work_ns[gpu] = gmd_clock_ns(CLOCK_MONOTONIC_COARSE);
}

enum sim_run_state sim_node_run_state(void)
{
    return own_row->run_state;
}

static struct row *find_row(uint32_t pid)
{
    for (size_t i = 0; table && i < SIM_PROCESSES_MAX && table->rows[i].process.pid; i++)
        if (sim_pid_translate(&table->rows[i].process) == pid)
            return &table->rows[i];
    return NULL;
}

bool sim_node_change_run_state(uint32_t pid, enum sim_run_state from, enum sim_run_state to)
{
    struct row *row = find_row(pid);
    return row && atomic_compare_exchange_strong(&row->run_state, &from, to);
}

void sim_node_note_cupti(void)
{
    if (!own_row->has_cupti)
        own_row->has_cupti = true;
}

bool sim_node_has_cupti(uint32_t pid)
{
    const struct row *row = find_row(pid);
    return row && row->has_cupti;
}
