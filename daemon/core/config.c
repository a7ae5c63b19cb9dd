#include "daemon/core/config.h"

#include <ctype.h>
#include <errno.h>
#include <grp.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/clock.h"
#include "common/common.h"
#include "common/lines.h"
#include "common/units.h"
#include "model/ask.h"

#define NO_BREAK_SPACE "\xc2\xa0"

enum type {
    TYPE_GROUP,
    TYPE_ADDRESS,
    TYPE_COUNT,
    TYPE_SIZE,
    TYPE_DURATION,
};

enum change {
    AT_START,
    AT_RELOAD, /* It is read where it is used, or daemon.c gives it to its service again. */
};

struct setting {
    const char *key;
    enum type type;
    size_t offset;
    const char *minimum;
    enum change change;
};

#define FIELD(name) offsetof(struct gmd_config, name)

static const struct setting settings[] = {
    {"admin_group", TYPE_GROUP, FIELD(admin_group), NULL, AT_RELOAD},
    {"nvml_interval", TYPE_DURATION, FIELD(nvml_interval_ns), "10ms", AT_RELOAD},
    {"nvml_timeout", TYPE_DURATION, FIELD(nvml_timeout_ns), "100ms", AT_RELOAD},
    {"keep_ended", TYPE_DURATION, FIELD(model.keep_ended_ns), "0", AT_RELOAD},
    {"max_ended", TYPE_COUNT, FIELD(model.max_ended), "0", AT_RELOAD},
    {"history_points", TYPE_COUNT, FIELD(model.history_points), "16", AT_START},
    {"shared_history_bytes", TYPE_SIZE, FIELD(model.shared_history_bytes), "0", AT_RELOAD},
    {"keep_history", TYPE_DURATION, FIELD(keep_history_ns), "0", AT_START},
    {"max_history_bytes", TYPE_SIZE, FIELD(max_history_bytes), "256KiB", AT_START},
    {"max_history_queue_bytes", TYPE_SIZE, FIELD(max_history_queue_bytes), "256KiB", AT_START},
    {"idle_after", TYPE_DURATION, FIELD(model.idle_after_ns), "0", AT_RELOAD},
    {"unused_after", TYPE_DURATION, FIELD(model.unused_after_ns), "0", AT_RELOAD},
    {"max_model_bytes", TYPE_SIZE, FIELD(model.max_total_bytes), "64KiB", AT_RELOAD},
    {"max_user_model_bytes", TYPE_SIZE, FIELD(model.max_user_bytes), "64KiB", AT_RELOAD},
    {"max_connections", TYPE_COUNT, FIELD(max_connections), "1", AT_RELOAD},
    {"max_user_connections", TYPE_COUNT, FIELD(max_user_connections), "1", AT_RELOAD},
    {"max_user_descriptors", TYPE_COUNT, FIELD(max_user_descriptors), "8", AT_RELOAD},
    {"max_buffer_bytes", TYPE_SIZE, FIELD(max_buffer_bytes), "1MiB", AT_RELOAD},
    {"max_user_buffer_bytes", TYPE_SIZE, FIELD(max_user_buffer_bytes), "1MiB", AT_RELOAD},
    {"max_backlog_bytes", TYPE_SIZE, FIELD(max_backlog_bytes), "64KiB", AT_RELOAD},
    {"client_timeout", TYPE_DURATION, FIELD(client_timeout_ns), "1s", AT_RELOAD},
    {"metrics_listen", TYPE_ADDRESS, FIELD(metrics_listen), NULL, AT_START},
    {"metrics_window", TYPE_DURATION, FIELD(metrics_window_ns), "1s", AT_RELOAD},
    {"metrics_max_process_series", TYPE_COUNT, FIELD(metrics_max_process_series), "0", AT_RELOAD},
    {"metrics_max_job_series", TYPE_COUNT, FIELD(metrics_max_job_series), "0", AT_RELOAD},
};

static const char *const examples[] = {
    [TYPE_COUNT] = "a whole number such as 1000",
    [TYPE_SIZE] = "a size such as 256MiB",
    [TYPE_DURATION] = "a duration such as 500ms, 10s or 2h",
};

static const size_t field_bytes[] = {
    [TYPE_GROUP] = GMD_GROUP_NAME_BYTES, [TYPE_ADDRESS] = sizeof(struct gmd_address),
    [TYPE_COUNT] = sizeof(size_t),       [TYPE_SIZE] = sizeof(uint64_t),
    [TYPE_DURATION] = sizeof(uint64_t),
};

struct parser {
    struct gmd_config config;
    unsigned line;
    unsigned set_on_line[GMD_COUNT(settings)];
    struct gmd_error *error;
};

struct gmd_config gmd_config_defaults(void)
{
    return (struct gmd_config){
        .nvml_interval_ns = GMD_SECOND,
        .nvml_timeout_ns = 2 * GMD_SECOND,
        .client_timeout_ns = 30 * GMD_SECOND,
        .max_connections = 16384,
        .max_user_connections = 4096,
        .max_user_descriptors = 16384,
        .max_buffer_bytes = GMD_GIB,
        .max_user_buffer_bytes = 256 * GMD_MIB,
        .max_backlog_bytes = 64 * GMD_MIB,
        .keep_history_ns = GMD_SECOND * 86400 * 30,
        .max_history_bytes = 2 * GMD_GIB,
        .max_history_queue_bytes = 256 * GMD_MIB,
        .metrics_window_ns = 90 * GMD_SECOND,
        .metrics_max_process_series = 4096,
        .metrics_max_job_series = 4096,
        .model = gmd_model_daemon_options(),
    };
}

static int parse_count(uint64_t *out, const char *text)
{
    if (!*text || text[strspn(text, "0123456789")])
        return -EINVAL;
    *out = strtoull(text, NULL, 10);
    return *out < UINT32_MAX ? 0 : -ERANGE;
}

static int parse_number(uint64_t *out, enum type type, const char *text)
{
    if (type == TYPE_SIZE)
        return gmd_parse_size(out, text);
    return type == TYPE_DURATION ? gmd_parse_duration(out, text) : parse_count(out, text);
}

static int set_number(struct parser *parser, const struct setting *setting, const char *text)
{
    uint64_t value;
    int r = parse_number(&value, setting->type, text);
    if (r == -ERANGE)
        return GMD_FAIL(parser->error, -EINVAL, "%s: \"%s\" is out of range", setting->key, text);
    if (r < 0)
        return GMD_FAIL(parser->error, -EINVAL, "%s: \"%s\" is not %s", setting->key, text,
                        examples[setting->type]);

    uint64_t minimum;
    if (parse_number(&minimum, setting->type, setting->minimum) == 0 && value < minimum)
        return GMD_FAIL(parser->error, -EINVAL, "%s: \"%s\" is below the minimum of %s",
                        setting->key, text, setting->minimum);
    if (setting->offset == FIELD(metrics_window_ns) && value > GMD_RECENT_MAX_WINDOW_NS)
        return GMD_FAIL(parser->error, -EINVAL, "%s: \"%s\" is above the maximum of 5m",
                        setting->key, text);

    /* Meant as days and read as seconds, it would remove the whole history. */
    if (setting->offset == FIELD(keep_history_ns) && value > 0 &&
        !isalpha((unsigned char)text[strlen(text) - 1]))
        return GMD_FAIL(parser->error, -EINVAL, "%s: \"%s\" needs a unit, as in 30d or 12h",
                        setting->key, text);

    void *field = (char *)&parser->config + setting->offset;
    if (setting->type == TYPE_COUNT)
        *(size_t *)field = (size_t)value;
    else
        *(uint64_t *)field = value;
    return 0;
}

static int set_group(struct parser *parser, const char *text)
{
    if (strlen(text) >= GMD_GROUP_NAME_BYTES)
        return GMD_FAIL(parser->error, -EINVAL, "admin_group: the name is too long");
    snprintf(parser->config.admin_group, GMD_GROUP_NAME_BYTES, "%s", text);
    parser->config.admin_group_line = parser->line;
    return 0;
}

static int set(struct parser *parser, const char *key, char *value)
{
    for (enum gmd_rule_kind kind = 0; kind < GMD_N_RULE_KINDS; kind++)
        if (strcasecmp(key, gmd_rule_key(kind)) == 0)
            return gmd_rules_add(&parser->config.rules, kind, value, parser->line, parser->error);

    for (size_t i = 0; i < GMD_COUNT(settings); i++) {
        if (strcasecmp(key, settings[i].key) != 0)
            continue;
        if (parser->set_on_line[i])
            return GMD_FAIL(parser->error, -EINVAL, "%s was already set on line %u",
                            settings[i].key, parser->set_on_line[i]);
        parser->set_on_line[i] = parser->line;
        if (settings[i].type == TYPE_ADDRESS)
            return gmd_address_parse(&parser->config.metrics_listen, settings[i].key, value,
                                     parser->error);
        return settings[i].type == TYPE_GROUP ? set_group(parser, value)
                                              : set_number(parser, &settings[i], value);
    }
    return GMD_FAIL(parser->error, -EINVAL,
                    "unknown key \"%s\"; `gpumemd --check-config --config /dev/null` lists them",
                    key);
}

static char *trim(char *text)
{
    text += strspn(text, " \t");
    size_t length = strlen(text);
    while (length > 0 && strchr(" \t", text[length - 1]))
        text[--length] = '\0';
    return text;
}

static char *unquote(char *text)
{
    size_t length = strlen(text);
    if (length < 2 || !strchr("\"'", text[0]) || text[length - 1] != text[0])
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

static int parse_line(void *context, char *text, uint64_t number, struct gmd_error *error)
{
    struct parser *parser = context;

    parser->line = (unsigned)number;
    parser->error = error;
    text[strcspn(text, "#")] = '\0';
    /* They come with text that was pasted from a web page. */
    for (char *space = text; (space = strstr(space, NO_BREAK_SPACE));)
        space[0] = space[1] = ' ';

    char *line = trim(text);
    if (!*line)
        return 0;
    char *equals = strchr(line, '=');
    if (!equals)
        return GMD_FAIL(parser->error, -EINVAL, "expected `key = value`, not \"%s\"", line);

    *equals = '\0';
    for (char *dash = line; (dash = strchr(dash, '-'));)
        *dash = '_';
    return set(parser, trim(line), unquote(trim(equals + 1)));
}

int gmd_config_read(struct gmd_config *config, FILE *file, const char *name,
                    struct gmd_error *error)
{
    struct parser parser = {.config = *config};
    int r = gmd_lines_read(file, name, parse_line, &parser, error);
    if (r == 0)
        *config = parser.config;
    return r;
}

static int find_admin_group(struct gmd_config *config, const char *path, struct gmd_error *error)
{
    uint64_t gid;
    if (parse_count(&gid, config->admin_group) < 0) {
        const struct group *group = getgrnam(config->admin_group);
        if (!group)
            return GMD_FAIL(error, -EINVAL, "%s:%u: admin_group: there is no group \"%s\"", path,
                            config->admin_group_line, config->admin_group);
        gid = group->gr_gid;
    }
    config->admin_gid = (uint32_t)gid;
    return 0;
}

int gmd_config_load(struct gmd_config *config, const char *path, struct gmd_error *error)
{
    FILE *file = fopen(path, "re");
    int r = -errno;
    if (!file)
        return GMD_FAIL(error, r, "cannot read %s: %s", path, strerror(-r));

    r = gmd_config_read(config, file, path, error);
    fclose(file);
    if (r == 0)
        r = gmd_rules_find_users(&config->rules, path, error);
    return r == 0 && config->admin_group[0] ? find_admin_group(config, path, error) : r;
}

int gmd_config_load_source(struct gmd_config *out, const struct gmd_config_source *source,
                           struct gmd_error *error)
{
    *out = gmd_config_defaults();
    int r = gmd_config_load(out, gmd_config_path(source), error);
    if (source->has_metrics_listen)
        out->metrics_listen = source->metrics_listen;
    return r == -ENOENT && !source->path ? 0 : r;
}

static bool is_same(enum type type, const void *a, const void *b)
{
    if (type == TYPE_ADDRESS)
        return strcmp(gmd_address_format(a).text, gmd_address_format(b).text) == 0;
    return memcmp(a, b, field_bytes[type]) == 0;
}

void gmd_config_keep_fixed(struct gmd_config *config, const struct gmd_config *running,
                           char out_keys[static GMD_CONFIG_KEYS_BYTES])
{
    out_keys[0] = '\0';
    for (const struct setting *s = settings; s < settings + GMD_COUNT(settings); s++) {
        void *field = (char *)config + s->offset;
        const void *kept = (const char *)running + s->offset;
        if (s->change == AT_RELOAD || is_same(s->type, field, kept))
            continue;

        size_t length = strlen(out_keys);
        snprintf(out_keys + length, GMD_CONFIG_KEYS_BYTES - length, "%s%s", length ? ", " : "",
                 s->key);
        memcpy(field, kept, field_bytes[s->type]);
    }
}

static void print_duration(FILE *out, uint64_t ns)
{
    if (ns % GMD_SECOND == 0)
        fprintf(out, " %" PRIu64 "s", ns / GMD_SECOND);
    else if (ns % GMD_MS == 0)
        fprintf(out, " %" PRIu64 "ms", ns / GMD_MS);
    else
        fprintf(out, " %" PRIu64 ".%09" PRIu64 "s", ns / GMD_SECOND, ns % GMD_SECOND);
}

static void print_size(FILE *out, uint64_t bytes)
{
    if (bytes % GMD_MIB == 0)
        fprintf(out, " %" PRIu64 "MiB", bytes / GMD_MIB);
    else
        fprintf(out, " %" PRIu64, bytes);
}

void gmd_config_print(const struct gmd_config *config, FILE *out)
{
    for (size_t i = 0; i < GMD_COUNT(settings); i++) {
        const void *field = (const char *)config + settings[i].offset;
        fprintf(out, "%s =", settings[i].key);
        if (settings[i].type == TYPE_COUNT)
            fprintf(out, " %zu", *(const size_t *)field);
        else if (settings[i].type == TYPE_SIZE)
            print_size(out, *(const uint64_t *)field);
        else if (settings[i].type == TYPE_DURATION)
            print_duration(out, *(const uint64_t *)field);
        else if (settings[i].type == TYPE_ADDRESS)
            fprintf(out, " %s", gmd_address_format(field).text);
        else if (config->admin_group[0])
            fprintf(out, " %s", config->admin_group);
        fputc('\n', out);
    }
    gmd_rules_print(&config->rules, out);
}
