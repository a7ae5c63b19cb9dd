#include "daemon/core/discard.h"

#include <pthread.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/units.h"

#define STACK_BYTES (256 * GMD_KIB)

static void *close_descriptor(void *fd)
{
    close((int)(intptr_t)fd);
    return NULL;
}

/* A thread each, since a pool's few could all be made to wait, and shutdown would wait for them. */
void gmd_discard(int fd)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (pthread_create(&thread, &attributes, close_descriptor, (void *)(intptr_t)fd) != 0)
        close(fd);
    pthread_attr_destroy(&attributes);
}

void gmd_discard_connection(int fd)
{
    int n_unread = 1;

    shutdown(fd, SHUT_RDWR); /* Nothing more can arrive. */
    if (ioctl(fd, FIONREAD, &n_unread) == 0 && n_unread == 0)
        close(fd);
    else
        gmd_discard(fd);
}
