#include "cli/doctor/probe.h"

#include <cuda.h>
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/run/environment.h"
#include "common/clock.h"
#include "common/cupti_search.h"

#define EXIT_LIMIT_NS (5 * GMD_SECOND)

#define SAY(field, ...) snprintf((field), sizeof(field), __VA_ARGS__)

/* The child's. */
static struct gmd_probe_facts facts;
static int parent_fd;
static void *driver;

static void reach(enum gmd_probe_stage stage)
{
    facts.stage = stage;
    send(parent_fd, &facts, sizeof(facts), MSG_NOSIGNAL);
}

static _Noreturn void give_up(void)
{
    reach(facts.stage);
    exit(GMD_EXIT_FAILURE);
}

static void *find(const char *name)
{
    void *function = dlsym(driver, name);
    if (!function) {
        SAY(facts.failure, "libcuda.so.1 lacks %s", name);
        give_up();
    }
    return function;
}

/* cuda.h renames some functions to their _v2 forms, and the look-up follows it. */
#define NAME_OF(function) #function
#define FIND(function) ((__typeof__(function) *)find(NAME_OF(function)))
#define CALL(function, ...) require(FIND(function)(__VA_ARGS__), #function)

static void require(CUresult result, const char *call)
{
    if (result == CUDA_SUCCESS)
        return;
    const char *name = NULL;
    FIND(cuGetErrorName)(result, &name);
    SAY(facts.failure, "%s failed with %s (%d)", call, name ? name : "an error", (int)result);
    facts.result = (int)result;
    give_up();
}

static int note_cupti(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    bool is_cupti = strstr(object->dlpi_name, "/libcupti") != NULL;
    if (is_cupti)
        SAY(facts.cupti_path, "%s", object->dlpi_name);
    return is_cupti;
}

/* Loads the copy that the injector would, and starts nothing: the hooks stay a job's default. */
static void load_cupti(const char *injector)
{
    char *folder = gmd_sprintf("%.*s", (int)(basename(injector) - injector), injector);

    gmd_cupti_search(&(struct gmd_cupti_hints){.driver_version = facts.driver_version,
                                               .own_folder = *folder ? folder : NULL});
    free(folder);
    dl_iterate_phdr(note_cupti, NULL);
}

static void look_at_libraries(void)
{
    /* The driver says nothing of an injector that it could not load. */
    const char *injector = getenv(GMD_INJECTION_VARIABLE);
    if (injector && *injector && !dlopen(injector, RTLD_NOW | RTLD_LOCAL))
        SAY(facts.injector_failure, "%s", dlerror());

    if (!dl_iterate_phdr(note_cupti, NULL) && injector && !facts.injector_failure[0])
        load_cupti(injector);
    void *cupti = facts.cupti_path[0] ? dlopen(facts.cupti_path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    int (*get_version)(uint32_t *) = cupti ? dlsym(cupti, "cuptiGetVersion") : NULL;
    if (get_version)
        get_version(&facts.cupti_version);
}

static _Noreturn void be_a_job(void)
{
    driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!driver) {
        SAY(facts.failure, "%s", dlerror());
        give_up();
    }
    CALL(cuDriverGetVersion, &facts.driver_version);
    reach(GMD_PROBE_STARTING);

    CUdevice device = 0;
    CALL(cuInit, 0);
    CALL(cuDeviceGetCount, &facts.n_gpus);
    CALL(cuDeviceGet, &device, 0);
    CALL(cuDeviceGetName, facts.gpu_name, sizeof(facts.gpu_name) - 1, device);
    look_at_libraries();
    reach(GMD_PROBE_ALLOCATING);

    CUcontext context = NULL;
    CUdeviceptr kept = 0;
    CUdeviceptr freed = 0;
    CALL(cuDevicePrimaryCtxRetain, &context, device);
    CALL(cuCtxSetCurrent, context);
    CALL(cuMemAlloc, &kept, GMD_PROBE_KEPT_BYTES);
    CALL(cuMemAlloc, &freed, GMD_PROBE_FREED_BYTES);
    CALL(cuMemFree, freed);
    reach(GMD_PROBE_DONE);

    char byte;
    while (read(parent_fd, &byte, 1) < 0 && errno == EINTR)
        continue;
    CALL(cuMemFree, kept);
    exit(GMD_EXIT_OK);
}

/* Returns 1 with new facts, 0 if the child has gone, or -ETIMEDOUT. */
static int receive(struct gmd_probe *probe, struct gmd_probe_facts *out, uint64_t deadline_ns)
{
    for (uint64_t now_ns; (now_ns = gmd_now_ns()) < deadline_ns;) {
        struct timespec left = gmd_timespec(deadline_ns - now_ns);
        if (ppoll(&(struct pollfd){.fd = probe->fd, .events = POLLIN}, 1, &left, NULL) > 0)
            return read(probe->fd, out, sizeof(*out)) == sizeof(*out);
    }
    return -ETIMEDOUT;
}

/* One that is stuck in the driver may not die even of SIGKILL, so it is not waited for. */
static int reap(struct gmd_probe *probe, bool is_stuck)
{
    int status = 0;
    if (is_stuck)
        kill(probe->pid, SIGKILL);
    else
        waitpid(probe->pid, &status, 0);
    close(probe->fd);
    probe->pid = 0;
    return status;
}

static int start(struct gmd_probe *probe, json_object *variables)
{
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) < 0)
        return -errno;

    fflush(NULL);
    signal(SIGCHLD, SIG_DFL);
    pid_t pid = fork();
    if (pid == 0) {
        close(fds[0]);
        parent_fd = fds[1];
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        gmd_environment_apply(variables);
        be_a_job();
    }

    int r = pid < 0 ? -errno : 0;
    close(fds[1]);
    if (r < 0)
        close(fds[0]);
    else
        *probe = (struct gmd_probe){.pid = pid, .fd = fds[0]};
    return r;
}

void gmd_probe_run(struct gmd_probe *probe, json_object *variables, uint64_t timeout_ns)
{
    struct gmd_probe_facts *found = &probe->facts;
    *probe = (struct gmd_probe){0};
    int r = start(probe, variables);
    if (r < 0) {
        SAY(found->failure, "cannot start the test job: %s", strerror(-r));
        return;
    }

    uint64_t deadline_ns = gmd_now_ns() + timeout_ns;
    while ((r = receive(probe, found, deadline_ns)) > 0) {
        if (found->stage == GMD_PROBE_DONE || found->failure[0])
            return;
    }

    int status = reap(probe, r < 0);
    if (r < 0)
        SAY(found->failure, "the test job hung for %g s", (double)timeout_ns / (double)GMD_SECOND);
    else if (WIFSIGNALED(status))
        SAY(found->failure, "the test job was killed (%s)", strsignal(WTERMSIG(status)));
    else
        SAY(found->failure, "the test job ended early, with status %d", WEXITSTATUS(status));
}

void gmd_probe_end(struct gmd_probe *probe)
{
    if (!probe->pid)
        return;

    struct gmd_probe_facts ignored;
    uint64_t deadline_ns = gmd_now_ns() + EXIT_LIMIT_NS;
    int r;
    shutdown(probe->fd, SHUT_WR);
    do
        r = receive(probe, &ignored, deadline_ns);
    while (r > 0);
    reap(probe, r < 0);
}
