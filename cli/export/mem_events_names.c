#include "cli/export/mem_events_names.h"

#include <stdlib.h>
#include <string.h>

#include "cli/base/message.h"
#include "common/common.h"
#include "proto/mem_events.h"

#define DIGITS "0123456789"
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_ " DIGITS

/* The parser looks for these in every column. */
static bool is_keyword(const char *name)
{
    return strcmp(name, "Cuda") == 0 || strcmp(name, "PushRegion") == 0 ||
           strcmp(name, "PopRegion") == 0;
}

static bool is_allowed(char character, bool is_region)
{
    return is_region ? !strchr("{}", character) : strchr(LABEL_CHARACTERS, character) != NULL;
}

/* Each run of other characters becomes one '_', with the spaces around it. */
static char *plain_form(const char *name, bool is_region)
{
    char *plain = gmd_must(calloc(strlen(name) + 2, 1));
    size_t length = 0;
    bool is_in_run = !is_region && strspn(name + strspn(name, " "), DIGITS) > 0;

    for (; *name; name++) {
        is_in_run |= !is_allowed(*name, is_region);
        if (!is_allowed(*name, is_region) || (*name == ' ' && (is_in_run || length == 0)))
            continue;
        while (is_in_run && length > 0 && plain[length - 1] == ' ')
            length--;
        if (is_in_run)
            plain[length++] = '_';
        plain[length++] = *name;
        is_in_run = false;
    }
    while (length > 0 && plain[length - 1] == ' ')
        length--;
    plain[length] = '\0';
    if ((is_in_run && length == 0) || is_keyword(plain))
        memcpy(plain + length, "_", 2);
    return plain;
}

static uint64_t hash_text(const char *text)
{
    return gmd_hash(text, strlen(text), 0);
}

char *gmd_mem_events_name(struct gmd_map *aliases, FILE *file, char *name, bool is_region)
{
    uint64_t hash = hash_text(name);
    char *plain = plain_form(name, is_region);
    uint64_t *owner = gmd_must(gmd_map_put(aliases, hash_text(plain)));

    if (*owner && *owner != hash) {
        char *shared = plain;
        plain = gmd_sprintf("%s_%016llx", shared, (unsigned long long)hash);
        free(shared);
        owner = gmd_must(gmd_map_put(aliases, hash_text(plain)));
    }
    if (!*owner && strcmp(plain, name) != 0)
        fprintf(file, GMD_MEM_EVENTS_ALIAS "%s" GMD_MEM_EVENTS_ALIAS_OF "%s\n", plain, name);
    *owner = hash;
    free(name);
    return plain;
}
