/*
 * Preloaded into gpumemd, it holds up every other reading of the wall clock for 20 ms, as
 * preemption would. The clock is ahead by as many seconds as the link GMD_CLOCK_STEP says.
 */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *out)
{
    static _Thread_local unsigned n_readings;
    const char *link = clock == CLOCK_REALTIME ? getenv("GMD_CLOCK_STEP") : NULL;
    char step[32] = "";

    if (link) {
        syscall(SYS_readlinkat, -1, link, step, sizeof(step) - 1);
        if (n_readings++ % 2 == 0)
            syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 20000000}, NULL);
    }
    int r = (int)syscall(SYS_clock_gettime, clock, out);
    if (r == 0 && link)
        out->tv_sec += strtol(step, NULL, 10);
    return r;
}
