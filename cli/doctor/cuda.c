/* Judges what the test job met, and what the daemon made of it. The contracts are in checks.h. */
#include <cuda.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "cli/doctor/doctor.h"
#include "cli/render/label.h"
#include "cli/run/environment.h"
#include "common/clock.h"
#include "common/common.h"

#define OLDEST_CUDA 12010
#define POLL_MS 20

#define INSTALL_DRIVER                                                                             \
    "install NVIDIA's driver, 530 or later; give a container the GPU with 'docker run --gpus "     \
    "all' or 'apptainer --nv'"
#define NARROW_DOWN                                                                                \
    "check nvidia-smi and dmesg. If CUDA programs run with GPUMEM_DISABLE=1 and not without, "     \
    "report it with the output of 'GPUMEM_LOG=1 gpumemctl doctor'"
#define OTHER_CUPTI "set GPUMEM_CUPTI to a libcupti.so from CUDA 12.1 up to the driver's release"

static const struct {
    CUresult result;
    const char *cure;
} cures[] = {
    {CUDA_ERROR_NO_DEVICE, "check CUDA_VISIBLE_DEVICES, that the job or container was given a "
                           "GPU, and that nvidia-smi lists it"},
    {CUDA_ERROR_STUB_LIBRARY, "take the toolkit's stubs/ folder out of LD_LIBRARY_PATH"},
    {CUDA_ERROR_SYSTEM_DRIVER_MISMATCH,
     "libcuda and the kernel's module are of two releases: reboot, or reload the driver"},
    {CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE,
     "take the toolkit's compat/ folder out of the loader's path"},
    {CUDA_ERROR_SYSTEM_NOT_READY, "start nvidia-fabricmanager"},
    {CUDA_ERROR_DEVICE_UNAVAILABLE,
     "another process has the GPU to itself: choose a free one with CUDA_VISIBLE_DEVICES"},
    {CUDA_ERROR_OUT_OF_MEMORY, "the GPU is full or a limit is too low: see 'gpumemctl ooms', or "
                               "choose another GPU with CUDA_VISIBLE_DEVICES"},
};

static const char *cure_for(const struct gmd_probe_facts *facts)
{
    for (size_t i = 0; i < GMD_COUNT(cures); i++)
        if ((int)cures[i].result == facts->result)
            return cures[i].cure;
    return facts->stage == GMD_PROBE_LOADING ? INSTALL_DRIVER : NARROW_DOWN;
}

static struct gmd_label release_name(int version)
{
    return gmd_label("%d.%d", version / 1000, version % 1000 / 10);
}

bool gmd_doctor_check_driver(json_object *findings, const struct gmd_probe_facts *facts)
{
    struct gmd_check check = {findings, "driver"};
    struct gmd_label release = release_name(facts->driver_version);

    if (facts->stage > GMD_PROBE_LOADING && facts->driver_version < OLDEST_CUDA) {
        gmd_check_fail(check, INSTALL_DRIVER, "it is for CUDA %s, and 12.1 or later is needed",
                       release.text);
        return false;
    }
    if (facts->stage < GMD_PROBE_ALLOCATING) {
        gmd_check_fail(check, cure_for(facts), "%s", facts->failure);
        return false;
    }
    gmd_check_pass(check, "CUDA %s with %s; the first is %s", release.text,
                   gmd_label_plural(facts->n_gpus, "GPU", "GPUs").text, facts->gpu_name);
    return true;
}

/* The CUDA release that has this CUPTI, written as the driver's; 0 if older than 12. */
static int cupti_release(const struct gmd_probe_facts *facts)
{
    uint32_t version = facts->cupti_version;
    if (version >= 130000)
        return (int)(version / 10000 * 1000 + version / 100 % 100 * 10);

    /* Before that it counted up by one. 11.8, 12.0 and 12.1 all say 18, despite the header. */
    if (version < 18 || strstr(basename(facts->cupti_path), ".so.11"))
        return 0;
    return 12000 + 10 * (int)GMD_MIN(GMD_MAX(version - 18, 1), 9);
}

/* The injector looks elsewhere, in silence, if that one does not load. */
static void check_named_cupti(struct gmd_check check, const char *taken)
{
    const char *named = getenv("GPUMEM_CUPTI");
    if (named && !strstr(taken, named))
        gmd_check_warn(check, "set it to libcupti.so or its folder, or unset it",
                       "GPUMEM_CUPTI=%s holds no CUPTI that loads", named);
}

#define INSTALL_CUPTI                                                                              \
    "install the toolkit's cuda-cupti package, or set GPUMEM_CUPTI to a libcupti.so. Jobs that "   \
    "bring their own, as PyTorch does, use that"

/* Returns heap text, or NULL if the CUPTI that was found will do. */
static char *find_cupti_fault(const struct gmd_probe_facts *facts, json_object *process)
{
    int release = cupti_release(facts);

    if (!facts->cupti_path[0])
        return gmd_sprintf("no CUPTI was found");
    if (release == 0)
        return gmd_sprintf("%s is too old", facts->cupti_path);
    /* One that is newer by a minor release mostly works. */
    if (release / 1000 > facts->driver_version / 1000)
        return gmd_sprintf("%s is of CUDA %s, and the driver only of %s", facts->cupti_path,
                           release_name(release).text, release_name(facts->driver_version).text);
    if (gmd_field(process, "cupti_problem"))
        return gmd_sprintf("it could not start: %s", gmd_field_text(process, "cupti_problem", "-"));
    return NULL;
}

bool gmd_doctor_check_cupti(json_object *findings, const struct gmd_probe_facts *facts,
                            json_object *process)
{
    struct gmd_check check = {findings, "cupti"};

    if (facts->injector_failure[0]) {
        gmd_check_fail((struct gmd_check){findings, "injector"},
                       "use the tarball's libgpumem.so, which needs only glibc 2.28, or build one "
                       "on this system",
                       "it does not load: %s", facts->injector_failure);
        gmd_check_skip(check, "the injector, which looks for it, does not load");
        return false;
    }

    int release = cupti_release(facts);
    char *fault = find_cupti_fault(facts, process);
    const char *cure = facts->cupti_path[0] ? OTHER_CUPTI : INSTALL_CUPTI;
    bool is_fatal = fault && process && !gmd_field_is(process, "hooks", "direct");

    if (is_fatal)
        gmd_check_fail(check, cure, "%s", fault);
    else if (fault)
        gmd_check_warn(check, cure,
                       "%s. Memory and sampled kernels need none, but --kernels on, kernels --for, "
                       "--metrics and compute limits will not work",
                       fault);
    else
        gmd_check_pass(check, "CUDA %s%s's, at %s", release == OLDEST_CUDA ? "12.0 or " : "",
                       release_name(release).text, facts->cupti_path);
    free(fault);
    check_named_cupti(check, facts->cupti_path);
    return !is_fatal;
}

void gmd_doctor_check_hooks(json_object *findings, json_object *process)
{
    struct gmd_check check = {findings, "hooks"};

    if (gmd_field_is(process, "hooks", "direct") &&
        (gmd_field_true(process, "has_cupti") || gmd_field(process, "cupti_problem")))
        gmd_check_pass(check, "direct hooks work with this driver, but GPUMEM_KERNELS=on, counters "
                              "or a compute limit make this shell's jobs start CUPTI");
    else if (gmd_field_is(process, "hooks", "direct"))
        gmd_check_pass(check, "direct hooks work with this driver, so jobs need no CUPTI");
    else if (gmd_field_is(process, "hooks", "cupti"))
        gmd_check_warn(check,
                       "unset GPUMEM_HOOKS if it is set; else report it with the output of "
                       "'GPUMEM_LOG=1 gpumemctl doctor'",
                       "jobs are traced by CUPTI's callbacks, which slow CUDA graphs and rule out "
                       "cuda-checkpoint: %s",
                       gmd_field_text(process, "hooks_reason", "no reason is known"));
    else if (gmd_field_true(process, "traced"))
        gmd_check_skip(check, "the injector or the daemon is an older release, and does not say");
    else
        gmd_check_skip(check, "no daemon has the test job as traced");
}

static bool is_exact(json_object *process)
{
    json_object *gpu = gmd_item(gmd_field(process, "gpus"), 0);
    return gmd_field_true(process, "complete") &&
           gmd_field_int(gpu, "allocated_bytes") == GMD_PROBE_KEPT_BYTES &&
           gmd_field_int(gpu, "peak_allocated_bytes") ==
               GMD_PROBE_KEPT_BYTES + GMD_PROBE_FREED_BYTES;
}

/* The injector does not wait for the daemon, so its reports may still be on their way. */
json_object *gmd_doctor_await_process(const struct gmd_doctor_daemon *daemon,
                                      struct gmd_error *error)
{
    Gmd__Query query = GMD__QUERY__INIT;
    query.topic = GMD__TOPIC__TOPIC_SHOW;
    query.selector = (Gmd__Selector *)&daemon->options.selector;

    for (uint64_t deadline_ns = gmd_now_ns() + daemon->options.timeout_ns;;) {
        json_object *process = gmd_doctor_ask(daemon, &query, error);
        if (is_exact(process) || gmd_field(process, "untraced_reason") ||
            gmd_now_ns() >= deadline_ns)
            return process;
        json_object_put(process);
        poll(NULL, 0, POLL_MS);
    }
}

static void judge_process(struct gmd_check check, json_object *process, const char *daemon)
{
    json_object *gpu = gmd_item(gmd_field(process, "gpus"), 0);
    struct gmd_label peak = gmd_label_size(GMD_PROBE_KEPT_BYTES + GMD_PROBE_FREED_BYTES);

    if (!gmd_field_true(process, "traced"))
        gmd_check_fail(check,
                       strstr(gmd_field_text(process, "untraced_reason", ""), "GPUMEM_HOOKS is")
                           ? "run: unset GPUMEM_HOOKS"
                           : "leave other profilers out of the job, or " OTHER_CUPTI,
                       "the test job was not traced: %s",
                       gmd_field_text(process, "untraced_reason", "-"));
    else if (!is_exact(process))
        gmd_check_fail(check, "read the daemon's log, and run 'GPUMEM_LOG=1 gpumemctl doctor'",
                       "the test job peaked at %s, and the daemon has %s: %s", peak.text,
                       gmd_label_size_of(gpu, "peak_allocated_bytes").text,
                       gmd_field_text(process, "incomplete_reason", "no reason is known"));
    else
        gmd_check_pass(check, "a test job's peak of %s reached %s, to the byte", peak.text, daemon);

    if (!gmd_field(process, "pid"))
        gmd_check_warn(check,
                       "run the daemon in the host's PID namespace: --pid=host, or hostPID: true",
                       "the daemon cannot see the job's PID, so the driver's figures for it are "
                       "unknown");
    else if (is_exact(process) && !gmd_field(gpu, "latest_driver_bytes"))
        gmd_check_warn(
            check, "see that nvidia-smi shows a job's memory under its PID where the daemon runs",
            "NVML gave no figure for the test job, so jobs' driver bytes and contexts "
            "may be unknown");
}

void gmd_doctor_check_trace(json_object *findings, const struct gmd_probe_facts *facts,
                            const struct gmd_doctor_daemon *daemon, json_object *process,
                            const struct gmd_error *absence)
{
    struct gmd_check check = {findings, "trace"};
    if (facts->stage != GMD_PROBE_DONE) {
        gmd_check_fail(check, cure_for(facts), "%s", facts->failure);
        return;
    }

    if (process)
        judge_process(check, process, gmd_doctor_daemon_name(daemon));
    else
        gmd_check_fail(check, "'GPUMEM_LOG=1 gpumemctl doctor' has the injector say why",
                       "the daemon does not know of the test job: %s", absence->message);
}
