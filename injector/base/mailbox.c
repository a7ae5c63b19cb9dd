#include "injector/base/mailbox.h"

#include <errno.h>
#include <pthread.h>
#include <sys/queue.h>

#include "common/units.h"
#include "injector/base/base.h"
#include "proto/proto.h"

#define MAX_BYTES (256 * GMD_KIB)
#define ACK_WAIT_NS (GMD_ACK_WAIT_MS * GMD_MS)

/* On the stack of the thread that waits. */
struct waiter {
    LIST_ENTRY(waiter) link;
    uint64_t id;
    int64_t driver_bytes;
    bool has_ack;
    struct gmd_wakeup wakeup;
};

struct gmd_wakeup gmd_mailbox_wakeup;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gmd_buffer mail;
static LIST_HEAD(, waiter) waiters;
static uint64_t last_id;
static bool connected;
static bool unresponsive;
static bool awaits_first_ack;

static int post_locked(Gmd__Report *report)
{
    if (!connected)
        return -ENOTCONN;
    if (mail.size_bytes >= MAX_BYTES || gmd_encode_report(&mail, report) < 0)
        return -ENOBUFS;
    gmd_wakeup_signal(&gmd_mailbox_wakeup);
    return 0;
}

int gmd_mailbox_post(Gmd__Report *report)
{
    pthread_mutex_lock(&lock);
    int r = post_locked(report);
    pthread_mutex_unlock(&lock);
    return r;
}

int64_t gmd_mailbox_ask(Gmd__Report *report, uint64_t *id)
{
    struct waiter waiter = {.driver_bytes = -1};

    pthread_mutex_lock(&lock);
    *id = waiter.id = ++last_id;
    bool is_posted = post_locked(report) == 0;
    bool waits = is_posted && !unresponsive;
    if (waits)
        LIST_INSERT_HEAD(&waiters, &waiter, link);
    pthread_mutex_unlock(&lock);
    if (!waits)
        return is_posted ? -1 : GMD_NOT_POSTED;

    bool is_answered = gmd_wakeup_wait(&waiter.wakeup, gmd_now_ns() + ACK_WAIT_NS);

    pthread_mutex_lock(&lock);
    LIST_REMOVE(&waiter, link);
    /* An answer that came in the last instant still shows that the daemon is there. */
    is_answered = is_answered || waiter.wakeup.is_signalled;
    unresponsive = unresponsive || !is_answered;
    pthread_mutex_unlock(&lock);

    if (!is_answered)
        gmd_job_log("the daemon did not answer in time; not waiting for it until it does");
    return waiter.driver_bytes;
}

bool gmd_mailbox_is_connected(void)
{
    pthread_mutex_lock(&lock);
    bool is_connected = connected;
    pthread_mutex_unlock(&lock);
    return is_connected;
}

bool gmd_mailbox_is_heard(void)
{
    pthread_mutex_lock(&lock);
    bool is_heard = connected && !unresponsive;
    pthread_mutex_unlock(&lock);
    return is_heard;
}

bool gmd_mailbox_awaits_first_ack(void)
{
    pthread_mutex_lock(&lock);
    bool awaits = awaits_first_ack && !unresponsive;
    pthread_mutex_unlock(&lock);
    return awaits;
}

void gmd_mailbox_set_connected(bool is_connected)
{
    pthread_mutex_lock(&lock);
    connected = awaits_first_ack = is_connected;
    mail.size_bytes = 0;
    for (struct waiter *waiter = LIST_FIRST(&waiters); waiter; waiter = LIST_NEXT(waiter, link))
        gmd_wakeup_signal(&waiter->wakeup);
    pthread_mutex_unlock(&lock);
}

void gmd_mailbox_take(struct gmd_buffer *out)
{
    pthread_mutex_lock(&lock);
    struct gmd_buffer empty = *out;
    *out = mail;
    mail = empty;
    pthread_mutex_unlock(&lock);
}

void gmd_mailbox_hear(const Gmd__Ack *ack)
{
    pthread_mutex_lock(&lock);
    unresponsive = false;
    awaits_first_ack = awaits_first_ack && !ack;
    for (struct waiter *waiter = LIST_FIRST(&waiters); waiter; waiter = LIST_NEXT(waiter, link)) {
        if (ack && ack->id == waiter->id) {
            waiter->driver_bytes = ack->is_late ? GMD_READING_LATE : ack->driver_bytes;
            waiter->has_ack = true;
            gmd_wakeup_signal(&waiter->wakeup);
        }
    }
    pthread_mutex_unlock(&lock);
}

bool gmd_mailbox_has_waiters(void)
{
    pthread_mutex_lock(&lock);
    bool has_waiters = false;
    for (struct waiter *waiter = LIST_FIRST(&waiters); waiter; waiter = LIST_NEXT(waiter, link))
        has_waiters = has_waiters || !waiter->has_ack;
    pthread_mutex_unlock(&lock);
    return has_waiters;
}
