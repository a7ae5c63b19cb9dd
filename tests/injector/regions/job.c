/*
 * A job that uses NVTX through its real headers, and calls a Kokkos tool as Kokkos's CUDA backend
 * does. It reads "COMMAND NUMBER TEXT" a line at a time, and answers "ok NUMBER".
 */
#include <cuda.h>
#include <cupti.h>
#include <dlfcn.h>
#include <locale.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#if __has_include(<nvtx3/nvToolsExtPayload.h>)
#include <nvtx3/nvToolsExtPayload.h>
#endif

#include "common/common.h"

#define CHECK(call) check(call, #call)
#define COMMAND(name)                                                                              \
    static int64_t name(__attribute__((unused)) int64_t number, __attribute__((unused)) char *text)
/* NOLINTNEXTLINE(bugprone-macro-parentheses): parameters is a list in parentheses. */
#define HOOK(name, parameters) ((void(*) parameters)find_hook("kokkosp_" name))
#define VIEW_HOOK(name) HOOK(name, (struct space, const char *, uint64_t, uint64_t))

struct space {
    char name[64];
};

static CUcontext context;
static CUfunction kernel;
static CUstream stream;
static CUgraphExec graph;

static int64_t run(char *line);

static void check(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS) {
        fprintf(stderr, "%s: error %d\n", call, result);
        exit(1);
    }
}

static void *find_hook(const char *name)
{
    const char *tool = getenv("KOKKOS_TOOLS_LIBS");
    void *hook = tool ? dlsym(dlopen(tool, RTLD_NOW), name) : NULL;
    if (!hook)
        abort();
    return hook;
}

static nvtxDomainHandle_t as_domain(int64_t number)
{
    return (nvtxDomainHandle_t)(intptr_t)number;
}

static const wchar_t *widen(const char *text)
{
    static wchar_t wide[1024];
    mbstowcs(wide, text, GMD_COUNT(wide) - 1);
    return wide;
}

/* "wide TEXT", "registered TEXT", "registered-wide TEXT", "narrow TEXT", or anything for no text.
 */
static const nvtxEventAttributes_t *make_event(int64_t domain, char *text)
{
    static _Thread_local nvtxEventAttributes_t event;
    const char *form = strsep(&text, " ");

    event = (nvtxEventAttributes_t){.version = NVTX_VERSION, .size = sizeof(event)};
    if (strcmp(form, "narrow") == 0) {
        event.messageType = NVTX_MESSAGE_TYPE_ASCII;
        event.message.ascii = text;
    } else if (strcmp(form, "wide") == 0) {
        event.messageType = NVTX_MESSAGE_TYPE_UNICODE;
        event.message.unicode = widen(text);
    } else if (strstr(form, "registered")) {
        event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
        event.message.registered = strstr(form, "wide")
                                       ? nvtxDomainRegisterStringW(as_domain(domain), widen(text))
                                       : nvtxDomainRegisterStringA(as_domain(domain), text);
    }
    return &event;
}

COMMAND(init)
{
    static const char ptx[] = ".version 7.0\n.target sm_50\n.address_size 64\n"
                              ".visible .entry tick()\n{\n    ret;\n}\n";
    CUmodule module;

    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, ptx));
    CHECK(cuModuleGetFunction(&kernel, module, "tick"));
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return 0;
}

COMMAND(allocate)
{
    CUdeviceptr address;
    void *host;

    if (strcmp(text, "pinned") == 0) {
        CHECK(cuMemAllocHost(&host, (size_t)number));
        return (intptr_t)host;
    }
    if (strcmp(text, "async") == 0)
        CHECK(cuMemAllocAsync(&address, (size_t)number, stream));
    else if (strcmp(text, "managed") == 0)
        CHECK(cuMemAllocManaged(&address, (size_t)number, CU_MEM_ATTACH_GLOBAL));
    else
        CHECK(cuMemAlloc(&address, (size_t)number));
    return (int64_t)address;
}

COMMAND(release)
{
    return cuMemFree((CUdeviceptr)number);
}

COMMAND(launch)
{
    for (int64_t i = 0; i < number; i++)
        CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
    return 0;
}

COMMAND(capture)
{
    CUgraph captured;

    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(number, text);
    CHECK(cuStreamEndCapture(stream, &captured));
    return cuGraphInstantiateWithFlags(&graph, captured, 0);
}

COMMAND(replay)
{
    return cuGraphLaunch(graph, stream);
}

COMMAND(synchronize)
{
    return cuCtxSynchronize();
}

COMMAND(push)
{
    return number ? nvtxRangePushW(widen(text)) : nvtxRangePushA(text);
}

COMMAND(push_event)
{
    const nvtxEventAttributes_t *event = make_event(number, text);
    return number ? nvtxDomainRangePushEx(as_domain(number), event) : nvtxRangePushEx(event);
}

COMMAND(pop)
{
    return number ? nvtxDomainRangePop(as_domain(number)) : nvtxRangePop();
}

COMMAND(start)
{
    return (int64_t)(number ? nvtxRangeStartW(widen(text)) : nvtxRangeStartA(text));
}

COMMAND(start_event)
{
    const nvtxEventAttributes_t *event = make_event(number, text);
    return (int64_t)(number ? nvtxDomainRangeStartEx(as_domain(number), event)
                            : nvtxRangeStartEx(event));
}

/* The text is a domain, or nothing. */
COMMAND(end)
{
    if (*text)
        nvtxDomainRangeEnd(as_domain(strtoll(text, NULL, 10)), (nvtxRangeId_t)number);
    else
        nvtxRangeEnd((nvtxRangeId_t)number);
    return 0;
}

/* The number is a domain, and the text "push", "pop", "start" or a range to end. */
COMMAND(payload)
{
#ifdef NVTX3EXT_CBID_nvtxRangePopPayload
    const nvtxPayloadData_t data = {NVTX_PAYLOAD_ENTRY_TYPE_INT64, sizeof(number), &number};

    if (strcmp(text, "push") == 0)
        return nvtxRangePushPayload(as_domain(number), &data, 1);
    if (strcmp(text, "pop") == 0)
        return nvtxRangePopPayload(as_domain(number), &data, 1);
    if (strcmp(text, "start") == 0)
        return (int64_t)nvtxRangeStartPayload(as_domain(number), &data, 1);
    nvtxRangeEndPayload(as_domain(number), strtoull(text, NULL, 10), &data, 1);
    return 1;
#else
    return 0;
#endif
}

COMMAND(domain)
{
    return (intptr_t)(number ? nvtxDomainCreateW(widen(text)) : nvtxDomainCreateA(text));
}

/* Regions that are all named differently, by a number or by letters, and each allocate and launch.
 */
COMMAND(steps)
{
    for (int64_t i = 0; i < number; i++) {
        char name[64];
        snprintf(name, sizeof(name), "registered step %lld", (long long)i);
        for (char *at = name; strcmp(text, "letters") == 0 && *at; at++)
            *at = (char)(*at >= '0' && *at <= '9' ? *at - '0' + 'a' : *at);
        push_event(0, name);
        release(allocate(4096, ""), "");
        launch(1, "");
        pop(0, "");
    }
    return 0;
}

COMMAND(kokkos_push)
{
    uint64_t id;

    if (number)
        HOOK("begin_parallel_reduce", (const char *, uint32_t, uint64_t *))(text, 0, &id);
    else
        HOOK("push_profile_region", (const char *))(text);
    return 0;
}

COMMAND(kokkos_pop)
{
    if (number)
        HOOK("end_parallel_reduce", (uint64_t))(0);
    else
        HOOK("pop_profile_region", (void))();
    return 0;
}

/* The number is an address, and the text "SPACE BYTES LABEL". Negative bytes free the View. */
COMMAND(view)
{
    struct space space;
    snprintf(space.name, sizeof(space.name), "%s", strsep(&text, " "));
    int64_t bytes = strtoll(strsep(&text, " "), NULL, 10);

    if (bytes >= 0)
        VIEW_HOOK("allocate_data")(space, text, (uint64_t)number, (uint64_t)bytes);
    else
        VIEW_HOOK("deallocate_data")(space, text, (uint64_t)number, (uint64_t)-bytes);
    return 0;
}

COMMAND(wants_fences)
{
    bool settings[256] = {true};
    HOOK("request_tool_settings", (uint32_t, bool *))(1, settings);
    return settings[0];
}

COMMAND(is_loaded)
{
    return dlopen(text, RTLD_LAZY | RTLD_NOLOAD) != NULL;
}

static void ignore(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                   const void *details)
{
    (void)data, (void)domain, (void)id, (void)details;
}

/* As a profiler in the job that wants NVTX, and leaves NVTX_INJECTION64_PATH alone if it is set. */
COMMAND(profile)
{
    void *cupti = dlopen(text, RTLD_NOW);
    __typeof__(cuptiSubscribe) *subscribe = dlsym(cupti, "cuptiSubscribe");
    __typeof__(cuptiEnableDomain) *enable = dlsym(cupti, "cuptiEnableDomain");
    CUpti_SubscriberHandle subscriber;

    return subscribe(&subscriber, ignore, NULL) ||
           enable(1, subscriber, (CUpti_CallbackDomain)number);
}

static void *run_on_thread(void *line)
{
    if (context)
        CHECK(cuCtxSetCurrent(context));
    return (void *)(intptr_t)run(line);
}

COMMAND(thread)
{
    pthread_t other;
    void *result;

    if (pthread_create(&other, NULL, run_on_thread, text) != 0 || pthread_join(other, &result) != 0)
        abort();
    return (intptr_t)result;
}

static void *work_in_thread(void *unused)
{
    static _Atomic nvtxRangeId_t passed_on;
    char host_view;

    CHECK(cuCtxSetCurrent(context));
    nvtxDomainHandle_t workers = nvtxDomainCreateA("threads");
    push_event((intptr_t)workers, (char[]){"registered worker"});
    for (int i = 0; i < 200; i++) {
        int64_t address = allocate(4096, "");
        view(address, (char[]){"Cuda 3968 tile"});
        view((intptr_t)&host_view, (char[]){"Host 1 flag"});
        view((intptr_t)&host_view, (char[]){"Host -1 flag"});
        nvtxRangeId_t task = nvtxRangeStartA("task");
        launch(1, "");
        nvtxRangeEnd(atomic_exchange(&passed_on, task));
    }
    return unused;
}

/* Four threads at once. Each ends the ranges that the others start. */
COMMAND(run_threads)
{
    pthread_t threads[4];

    for (size_t i = 0; i < GMD_COUNT(threads); i++)
        if (pthread_create(&threads[i], NULL, work_in_thread, NULL) != 0)
            abort();
    for (size_t i = 0; i < GMD_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    return 0;
}

/* The child answers with its PID and reads on until "leave". The parent then gives its status. */
COMMAND(spawn)
{
    int status = 0;
    pid_t child = fork();

    if (child == 0)
        return getpid();
    waitpid(child, &status, 0);
    return status;
}

COMMAND(leave)
{
    exit(0);
}

static int64_t run(char *line)
{
    static const struct {
        const char *name;
        int64_t (*run)(int64_t, char *);
    } commands[] = {
        {"init", init},
        {"alloc", allocate},
        {"free", release},
        {"launch", launch},
        {"capture", capture},
        {"replay", replay},
        {"sync", synchronize},
        {"push", push},
        {"push-event", push_event},
        {"pop", pop},
        {"start", start},
        {"start-event", start_event},
        {"end", end},
        {"payload", payload},
        {"domain", domain},
        {"steps", steps},
        {"kokkos-push", kokkos_push},
        {"kokkos-pop", kokkos_pop},
        {"view", view},
        {"wants-fences", wants_fences},
        {"is-loaded", is_loaded},
        {"thread", thread},
        {"fork", spawn},
        {"leave", leave},
        {"profile", profile},
        {"threads", run_threads},
    };
    const char *name = strsep(&line, " ");
    int64_t number = line ? strtoll(strsep(&line, " "), NULL, 10) : 0;

    for (size_t i = 0; i < GMD_COUNT(commands); i++)
        if (strcmp(commands[i].name, name) == 0)
            return commands[i].run(number, line ? line : "");
    abort();
}

int main(void)
{
    char line[1024];

    setlocale(LC_CTYPE, "C.UTF-8");
    setvbuf(stdin, NULL, _IONBF, 0); /* A child reads on from the same pipe. */
    while (fgets(line, sizeof(line), stdin)) {
        line[strcspn(line, "\n")] = '\0';
        printf("ok %lld\n", (long long)run(line));
        fflush(stdout);
    }
    return 0;
}
