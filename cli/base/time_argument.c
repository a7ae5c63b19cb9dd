#include "cli/base/time_argument.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/common.h"
#include "common/units.h"

/* No job runs for 31 years, so a number this large is a Unix time. */
#define FIRST_UNIX_NS (1000000000 * GMD_SECOND)

static bool parse_ago(uint64_t *out_ns, const char *text, uint64_t now_unix_ns)
{
    char duration[32];
    size_t length = strlen(text);
    if (length < 4 || length >= sizeof(duration) || strcmp(text + length - 3, "ago") != 0)
        return false;

    uint64_t ago_ns;
    snprintf(duration, sizeof(duration), "%.*s", (int)length - 3, text);
    if (gmd_parse_duration(&ago_ns, duration) < 0 || ago_ns >= now_unix_ns)
        return false;
    *out_ns = now_unix_ns - ago_ns;
    return true;
}

/* Reads HH:MM[:SS[.fraction]], and returns what follows it, or NULL. */
static const char *parse_clock(struct tm *time, uint64_t *out_fraction_ns, const char *text)
{
    time->tm_sec = 0;
    *out_fraction_ns = 0;
    text = strptime(text, "%H:%M", time);
    if (!text || *text != ':')
        return text;
    text = strptime(text, ":%S", time);
    if (!text || *text != '.')
        return text;

    uint64_t digit_ns = GMD_SECOND;
    for (text++; *text >= '0' && *text <= '9'; text++) {
        digit_ns /= 10;
        *out_fraction_ns += digit_ns * (uint64_t)(*text - '0');
    }
    return text;
}

static time_t local_seconds(struct tm time, int days_back)
{
    time.tm_mday -= days_back;
    time.tm_isdst = -1;
    return mktime(&time);
}

static bool is_real_date(struct tm time)
{
    int day = time.tm_mday;
    return timegm(&time) > 0 && time.tm_mday == day;
}

static bool parse_calendar(uint64_t *out_ns, const char *text, uint64_t now_unix_ns)
{
    time_t now = (time_t)(now_unix_ns / GMD_SECOND);
    struct tm time = {0};
    uint64_t fraction_ns;

    const char *rest = strptime(text, "%Y-%m-%d", &time);
    bool has_date = rest && (*rest == 'T' || *rest == ' ');
    if (has_date ? !is_real_date(time) : !localtime_r(&now, &time))
        return false;
    rest = parse_clock(&time, &fraction_ns, has_date ? rest + 1 : text);
    if (!rest)
        return false;

    time_t seconds = local_seconds(time, 0);
    if (*rest) {
        struct tm zone = {0};
        rest = strptime(rest, "%z", &zone);
        if (!has_date || !rest || *rest)
            return false;
        seconds = timegm(&time) - zone.tm_gmtoff;
    } else if (!has_date && seconds > now) {
        seconds = local_seconds(time, 1);
    }
    if (seconds <= 0 || (uint64_t)seconds >= INT64_MAX / GMD_SECOND)
        return false;
    *out_ns = (uint64_t)seconds * GMD_SECOND + fraction_ns;
    return true;
}

int gmd_time_argument_parse(struct gmd_time_argument *out, const char *text, uint64_t now_unix_ns)
{
    static const char *const names[] = {
        [GMD__MOMENT__MOMENT_NOW] = "now",
        [GMD__MOMENT__MOMENT_PEAK] = "peak",
        [GMD__MOMENT__MOMENT_EXIT] = "exit",
        [GMD__MOMENT__MOMENT_TIME] = "start",
    };
    for (size_t i = 0; i < GMD_COUNT(names); i++) {
        if (strcmp(text, names[i]) == 0) {
            *out = (struct gmd_time_argument){.kind = (Gmd__Moment)i};
            return 0;
        }
    }

    struct gmd_time_argument moment = {.kind = GMD__MOMENT__MOMENT_TIME};
    uint64_t ns;
    if (gmd_parse_duration(&ns, text + (*text == '+' || *text == '@')) == 0) {
        if (ns >= FIRST_UNIX_NS || *text == '@')
            moment.unix_ns = ns;
        else
            moment.elapsed_ns = ns;
    } else if (!parse_ago(&moment.unix_ns, text, now_unix_ns) &&
               !parse_calendar(&moment.unix_ns, text, now_unix_ns)) {
        return -EINVAL;
    }
    *out = moment;
    return 0;
}

static uint64_t midnight_ns(uint64_t now_unix_ns, int days_back)
{
    time_t now = (time_t)(now_unix_ns / GMD_SECOND);
    struct tm time = {0};

    localtime_r(&now, &time);
    time.tm_hour = time.tm_min = time.tm_sec = 0;
    return (uint64_t)GMD_MAX(local_seconds(time, days_back), 0) * GMD_SECOND;
}

int gmd_bound_parse(struct gmd_bound *out, const char *text, uint64_t now_unix_ns)
{
    struct gmd_time_argument moment = {0};
    char midnight[32];
    uint64_t ns;

    /* 20260131 is more likely a date than so many seconds. */
    if (strlen(text) == strlen("20260131") && text[strspn(text, "0123456789")] == '\0')
        return -EINVAL;
    if (gmd_parse_duration(&ns, text) == 0 && ns < FIRST_UNIX_NS) {
        *out = (struct gmd_bound){.is_duration = true,
                                  .duration_ns = ns,
                                  .unix_ns = ns < now_unix_ns ? now_unix_ns - ns : 1};
        return 0;
    }
    if (strcmp(text, "now") == 0) {
        moment.unix_ns = now_unix_ns;
    } else if (strcmp(text, "today") == 0 || strcmp(text, "yesterday") == 0) {
        moment.unix_ns = midnight_ns(now_unix_ns, text[0] == 'y');
    } else if (gmd_time_argument_parse(&moment, text, now_unix_ns) < 0 &&
               strlen(text) <= strlen("2026-01-31") && strchr(text, '-')) {
        snprintf(midnight, sizeof(midnight), "%s 00:00", text);
        parse_calendar(&moment.unix_ns, midnight, now_unix_ns);
    }
    if (!moment.unix_ns)
        return -EINVAL;
    *out = (struct gmd_bound){.unix_ns = moment.unix_ns};
    return 0;
}

void gmd_time_argument_apply(const struct gmd_time_argument *argument, Gmd__Query *query)
{
    query->at = argument->kind;
    query->at_unix_ns = argument->unix_ns;
    query->at_elapsed_ns = argument->elapsed_ns;
}
