#include "injector/host.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/off_switch.h"
#include "common/text.h"

struct gmd_host gmd_host;

static _Thread_local bool on_own_thread;
static bool *claim;
static bool is_switched_off;
static struct gmd_off_switch off_switch;

static bool read_switch(const char *name, bool if_unset, bool if_other)
{
    const char *value = secure_getenv(name);
    if (!value || !*value)
        return if_unset;

    int is_on = gmd_text_switch(value);
    if (is_on >= 0)
        return is_on;
    gmd_log("%s=%s is neither on nor off; taking it as %s", name, value, if_other ? "on" : "off");
    return if_other;
}

static enum gmd_kernel_mode read_kernel_mode(void)
{
    const char *value = secure_getenv("GPUMEM_KERNELS");
    const char *metrics = secure_getenv("GPUMEM_METRICS");
    int is_on = value ? gmd_text_switch(value) : -1;

    if (is_on >= 0)
        return is_on ? GMD_KERNELS_ON : GMD_KERNELS_OFF;
    if (value && *value && strcasecmp(value, "sampled") != 0)
        gmd_log("GPUMEM_KERNELS=%s is not sampled, on or off; taking it as sampled", value);
    /* Counters bring CUPTI anyway, and events would time their replays. */
    return metrics && *metrics ? GMD_KERNELS_ON : GMD_KERNELS_SAMPLED;
}

static enum gmd_hooks_choice read_hooks_choice(void)
{
    const char *value = secure_getenv("GPUMEM_HOOKS");

    if (value && strcasecmp(value, "direct") == 0)
        return GMD_HOOKS_DIRECT;
    if (value && strcasecmp(value, "cupti") == 0)
        return GMD_HOOKS_CUPTI;
    if (value && *value && strcasecmp(value, "auto") != 0)
        gmd_log("GPUMEM_HOOKS=%s is not auto, direct or cupti; taking it as auto", value);
    return GMD_HOOKS_AUTO;
}

static int64_t read_clock_offset_ns(void)
{
    static const char name[] = "monotonic";
    FILE *file = fopen("/proc/self/timens_offsets", "re");
    if (!file)
        return 0;

    char line[128];
    int64_t offset_ns = 0;
    if (fgets(line, sizeof(line), file) && strncmp(line, name, strlen(name)) == 0) {
        char *rest;
        offset_ns = strtoll(line + strlen(name), &rest, 10) * (int64_t)GMD_SECOND;
        offset_ns += strtoll(rest, NULL, 10);
    }
    fclose(file);
    return offset_ns;
}

static const char *find_own_folder(void)
{
    Dl_info info;
    char *path = dladdr(&gmd_host, &info) ? realpath(info.dli_fname, NULL) : NULL;
    if (path)
        *strrchr(path, '/') = '\0';
    return path;
}

bool gmd_host_is_own_file(const char *path)
{
    Dl_info own;
    Dl_info named;
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    void *entry = library ? dlsym(library, "InitializeInjection") : NULL;
    bool is_own = entry && dladdr(entry, &named) && dladdr(&gmd_host, &own) &&
                  named.dli_fbase == own.dli_fbase;

    if (library)
        dlclose(library);
    if (!entry)
        dlerror();
    return is_own;
}

static void look_for_off_switch(void)
{
    is_switched_off = gmd_off_switch_find(&off_switch, NULL);
}

bool gmd_host_is_disabled(void)
{
    /* Once, so that a job is in or out as a whole, whenever the file comes or goes. */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look_for_off_switch);
    return is_switched_off || read_switch("GPUMEM_DISABLE", false, true);
}

void gmd_host_init(void)
{
    gmd_host.log = read_switch("GPUMEM_LOG", false, true);
    gmd_host.disabled = gmd_host_is_disabled();
    if (is_switched_off)
        gmd_log("not tracing: %s is there", off_switch.path);
    gmd_host.hooks = read_hooks_choice();
    gmd_host.kernels = read_kernel_mode();
    gmd_host.stacks = read_switch("GPUMEM_STACKS", true, true);
    gmd_host.torch = read_switch("GPUMEM_TORCH", false, false);
    gmd_host.clock_offset_ns = read_clock_offset_ns();
    gmd_host.own_folder = find_own_folder();
}

void gmd_say_list(const char *format, va_list arguments)
{
    char message[512];
    vsnprintf(message, sizeof(message), format, arguments);

    /* Not through stdio: the job may hold stderr's lock. */
    char line[640];
    size_t length = (size_t)snprintf(line, sizeof(line), "gpumem[%d]: ", getpid());
    length += gmd_text_printable(line + length, sizeof(line) - length, message);
    line[length++] = '\n';
    ssize_t n_written = write(STDERR_FILENO, line, length);
    (void)n_written;
}

void gmd_say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    gmd_say_list(format, arguments);
    va_end(arguments);
}

void gmd_log(const char *format, ...)
{
    if (!gmd_host.log)
        return;

    va_list arguments;
    va_start(arguments, format);
    gmd_say_list(format, arguments);
    va_end(arguments);
}

static void *run_own_thread(void *run)
{
    on_own_thread = true;
    ((void (*)(void))run)();
    return NULL;
}

int gmd_host_start_thread(const char *name, void (*run)(void))
{
    sigset_t all;
    sigset_t before;
    pthread_t thread;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int r = pthread_create(&thread, NULL, run_own_thread, (void *)run);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (r != 0)
        return -r;

    pthread_setname_np(thread, name);
    pthread_detach(thread);
    return 0;
}

bool gmd_host_on_own_thread(void)
{
    return on_own_thread;
}

void gmd_host_lend_thread(void)
{
    on_own_thread = false;
}

int gmd_host_claim(void)
{
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    void *page = mmap(NULL, page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return -errno;

    /* A raw clone runs no fork handlers. Kernels before 4.14 refuse this, and miss that case. */
    madvise(page, page_bytes, MADV_WIPEONFORK);
    claim = page;
    *claim = true;
    return 0;
}

bool gmd_host_is_claimed(void)
{
    return claim && *claim;
}

void gmd_host_disclaim(void)
{
    if (claim)
        *claim = false;
}
