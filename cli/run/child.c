#include "cli/run/child.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/base/message.h"
#include "cli/run/environment.h"
#include "cli/run/group_signal.h"
#include "common/clock.h"
#include "common/common.h"

#define SIGNAL_STATUS_BASE 128

static const int passed_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                     SIGUSR2, SIGALRM, SIGXCPU, SIGWINCH};

static volatile sig_atomic_t job_pid;

static bool job_got_it_too(int signal_number, const siginfo_t *info)
{
    if (gmd_group_signal_matches(info) && getpgid(job_pid) == getpgrp())
        return true;

    /* A job that signals its own group must not hear the echo. */
    if (info->si_code != SI_KERNEL)
        return info->si_pid == job_pid;

    /* A terminal signals its whole foreground group, but tells only the leader of a hangup. */
    bool is_from_terminal = signal_number == SIGINT || signal_number == SIGQUIT ||
                            signal_number == SIGWINCH ||
                            (signal_number == SIGHUP && getsid(0) != getpid());
    return is_from_terminal && getpgid(job_pid) == getpgrp();
}

static void pass_on(int signal_number, siginfo_t *info, void *context)
{
    (void)context;
    int saved_errno = errno;
    if (job_pid > 0 && !job_got_it_too(signal_number, info))
        kill(job_pid, signal_number);
    errno = saved_errno;
}

static void take_over_signals(void)
{
    struct sigaction action = {.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < GMD_COUNT(passed_signals); i++)
        sigaction(passed_signals[i], &action, NULL);

    /* A closed stderr or a capture that grows too large must not cost the job's exit status. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

static _Noreturn void become_job(int gate_fd, char **argv, json_object *variables)
{
    char go;
    if (read(gate_fd, &go, 1) != 1)
        _exit(GMD_EXIT_FAILURE);

    gmd_environment_apply(variables);
    execvp(argv[0], argv);

    int error = errno;
    send(gate_fd, &error, sizeof(error), MSG_NOSIGNAL);
    _exit(GMD_EXIT_FAILURE);
}

int gmd_child_prepare(struct gmd_child *job, char **argv, json_object *variables, bool keeps_stdout)
{
    int gate[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) < 0)
        return -errno;

    sigset_t all;
    sigset_t mask;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &mask);
    /* An ignored SIGCHLD would throw the job's status away. The job inherits what we did. */
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);

    pid_t pid = fork();
    if (pid == 0) {
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &mask, NULL);
        close(gate[0]);
        if (keeps_stdout)
            dup2(STDERR_FILENO, STDOUT_FILENO);
        become_job(gate[1], argv, variables);
    }

    int r = pid < 0 ? -errno : 0;
    close(gate[1]);
    if (r == 0) {
        *job = (struct gmd_child){.pid = pid, .gate_fd = gate[0]};
        job_pid = pid;
        /* After the job, so that what they see has reached it too. */
        gmd_group_signal_start(argv);
        take_over_signals();
        sigaddset(&mask, SIGCHLD);
    } else {
        close(gate[0]);
    }
    sigprocmask(SIG_SETMASK, &mask, NULL);
    return r;
}

static void reap(struct gmd_child *job)
{
    /* Before its PID is free for another process. */
    job_pid = 0;
    waitpid(job->pid, &job->wait_status, 0);
    gmd_group_signal_stop();
    /* Other signals stay harmless, so that the summary gets out. Ctrl-C need not wait for it. */
    signal(SIGINT, SIG_DFL);
}

int gmd_child_start(struct gmd_child *job)
{
    int error = 0;
    send(job->gate_fd, "", 1, MSG_NOSIGNAL);
    bool has_failed = read(job->gate_fd, &error, sizeof(error)) == sizeof(error);
    close(job->gate_fd);
    if (has_failed)
        reap(job);
    return has_failed ? -error : 0;
}

void gmd_child_cancel(struct gmd_child *job)
{
    /* The listeners hold copies. */
    shutdown(job->gate_fd, SHUT_WR);
    close(job->gate_fd);
    reap(job);
}

bool gmd_child_wait(struct gmd_child *job, uint64_t wait_ns)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);

    for (uint64_t deadline_ns = gmd_now_ns() + wait_ns;;) {
        siginfo_t info = {0};
        if (waitid(P_PID, (id_t)job->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid) {
            reap(job);
            return true;
        }
        uint64_t now_ns = gmd_now_ns();
        if (now_ns >= deadline_ns)
            return false;
        struct timespec left = gmd_timespec(deadline_ns - now_ns);
        sigtimedwait(&child, NULL, &left);
    }
}

int gmd_child_exit_status(const struct gmd_child *job)
{
    return WIFSIGNALED(job->wait_status) ? SIGNAL_STATUS_BASE + WTERMSIG(job->wait_status)
                                         : WEXITSTATUS(job->wait_status);
}

void gmd_child_forward_death(const struct gmd_child *job)
{
    if (!WIFSIGNALED(job->wait_status))
        return;

    /* Our core file would replace the job's. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    prctl(PR_SET_DUMPABLE, 0);

    int signal_number = WTERMSIG(job->wait_status);
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, signal_number);
    signal(signal_number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    raise(signal_number);
}
