#include "model/capture/mem_events/line.h"

#include <string.h>

#include "common/common.h"
#include "model/state/values.h"
#include "proto/mem_events.h"

#define SECONDS_MAX UINT64_C(4000000000)
#define EXPONENT_MAX 308U
#define NS_DIGITS 9
#define DIGITS "0123456789"

static const struct {
    const char *name;
    Gmd__Kind kind;
} spaces[] = {
    {"Cuda", GMD__KIND__KIND_ALLOCATION},
    {"Host", GMD__KIND__KIND_HOST},
    {"CudaUVM", GMD__KIND__KIND_MANAGED},
    {"CudaHostPinned", GMD__KIND__KIND_PINNED},
    {"HIP", GMD__KIND__KIND_ALLOCATION},
    {"HIPManaged", GMD__KIND__KIND_MANAGED},
    {"HIPHostPinned", GMD__KIND__KIND_PINNED},
    {"SYCLDeviceUSM", GMD__KIND__KIND_ALLOCATION},
    {"SYCLSharedUSM", GMD__KIND__KIND_MANAGED},
    {"SYCLHostUSM", GMD__KIND__KIND_PINNED},
    {"OpenMPTargetSpace", GMD__KIND__KIND_ALLOCATION},
    {"OpenACCSpace", GMD__KIND__KIND_ALLOCATION},
    {"HBW", GMD__KIND__KIND_HOST},
};

static bool is_blank(char character)
{
    return character == ' ' || character == '\t';
}

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static char *skip_blanks(char *text)
{
    while (is_blank(*text))
        text++;
    return text;
}

/* Returns the length that is left. */
static size_t trim(char *text, size_t length)
{
    while (length > 0 && is_blank(text[length - 1]))
        length--;
    text[length] = '\0';
    return length;
}

/* Ends the word at *rest with a NUL, and moves *rest to the next one. */
static char *take_word(char **rest)
{
    char *word = *rest;
    char *end = word;

    while (*end && !is_blank(*end))
        end++;
    *rest = skip_blanks(end);
    *end = '\0';
    return word;
}

static int expected(struct gmd_error *error, const char *what, const char *word)
{
    if (!*word)
        return GMD_BAD_EVENT(error, "expected %s, but the line ends", what);
    return GMD_BAD_EVENT(error, "expected %s, not '%.60s'", what, word);
}

/* Moves *text past the digits. Returns false if there are none, or they are more than max. */
static bool take_number(uint64_t *out, const char **text, uint64_t max)
{
    const char *first = *text;

    for (*out = 0; is_digit(**text); ++*text)
        if (__builtin_mul_overflow(*out, 10, out) ||
            __builtin_add_overflow(*out, **text - '0', out))
            return false;
    return *text > first && *out <= max;
}

static bool parse_exponent(int *out, const char *text)
{
    const char *digits = text + (*text == '+' || *text == '-');
    uint64_t size;

    if (!take_number(&size, &digits, EXPONENT_MAX) || *digits)
        return false;
    *out = *text == '-' ? -(int)size : (int)size;
    return true;
}

/* The tool prints with printf or a stream, and with a locale that may have a decimal comma. */
static bool parse_time(uint64_t *out_ns, const char *text)
{
    size_t n_whole = strspn(text, DIGITS);
    const char *end = text + n_whole;
    int exponent = 0;

    if (*end == '.' || *end == ',')
        end += 1 + strspn(end + 1, DIGITS);
    if (n_whole == 0 || (*end && ((*end | 0x20) != 'e' || !parse_exponent(&exponent, end + 1))))
        return false;

    *out_ns = 0;
    for (int64_t n_left = (int64_t)n_whole + exponent + NS_DIGITS; n_left > 0; n_left--) {
        text += text < end && !is_digit(*text);
        if (*out_ns > SECONDS_MAX * GMD_SECOND / 10)
            return false;
        *out_ns = *out_ns * 10 + (uint64_t)(text < end ? *text++ - '0' : 0);
    }
    return true;
}

static bool parse_address(uint64_t *out, const char *text)
{
    *out = 0;
    if (text[0] != '0' || (text[1] != 'x' && text[1] != 'X'))
        return strcmp(text, "(nil)") == 0 || strcmp(text, "0") == 0;

    size_t n_digits = 0;
    for (text += 2; *text; text++, n_digits++) {
        int lower = *text | 0x20;
        if (!is_digit(*text) && (lower < 'a' || lower > 'f'))
            return false;
        *out = *out << 4 | (uint64_t)(is_digit(*text) ? *text - '0' : lower - 'a' + 10);
    }
    return n_digits >= 1 && n_digits <= 16;
}

static int parse_memory(struct gmd_mem_line *out, const char *address, char *rest,
                        struct gmd_error *error)
{
    if (!parse_address(&out->address, address))
        return expected(error, "an address, PushRegion or '} PopRegion'", address);

    const char *size = take_word(&rest);
    const char *digits = size + (*size == '-');
    bool is_number = take_number(&out->bytes, &digits, UINT64_MAX) && !*digits;
    /* Newer releases negate a free's size as an unsigned number. */
    bool has_wrapped = *size != '-' && out->bytes > INT64_MAX;
    if (has_wrapped)
        out->bytes = 0 - out->bytes;
    if (!is_number || out->bytes > GMD_BYTES_MAX)
        return expected(error, "a size in whole bytes, up to 1 PiB", size);

    const char *space = take_word(&rest);
    for (size_t i = 0; !out->kind && i < GMD_COUNT(spaces); i++)
        if (strcmp(space, spaces[i].name) == 0)
            out->kind = spaces[i].kind;
    if (!out->kind)
        return expected(error, "a Kokkos memory space, such as Cuda, CudaUVM or Host", space);

    const char *op = take_word(&rest);
    out->op = strcmp(op, "Allocate") == 0 ? GMD_MEM_ALLOCATE : GMD_MEM_FREE;
    if (out->op == GMD_MEM_FREE && strcmp(op, "DeAllocate") != 0)
        return expected(error, "Allocate or DeAllocate", op);
    if (out->op == GMD_MEM_ALLOCATE && (*size == '-' || has_wrapped) && out->bytes > 0)
        return GMD_BAD_EVENT(error, "an allocation has the negative size %s", size);
    out->name = rest;
    return 0;
}

static void parse_alias(struct gmd_mem_line *out, char *text)
{
    char *middle = strstr(text, GMD_MEM_EVENTS_ALIAS_OF);
    if (!middle)
        return;

    out->op = GMD_MEM_ALIAS;
    out->name = text;
    out->full_name = middle + strlen(GMD_MEM_EVENTS_ALIAS_OF);
    trim(text, strlen(text));
    *middle = '\0';
}

int gmd_mem_line_parse(struct gmd_mem_line *out, char *text, struct gmd_error *error)
{
    *out = (struct gmd_mem_line){.name = ""};
    char *rest = skip_blanks(text);
    if (strncmp(rest, GMD_MEM_EVENTS_ALIAS, strlen(GMD_MEM_EVENTS_ALIAS)) == 0)
        parse_alias(out, rest + strlen(GMD_MEM_EVENTS_ALIAS));
    if (trim(rest, strlen(rest)) == 0 || *rest == '#')
        return 0;

    const char *word = take_word(&rest);
    if (!parse_time(&out->elapsed_ns, word))
        return expected(error, "a time in seconds", word);

    word = take_word(&rest);
    if (strcmp(word, "}") == 0) {
        word = take_word(&rest);
        out->op = GMD_MEM_POP;
        return strcmp(word, "PopRegion") == 0 ? 0 : expected(error, "PopRegion after '}'", word);
    }
    if (strcmp(word, "PushRegion") != 0)
        return parse_memory(out, word, rest, error);

    size_t length = strlen(rest);
    if (length == 0 || rest[length - 1] != '{')
        return GMD_BAD_EVENT(error, "a PushRegion line must end with '{'");
    trim(rest, length - 1);
    out->op = GMD_MEM_PUSH;
    out->name = rest;
    return 0;
}
