#include "common/units.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/clock.h"
#include "common/common.h"

#define BLANKS " \t"
#define MAX_DIGITS 19

struct unit {
    const char *names[5]; /* Ends with NULL. */
    uint64_t factor;
};

static uint64_t find_factor(const char *name, const struct unit *units, size_t n_units)
{
    size_t length = strcspn(name, BLANKS);
    if (name[length + strspn(name + length, BLANKS)] != '\0')
        return 0;

    for (size_t i = 0; i < n_units; i++)
        for (const char *const *known = units[i].names; *known; known++)
            if (strlen(*known) == length && strncasecmp(*known, name, length) == 0)
                return units[i].factor;
    return 0;
}

static int parse(uint64_t *out, const char *text, const struct unit *units, size_t n_units)
{
    uint64_t digits = 0;
    uint64_t divisor = 1;
    int n_digits = 0;
    bool in_fraction = false;

    for (text += strspn(text, BLANKS);; text++) {
        if (*text == '.' && !in_fraction) {
            in_fraction = true;
            continue;
        }
        if (*text < '0' || *text > '9')
            break;
        if (++n_digits > MAX_DIGITS)
            return -ERANGE;
        digits = digits * 10 + (uint64_t)(*text - '0');
        divisor *= in_fraction ? 10 : 1;
    }

    uint64_t factor = find_factor(text + strspn(text, BLANKS), units, n_units);
    if (n_digits == 0 || factor == 0)
        return -EINVAL;

    __uint128_t value = (__uint128_t)digits * factor / divisor;
    if (value > INT64_MAX || (value == 0 && digits != 0))
        return -ERANGE;
    *out = (uint64_t)value;
    return 0;
}

int gmd_parse_size(uint64_t *out_bytes, const char *text)
{
    static const struct unit units[] = {
        {{"", "b"}, 1},
        {{"k", "kb", "ki", "kib"}, GMD_KIB},
        {{"m", "mb", "mi", "mib"}, GMD_MIB},
        {{"g", "gb", "gi", "gib"}, GMD_GIB},
        {{"t", "tb", "ti", "tib"}, 1024 * GMD_GIB},
    };
    return parse(out_bytes, text, units, GMD_COUNT(units));
}

int gmd_parse_duration(uint64_t *out_ns, const char *text)
{
    static const struct unit units[] = {
        {{"ns"}, 1},
        {{"us"}, 1000},
        {{"ms"}, GMD_MS},
        {{"", "s"}, GMD_SECOND},
        {{"m", "min"}, 60 * GMD_SECOND},
        {{"h"}, 3600 * GMD_SECOND},
        {{"d"}, 86400 * GMD_SECOND},
    };
    return parse(out_ns, text, units, GMD_COUNT(units));
}

struct gmd_size_text gmd_format_size(int64_t bytes)
{
    static const char *const names[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct gmd_size_text out;
    uint64_t magnitude = bytes < 0 ? 0 - (uint64_t)bytes : (uint64_t)bytes;

    if (magnitude < GMD_KIB) {
        snprintf(out.text, sizeof(out.text), "%" PRId64 " B", bytes);
        return out;
    }

    size_t unit = 0;
    __uint128_t tenths;
    for (__uint128_t factor = GMD_KIB;; factor *= 1024, unit++) {
        tenths = ((__uint128_t)magnitude * 10 + factor / 2) / factor;
        if (tenths < 10240)
            break;
    }
    snprintf(out.text, sizeof(out.text), "%s%u.%u %s", bytes < 0 ? "-" : "",
             (unsigned)(tenths / 10), (unsigned)(tenths % 10), names[unit]);
    return out;
}

struct gmd_real_text gmd_format_real(double value)
{
    struct gmd_real_text real = {""};

    if (value > -0x1p63 && value < 0x1p63 && value == (double)(int64_t)value)
        snprintf(real.text, sizeof(real.text), "%lld", (long long)value);
    else if (isfinite(value))
        snprintf(real.text, sizeof(real.text), "%.15g", value);
    return real;
}
