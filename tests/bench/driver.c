/*
 * bench-driver [SOCKET]: reads requests of the form "NAME COUNT" from the socket, or from stdin,
 * and answers each with one line of JSON. It stays alive between requests, so that a caller can
 * take turns between several copies that run under different tools.
 */
#include <inttypes.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/common.h"
#include "workloads.h"

static const struct workload {
    const char *name;
    void (*run)(struct gmd_bench *bench, uint64_t n);
    bool has_threads;
} workloads[] = {
    {"launch", gmd_bench_launch, false},
    {"graph", gmd_bench_graph_kernel, false},
    {"async", gmd_bench_async_pair, false},
    {"async-threads", gmd_bench_async_pair_8_threads, true},
    {"malloc-small", gmd_bench_small_pair, false},
    {"malloc-large", gmd_bench_large_pair, false},
};

static uint64_t resident_bytes(void)
{
    char line[256] = "";
    FILE *file = fopen("/proc/self/statm", "re");

    if (!file || !fgets(line, sizeof line, file) || !strchr(line, ' ')) {
        perror("bench-driver: /proc/self/statm");
        exit(1);
    }
    fclose(file);
    return strtoull(strchr(line, ' '), NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
}

/* Only this thread is pinned, and only meanwhile: a tool's own threads keep the other CPUs. */
static uint64_t time_ns(const struct workload *workload, struct gmd_bench *bench, uint64_t n)
{
    cpu_set_t allowed;
    cpu_set_t one;
    int cpu = CPU_SETSIZE - 1;

    sched_getaffinity(0, sizeof allowed, &allowed);
    while (cpu > 0 && !CPU_ISSET(cpu, &allowed))
        cpu--;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    if (!workload->has_threads)
        sched_setaffinity(0, sizeof one, &one);

    uint64_t start_ns = gmd_now_ns();
    workload->run(bench, n);
    uint64_t elapsed_ns = gmd_now_ns() - start_ns;

    sched_setaffinity(0, sizeof allowed, &allowed);
    return elapsed_ns;
}

static const struct workload *parse_request(char *line, uint64_t *out_n)
{
    char *space = strchr(line, ' ');

    if (!space)
        return NULL;
    *space = '\0';
    *out_n = strtoull(space + 1, NULL, 10);
    for (size_t i = 0; i < GMD_COUNT(workloads); i++) {
        if (*out_n > 0 && strcmp(line, workloads[i].name) == 0)
            return &workloads[i];
    }
    return NULL;
}

static void talk_through(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0) {
        perror(path);
        exit(1);
    }
    dup2(fd, STDIN_FILENO);
    dup2(fd, STDOUT_FILENO);
    close(fd);
}

static void answer(uint64_t elapsed_ns, uint64_t n)
{
    printf("{\"pid\": %d, \"us\": %.4f, \"host_bytes\": %" PRIu64 ", \"gpu_bytes\": %" PRIu64 "}\n",
           getpid(), (double)elapsed_ns / 1e3 / (double)n, resident_bytes(),
           gmd_bench_gpu_used_bytes());
    fflush(stdout);
}

int main(int argc, char **argv)
{
    struct gmd_bench bench;
    char line[128];

    if (argc > 1)
        talk_through(argv[1]);

    uint64_t start_ns = gmd_now_ns();
    gmd_bench_init(&bench);
    answer(gmd_now_ns() - start_ns, 1);

    while (fgets(line, sizeof line, stdin)) {
        uint64_t n;
        const struct workload *workload = parse_request(line, &n);
        if (!workload) {
            fputs("bench-driver: expected a request such as \"launch 10000\"\n", stderr);
            return 2;
        }
        answer(time_ns(workload, &bench, n), n);
    }
    return 0;
}
