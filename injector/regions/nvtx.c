/*
 * libgpumem.so as NVTX_INJECTION64_PATH. Every library in the job that uses NVTX asks once, perhaps
 * long before CUDA starts and perhaps in a process where it never does. So this starts nothing.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <wchar.h>

#include "common/common.h"
#include "common/names.h"
#include "common/text.h"
#include "injector/base/base.h"
#include "injector/cupti/activity.h"
#include "injector/cupti/cupti.h"
#include "injector/cupti/launch_places.h"
#include "injector/ledger/scopes.h"
#include "injector/regions/nvtx_abi.h"
#include "injector/regions/strings.h"

#define NARROW(text) (&(struct gmd_scope_name){.domain = GMD_DOMAIN_NVTX, .name = (text)})

static const char *narrow(char out[static GMD_NAME_BYTES], const wchar_t *text)
{
    size_t length = 0;

    for (; text && *text && length + 4 < GMD_NAME_BYTES; text++)
        length +=
            gmd_text_encode(out + length, (uint32_t)*text <= 0x10ffff ? (uint32_t)*text
                                                                      : GMD_REPLACEMENT_CHARACTER);
    out[length] = '\0';
    return out;
}

static struct gmd_scope_name name_domain(const void *handle)
{
    const struct gmd_string *domain = gmd_strings_find(handle);

    if (!domain)
        return (struct gmd_scope_name){.domain = handle ? GMD_N_DOMAINS - 1 : GMD_DOMAIN_NVTX};
    return (struct gmd_scope_name){.domain = domain->domain, .domain_name = domain->text};
}

static const char *read_message(char room[static GMD_NAME_BYTES],
                                const struct gmd_nvtx_event *event)
{
    const struct gmd_string *string;

    switch (event ? event->message_type : 0) {
    case GMD_NVTX_MESSAGE_NARROW:
        return event->message;
    case GMD_NVTX_MESSAGE_WIDE:
        return narrow(room, event->message);
    case GMD_NVTX_MESSAGE_REGISTERED:
        string = gmd_strings_find(event->message);
        return string ? string->text : GMD_NAME_NOT_RECORDED;
    default:
        return NULL;
    }
}

static int push_narrow(const char *text)
{
    gmd_launch_places_expect();
    return gmd_scopes_push(NARROW(text));
}

static int push_wide(const wchar_t *text)
{
    char room[GMD_NAME_BYTES];
    return push_narrow(narrow(room, text));
}

static int push_in_domain(const void *domain, const struct gmd_nvtx_event *event)
{
    char room[GMD_NAME_BYTES];
    struct gmd_scope_name name = name_domain(domain);

    name.name = read_message(room, event);
    gmd_launch_places_expect();
    return gmd_scopes_push(&name);
}

static int push_event(const struct gmd_nvtx_event *event)
{
    return push_in_domain(NULL, event);
}

static int pop(void)
{
    return gmd_scopes_pop(GMD_DOMAIN_NVTX);
}

static int pop_in_domain(const void *domain)
{
    return gmd_scopes_pop(name_domain(domain).domain);
}

static uint64_t start_narrow(const char *text)
{
    gmd_launch_places_expect();
    return gmd_scopes_start(NARROW(text));
}

static uint64_t start_wide(const wchar_t *text)
{
    char room[GMD_NAME_BYTES];
    return start_narrow(narrow(room, text));
}

static uint64_t start_in_domain(const void *domain, const struct gmd_nvtx_event *event)
{
    char room[GMD_NAME_BYTES];
    struct gmd_scope_name name = name_domain(domain);

    name.name = read_message(room, event);
    gmd_launch_places_expect();
    return gmd_scopes_start(&name);
}

static uint64_t start_event(const struct gmd_nvtx_event *event)
{
    return start_in_domain(NULL, event);
}

static void end_in_domain(const void *domain, uint64_t id)
{
    (void)domain;
    gmd_scopes_end(id);
}

static const void *register_narrow(const void *domain, const char *text)
{
    (void)domain;
    return gmd_strings_register(text ? text : "");
}

static const void *register_wide(const void *domain, const wchar_t *text)
{
    char room[GMD_NAME_BYTES];
    return register_narrow(domain, narrow(room, text));
}

/* Domains past the last share its pushes and pops. */
static const void *create_domain_narrow(const char *name)
{
    static _Atomic uint64_t n_domains = GMD_DOMAIN_FIRST_NAMED;

    /*
     * XLA takes a handle to mean that a profiler is attached. It then annotates every operation,
     * and for NVTX instead of its own profiler. So it gets what it gets with no tool.
     */
    if (name && strcmp(name, "TSL") == 0)
        return NULL;

    const void *handle = register_narrow(NULL, name);
    struct gmd_string *string = gmd_strings_find(handle);
    unsigned none = 0;

    if (string && string->domain == 0) {
        uint64_t index = n_domains++;
        atomic_compare_exchange_strong(&string->domain, &none,
                                       (unsigned)GMD_MIN(index, GMD_N_DOMAINS - 1));
    }
    return handle;
}

static const void *create_domain_wide(const wchar_t *name)
{
    char room[GMD_NAME_BYTES];
    return create_domain_narrow(narrow(room, name));
}

#define HOOK(module, id, function)                                                                 \
    {                                                                                              \
        GMD_NVTX_MODULE_##module, id, (gmd_nvtx_function)(function)                                \
    }

/* The ids are NVTX's. What is left out, such as marks, it makes a no-op. */
static const struct {
    int module;
    unsigned id;
    gmd_nvtx_function function;
} hooks[] = {
    HOOK(CORE, 4, start_event),
    HOOK(CORE, 5, start_narrow),
    HOOK(CORE, 6, start_wide),
    HOOK(CORE, 7, gmd_scopes_end),
    HOOK(CORE, 8, push_event),
    HOOK(CORE, 9, push_narrow),
    HOOK(CORE, 10, push_wide),
    HOOK(CORE, 11, pop),
    HOOK(DOMAINS, 2, start_in_domain),
    HOOK(DOMAINS, 3, end_in_domain),
    HOOK(DOMAINS, 4, push_in_domain),
    HOOK(DOMAINS, 5, pop_in_domain),
    HOOK(DOMAINS, 10, register_narrow),
    HOOK(DOMAINS, 11, register_wide),
    HOOK(DOMAINS, 12, create_domain_narrow),
    HOOK(DOMAINS, 13, create_domain_wide),
};

static int install_hooks(gmd_nvtx_get_table_fn *get_table)
{
    const struct gmd_nvtx_callbacks *callbacks = get_table(GMD_NVTX_CALLBACKS_TABLE);
    if (!callbacks || callbacks->size_bytes < sizeof(*callbacks))
        return 0;

    for (size_t i = 0; i < GMD_COUNT(hooks); i++) {
        gmd_nvtx_function **table = NULL;
        unsigned n_functions = 0;
        if (callbacks->get_module(hooks[i].module, &table, &n_functions) && table &&
            hooks[i].id < n_functions && table[hooks[i].id])
            *table[hooks[i].id] = hooks[i].function;
    }
    return 1;
}

/*
 * NVTX serves one tool, and with the variable set it looks for no other. So a library goes to the
 * tool that would have had it without us: one that is preloaded, or a profiler that may be
 * listening through CUPTI and left the variable alone because it was set.
 */
static gmd_nvtx_initialize_fn *find_other_tool(void)
{
    void *other = dlsym(RTLD_DEFAULT, "InitializeInjectionNvtx2Preinject");

    if (!other && gmd_share_is_active() &&
        (gmd_share_guest_listens_to(CUPTI_CB_DOMAIN_NVTX) ||
         gmd_activity_guest_records(CUPTI_ACTIVITY_KIND_MARKER)))
        other = dlsym(gmd_cupti.library, "InitializeInjectionNvtx2");
    void *unshared = other ? NULL : gmd_cupti_find_unshared();
    if (unshared)
        other = dlsym(unshared, "InitializeInjectionNvtx2");
    if (!other)
        dlerror(); /* Our failed look-ups are not the job's. */
    return (gmd_nvtx_initialize_fn *)other;
}

__attribute__((visibility("default"))) gmd_nvtx_initialize_fn InitializeInjectionNvtx2;

int InitializeInjectionNvtx2(gmd_nvtx_get_table_fn *get_table)
{
    int saved_errno = errno;
    gmd_nvtx_initialize_fn *other = find_other_tool();
    int result = 0;

    if (other)
        result = other(get_table);
    else if (!gmd_host_is_disabled())
        result = install_hooks(get_table);
    errno = saved_errno;
    return result;
}

/* We read no payloads, so a range that only they name has no name. */
static int push_payloads(const void *domain, const void *payloads, size_t n_payloads)
{
    (void)payloads;
    (void)n_payloads;
    return push_in_domain(domain, NULL);
}

static int pop_payloads(const void *domain, const void *payloads, size_t n_payloads)
{
    (void)payloads;
    (void)n_payloads;
    return pop_in_domain(domain);
}

static uint64_t start_payloads(const void *domain, const void *payloads, size_t n_payloads)
{
    (void)payloads;
    (void)n_payloads;
    return start_in_domain(domain, NULL);
}

static void end_payloads(const void *domain, uint64_t id, const void *payloads, size_t n_payloads)
{
    (void)payloads;
    (void)n_payloads;
    end_in_domain(domain, id);
}

/* NCCL opens a range with a plain push and closes it through this extension. */
static int install_payload_hooks(const struct gmd_nvtx_extension *extension)
{
    if (extension->id != GMD_NVTX_EXTENSION_PAYLOADS || extension->compatibility >> 8 != 1 ||
        extension->n_segments == 0 || extension->segments->n_slots <= GMD_NVTX_PAYLOAD_END)
        return 1;

    intptr_t *slots = extension->segments->slots;
    slots[GMD_NVTX_PAYLOAD_POP] = (intptr_t)pop_payloads;
    slots[GMD_NVTX_PAYLOAD_END] = (intptr_t)end_payloads;
    /* If the library's plain pops go elsewhere, what these open would never close. */
    if (!find_other_tool()) {
        slots[GMD_NVTX_PAYLOAD_PUSH] = (intptr_t)push_payloads;
        slots[GMD_NVTX_PAYLOAD_START] = (intptr_t)start_payloads;
    }
    return 1;
}

__attribute__((visibility("default"))) gmd_nvtx_extend_fn InitializeInjectionNvtxExtension;

/* CUPTI is never handed an extension: the library may have bound to us, and hold our handles. */
int InitializeInjectionNvtxExtension(const struct gmd_nvtx_extension *extension)
{
    int saved_errno = errno;
    void *other = dlsym(RTLD_DEFAULT, "InitializeInjectionNvtx2Preinject")
                      ? dlsym(RTLD_DEFAULT, "InitializeInjectionNvtxExtensionPreinject")
                      : NULL;
    int result = 0;

    dlerror(); /* Our failed look-ups are not the job's. */
    if (other)
        result = ((gmd_nvtx_extend_fn *)other)(extension);
    else if (!gmd_host_is_disabled())
        result = install_payload_hooks(extension);
    errno = saved_errno;
    return result;
}
