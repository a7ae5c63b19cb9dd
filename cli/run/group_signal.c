#include "cli/run/group_signal.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"

#define ANSWER_LIMIT_MS 1000
/* A program that signals processes one by one may not have reached the outside_group yet. */
#define OUTSIDER_WAIT_NS (50 * GMD_MS)

struct listener {
    pid_t pid;
    int fd;
};

struct question {
    int signal_number;
    pid_t sender;
    uint64_t wait_ns;
};

enum answer {
    IN_DOUBT, /* No answer, or an older signal is pending, which would hide this one. */
    NOTHING_SEEN,
    SENDER_SEEN,
};

static struct listener in_group;
static struct listener outside_group;
static volatile sig_atomic_t are_usable;

static _Noreturn void serve(int fd)
{
    struct question question;

    prctl(PR_SET_NAME, "gpumem-signals");
    while (read(fd, &question, sizeof(question)) == sizeof(question)) {
        sigset_t wanted;
        siginfo_t info;
        struct timespec wait = gmd_timespec(question.wait_ns);
        sigemptyset(&wanted);
        sigaddset(&wanted, question.signal_number);

        enum answer answer = IN_DOUBT;
        if (sigtimedwait(&wanted, &info, &wait) < 0)
            answer = errno == EAGAIN ? NOTHING_SEEN : IN_DOUBT;
        else if (info.si_pid == question.sender)
            answer = SENDER_SEEN;
        send(fd, &answer, sizeof(answer), MSG_NOSIGNAL);
    }
    _exit(0);
}

static bool start(struct listener *listener, char **job_argv)
{
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) < 0)
        return false;

    pid_t pid = fork();
    if (pid == 0) {
        close(fds[0]);
        /* So that a search for the job's command line does not find a listener. */
        for (char **word = job_argv; *word; word++)
            memset(*word, 0, strlen(*word));
        serve(fds[1]);
    }
    close(fds[1]);
    if (pid < 0)
        close(fds[0]);
    else
        *listener = (struct listener){.pid = pid, .fd = fds[0]};
    return pid > 0;
}

void gmd_group_signal_start(char **job_argv)
{
    /* In this order, a sweep up or down the PIDs meets the outside_group between us and the
     * in_group. */
    are_usable = start(&outside_group, job_argv) && setpgid(outside_group.pid, 0) == 0 &&
                 start(&in_group, job_argv);
}

static enum answer ask(const struct listener *listener, const siginfo_t *info, uint64_t wait_ns)
{
    struct question question = {info->si_signo, info->si_pid, wait_ns};
    enum answer answer;

    if (send(listener->fd, &question, sizeof(question), MSG_NOSIGNAL) == sizeof(question) &&
        poll(&(struct pollfd){.fd = listener->fd, .events = POLLIN}, 1, ANSWER_LIMIT_MS) > 0 &&
        read(listener->fd, &answer, sizeof(answer)) == sizeof(answer))
        return answer;

    /* A late answer would be taken for that of the next question. */
    are_usable = false;
    return IN_DOUBT;
}

bool gmd_group_signal_matches(const siginfo_t *info)
{
    return are_usable && ask(&in_group, info, 0) == SENDER_SEEN &&
           ask(&outside_group, info, OUTSIDER_WAIT_NS) == NOTHING_SEEN;
}

static void stop(struct listener *listener)
{
    if (listener->pid == 0)
        return;
    kill(listener->pid, SIGKILL);
    waitpid(listener->pid, NULL, 0);
    close(listener->fd);
    listener->pid = 0;
}

void gmd_group_signal_stop(void)
{
    are_usable = false;
    stop(&in_group);
    stop(&outside_group);
}
