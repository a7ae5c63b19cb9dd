/* Threads beside the main one, which may make calls that hang. */
#ifndef GMD_THREAD_H
#define GMD_THREAD_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

#include "common/clock.h"

/* It takes no signals: those are for the main thread. Returns 0 or a negative errno. */
static inline int gmd_thread_start(pthread_t *out, const char *name, void *(*run)(void *),
                                   void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int r = -pthread_create(out, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (r == 0)
        pthread_setname_np(*out, name);
    return r;
}

/* Returns false if the thread has not ended within the limit. */
static inline bool gmd_thread_join(pthread_t thread, uint64_t limit_ns)
{
    struct timespec deadline = gmd_timespec(gmd_clock_ns(CLOCK_REALTIME) + limit_ns);
    return pthread_timedjoin_np(thread, NULL, &deadline) == 0;
}

#endif
