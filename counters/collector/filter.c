#include "counters/collector/filter.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"

#define VERDICTS_MAX 65536

/* NCCL, NVSHMEM, MSCCL++, DeepEP, Transformer Engine, vLLM, and PyTorch's symmetric memory. */
static const char *const collective_words[] = {
    "nccl",      "nvshmem",    "msccl",     "deep_ep",          "userbuffers",     "cross_device_",
    "allreduce", "all_reduce", "allgather", "all_gather",       "reducescatter",   "reduce_scatter",
    "alltoall",  "all_to_all", "multimem_", "symmetric_memory", "SymmetricMemory",
};

static char *(*demangle)(const char *name, char *buffer, size_t *length, int *status);

static void find_demangler(void)
{
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);
    demangle = dlsym(library ? library : RTLD_DEFAULT, "__cxa_demangle");
    if (!library || !demangle)
        dlerror();
}

char *gmd_filter_readable_name(const char *symbol)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    char *name = NULL;

    if (strncmp(symbol, "_Z", 2) == 0) {
        int status;
        pthread_once(&once, find_demangler);
        name = demangle ? demangle(symbol, NULL, NULL, &status) : NULL;
    }
    return name ? name : strdup(symbol);
}

int gmd_filter_init(struct gmd_filter *filter, const char *pattern, struct gmd_error *error)
{
    *filter = (struct gmd_filter){.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .verdicts = GMD_MAP_INIT(enum gmd_filter_verdict)};
    if (!pattern || !*pattern)
        return 0;

    int result = regcomp(&filter->pattern, pattern, REG_EXTENDED | REG_NOSUB);
    filter->has_pattern = result == 0;
    if (filter->has_pattern)
        return 0;

    char reason[128];
    regerror(result, &filter->pattern, reason, sizeof(reason));
    return GMD_FAIL(error, -EINVAL,
                    "the kernel filter '%.200s' is not an extended regular expression: %s", pattern,
                    reason);
}

void gmd_filter_deinit(struct gmd_filter *filter)
{
    if (filter->has_pattern)
        regfree(&filter->pattern);
    gmd_map_deinit(&filter->verdicts);
}

static bool matches(const struct gmd_filter *filter, const char *symbol)
{
    if (!filter->has_pattern || regexec(&filter->pattern, symbol, 0, NULL, 0) == 0)
        return true;

    char *name = gmd_filter_readable_name(symbol);
    bool is_match = name && regexec(&filter->pattern, name, 0, NULL, 0) == 0;
    free(name);
    return is_match;
}

static bool is_lower(char c)
{
    return c >= 'a' && c <= 'z';
}

/* Not from the middle of a word, as "all_reduce" is in "small_reduce". */
static bool has_word(const char *symbol, const char *word)
{
    for (const char *at = symbol; (at = strcasestr(at, word)); at++)
        if (at == symbol || !is_lower(at[-1]) || !is_lower(at[0]))
            return true;
    return false;
}

static enum gmd_filter_verdict judge(const struct gmd_filter *filter, const char *symbol)
{
    bool is_wanted = matches(filter, symbol);
    for (size_t i = 0; i < GMD_COUNT(collective_words); i++)
        if (has_word(symbol, collective_words[i]))
            return is_wanted ? GMD_VERDICT_COLLECTIVE : GMD_VERDICT_UNWANTED_COLLECTIVE;
    return is_wanted ? GMD_VERDICT_WANTED : GMD_VERDICT_UNWANTED;
}

enum gmd_filter_verdict gmd_filter_judge(struct gmd_filter *filter, const char *symbol)
{
    uint64_t key = gmd_hash(symbol, strlen(symbol), 0);

    pthread_mutex_lock(&filter->lock);
    enum gmd_filter_verdict *known = gmd_map_find(&filter->verdicts, key);
    enum gmd_filter_verdict verdict = known ? *known : 0;
    pthread_mutex_unlock(&filter->lock);
    if (verdict)
        return verdict;

    /* Unlocked, as it may take the loader's lock, under which a constructor may be launching. */
    verdict = judge(filter, symbol);
    pthread_mutex_lock(&filter->lock);
    known = filter->verdicts.n_entries < VERDICTS_MAX ? gmd_map_put(&filter->verdicts, key) : NULL;
    if (known)
        *known = verdict;
    pthread_mutex_unlock(&filter->lock);
    return verdict;
}
