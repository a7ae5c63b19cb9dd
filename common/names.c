#include "common/names.h"

#include <string.h>

#include "common/common.h"
#include "common/text.h"

/* Of the ids, this share is kept for GMD_NAME_NOT_RECORDED under the parents that need it. */
#define RESERVE_SHARE 16U

#define DIGITS "0123456789"
#define HEX_LETTERS "abcdefABCDEF"
#define HEX_DIGITS DIGITS HEX_LETTERS
/* The shortest ids: a word of hex digits with a digit in it, any other run of them, any word. */
#define SHORT_HEX_ID 6U
#define LONG_HEX_ID 8U
#define RANDOM_WORD 16U

static uint64_t key_of(uint32_t parent, const char *name)
{
    return gmd_hash(name, strnlen(name, GMD_NAME_BYTES - 1), (uint64_t)parent << 32);
}

static uint32_t find_or_define(struct gmd_names *names, uint32_t parent, const char *name,
                               uint32_t max_id)
{
    uint64_t key = key_of(parent, name);
    uint32_t *known = gmd_map_find(&names->ids, key);
    if (known)
        return *known;
    if (names->last_id >= max_id || !(known = gmd_map_put(&names->ids, key)))
        return 0;

    char valid[GMD_NAME_BYTES];
    gmd_text_copy(valid, sizeof(valid), name);
    uint32_t id = *known = names->define(names->context, parent, valid);
    if (id)
        names->last_id = id;
    else
        gmd_map_erase(&names->ids, known);
    return id;
}

/* In ASCII, whatever locale the job has set. */
enum letter_class {
    OTHER,
    DIGIT,
    LOWER,
    UPPER
};

static enum letter_class class_of(char character)
{
    if (character >= '0' && character <= '9')
        return DIGIT;
    if (character >= 'a' && character <= 'z')
        return LOWER;
    return character >= 'A' && character <= 'Z' ? UPPER : OTHER;
}

/* Each of the next three returns the length of the id that text starts with, or 0. */

static size_t uuid_length(const char *text)
{
    static const size_t groups[] = {8, 4, 4, 4, 12};
    size_t length = 0;

    for (size_t i = 0; i < GMD_COUNT(groups); i++) {
        if ((i > 0 && text[length++] != '-') || strspn(text + length, HEX_DIGITS) != groups[i])
            return 0;
        length += groups[i];
    }
    return length;
}

/* A word's last letters and the number after them, as in "frame100000", are no id. */
static size_t hex_length(const char *text, bool starts_word)
{
    if (starts_word && text[0] == '0' && text[1] == 'x' && strspn(text + 2, HEX_DIGITS) > 0)
        return 2 + strspn(text + 2, HEX_DIGITS);

    size_t length = strspn(text, HEX_DIGITS);
    size_t n_letters = strspn(text, HEX_LETTERS);
    if (starts_word)
        return length >= (n_letters < length ? SHORT_HEX_ID : LONG_HEX_ID) ? length : 0;
    return length >= LONG_HEX_ID && n_letters + strspn(text + n_letters, DIGITS) < length ? length
                                                                                          : 0;
}

/* In base 32 or 62, digits and the two cases alternate far more often than in any word. */
static size_t random_word_length(const char *text)
{
    size_t length = 0;
    size_t n_changes = 0;
    size_t n_numbers = 0;

    for (enum letter_class last = OTHER, next; (next = class_of(text[length])); length++) {
        n_changes += next != last;
        n_numbers += next != last && next == DIGIT;
        last = next;
    }
    return length >= RANDOM_WORD && (n_numbers >= 3 || 2 * n_changes >= length) ? length : 0;
}

static size_t number_length(const char *text, bool starts_word)
{
    size_t length = uuid_length(text);
    size_t n_hex = hex_length(text, starts_word);

    if (!length && starts_word)
        length = random_word_length(text);
    return GMD_MAX(GMD_MAX(length, n_hex), strspn(text, DIGITS));
}

bool gmd_name_without_numbers(char out[static GMD_NAME_BYTES], const char *name)
{
    char whole[GMD_NAME_BYTES] = "";
    size_t length = 0;
    bool has_number = false;

    memcpy(whole, name, strnlen(name, GMD_NAME_BYTES - 1));
    for (size_t i = 0; whole[i];) {
        size_t n = number_length(whole + i, i == 0 || class_of(whole[i - 1]) == OTHER);
        has_number |= n > 0;
        out[length++] = (char)(n ? '#' : whole[i]);
        i += GMD_MAX(n, 1);
    }
    out[length] = '\0';
    return has_number;
}

static bool may_keep_numbers(struct gmd_names *names, uint32_t parent, const char *pattern)
{
    if (names->is_thrifty || names->last_id >= names->max_id / 2)
        return false;

    uint32_t *n_alike = gmd_map_put(&names->n_alike, key_of(parent, pattern));
    if (!n_alike || *n_alike >= names->max_alike)
        return false;
    ++*n_alike;
    return true;
}

uint32_t gmd_names_id(struct gmd_names *names, uint32_t parent, const char *name)
{
    const uint32_t *known = gmd_map_find(&names->ids, key_of(parent, name));
    if (known)
        return *known;

    char pattern[GMD_NAME_BYTES];
    if (gmd_name_without_numbers(pattern, name) && !may_keep_numbers(names, parent, pattern))
        name = pattern;

    uint32_t id =
        find_or_define(names, parent, name, names->max_id - names->max_id / RESERVE_SHARE);
    if (id == 0)
        id = find_or_define(names, parent, GMD_NAME_NOT_RECORDED, names->max_id - 1);
    return id ? id : gmd_names_not_recorded(names);
}

uint32_t gmd_names_not_recorded(struct gmd_names *names)
{
    return find_or_define(names, 0, GMD_NAME_NOT_RECORDED, names->max_id);
}

void gmd_names_deinit(struct gmd_names *names)
{
    gmd_map_deinit(&names->ids);
    gmd_map_deinit(&names->n_alike);
}
