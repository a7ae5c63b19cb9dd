#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <sys/socket.h>
#include <unistd.h>

#include "common/units.h"
#include "daemon/client/channel.h"
#include "daemon/core/core.h"

#define QUOTA_BYTES GMD_MIB

/* Returns how many bytes the socket took. */
static size_t fill(int fd)
{
    static const uint8_t data[32 * GMD_KIB];
    size_t sent_bytes = 0;

    for (ssize_t n; (n = write(fd, data, sizeof(data))) > 0;)
        sent_bytes += (size_t)n;
    return sent_bytes;
}

static void test_reading_ahead_frees_the_socket_and_leaves_room_for_the_answer(void **state)
{
    (void)state;
    /* Static, as a channel is closed only with the daemon's threads. No callback may be called. */
    static const struct gmd_channel_callbacks callbacks;
    static uv_loop_t loop;
    static struct gmd_turns turns;
    static struct gmd_quotas quotas;
    static struct gmd_channel_queue queue;
    static struct gmd_channel channel;
    struct gmd_config config = {.max_user_descriptors = 8,
                                .max_user_buffer_bytes = QUOTA_BYTES,
                                .max_buffer_bytes = 4 * QUOTA_BYTES};
    struct gmd_error error;
    int fds[2];

    assert_int_equal(uv_loop_init(&loop), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    gmd_quotas_init(&quotas, &config, 1024);
    gmd_turns_init(&turns, &loop, NULL, NULL);
    gmd_channel_queue_init(&queue, &turns);
    struct gmd_user *user = gmd_quotas_user(&quotas, 1);
    assert_int_equal(gmd_channel_init(&channel, &loop, fds[0], user, &queue, &callbacks, &error),
                     0);

    for (int i = 0; i < 64 && fill(fds[1]) > 0; i++)
        gmd_channel_queue_read_ahead(&queue);
    gmd_channel_queue_read_ahead(&queue);
    assert_true(channel.is_queued);
    assert_true(channel.input.size_bytes >= QUOTA_BYTES / 2);
    assert_int_equal(quotas.n_refused[GMD_RESOURCE_BUFFER_BYTES], 0);

    struct gmd_charge answer = {.user = user, .resource = GMD_RESOURCE_BUFFER_BYTES};
    assert_int_equal(gmd_charge_set(&answer, QUOTA_BYTES / 2, &error), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_reading_ahead_frees_the_socket_and_leaves_room_for_the_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
