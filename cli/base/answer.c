#include "cli/base/answer.h"

#include <math.h>
#include <string.h>

#include "cli/base/message.h"

#define SCHEMA 1

json_object *gmd_field(json_object *object, const char *name)
{
    json_object *value = NULL;
    json_object_object_get_ex(object, name, &value);
    return value;
}

const char *gmd_field_text(json_object *object, const char *name, const char *fallback)
{
    json_object *value = gmd_field(object, name);
    bool is_text = json_object_is_type(value, json_type_string);
    return is_text && json_object_get_string_len(value) ? json_object_get_string(value) : fallback;
}

json_object *gmd_item(json_object *list, size_t index)
{
    return index < gmd_length(list) ? json_object_array_get_idx(list, index) : NULL;
}

int64_t gmd_field_int(json_object *object, const char *name)
{
    json_object *value = gmd_field(object, name);
    return json_object_is_type(value, json_type_int) ? json_object_get_int64(value) : GMD_UNKNOWN;
}

double gmd_field_real(json_object *object, const char *name)
{
    json_object *value = gmd_field(object, name);
    if (json_object_is_type(value, json_type_int) || json_object_is_type(value, json_type_double))
        return json_object_get_double(value);
    return NAN;
}

bool gmd_field_true(json_object *object, const char *name)
{
    json_object *value = gmd_field(object, name);
    return json_object_is_type(value, json_type_boolean) && json_object_get_boolean(value);
}

bool gmd_field_is(json_object *object, const char *name, const char *text)
{
    return strcmp(gmd_field_text(object, name, ""), text) == 0;
}

size_t gmd_length(json_object *list)
{
    return json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
}

int64_t gmd_add(int64_t a, int64_t b)
{
    int64_t sum;
    if (a == GMD_UNKNOWN || b == GMD_UNKNOWN || __builtin_add_overflow(a, b, &sum))
        return GMD_UNKNOWN;
    return sum;
}

int64_t gmd_sum_field(json_object *list, const char *name)
{
    int64_t sum = 0;
    GMD_EACH (item, list)
        sum = gmd_add(sum, gmd_field_int(item, name));
    return sum;
}

int64_t gmd_sum_known(json_object *list, const char *name)
{
    int64_t sum = 0;
    GMD_EACH (item, list)
        if (gmd_field(item, name))
            sum = gmd_add(sum, gmd_field_int(item, name));
    return sum;
}

bool gmd_values_differ(json_object *list, const char *name)
{
    GMD_EACH (item, list)
        if (!gmd_field_is(item, name, gmd_field_text(gmd_item(list, 0), name, "")))
            return true;
    return false;
}

json_object *gmd_answer_new(void)
{
    json_object *answer = gmd_object_new();
    gmd_set_int(answer, "schema", SCHEMA);
    return answer;
}

json_object *gmd_object_new(void)
{
    return gmd_must(json_object_new_object());
}

json_object *gmd_list_new(void)
{
    return gmd_must(json_object_new_array());
}

void gmd_set(json_object *object, const char *name, json_object *value)
{
    gmd_must(json_object_object_add(object, name, value) == 0 ? object : NULL);
}

void gmd_set_int(json_object *object, const char *name, int64_t value)
{
    gmd_set(object, name, value == GMD_UNKNOWN ? NULL : gmd_must(json_object_new_int64(value)));
}

void gmd_set_bool(json_object *object, const char *name, bool value)
{
    gmd_set(object, name, gmd_must(json_object_new_boolean(value)));
}

void gmd_set_text(json_object *object, const char *name, const char *text)
{
    gmd_set(object, name, text ? gmd_must(json_object_new_string(text)) : NULL);
}

void gmd_append(json_object *list, json_object *value)
{
    gmd_must(json_object_array_add(list, value) == 0 ? list : NULL);
}

void gmd_share(json_object *to, json_object *from, const char *name)
{
    gmd_set(to, name, json_object_get(gmd_field(from, name)));
}

void gmd_truncate(json_object *list, size_t n_items)
{
    if (gmd_length(list) > n_items)
        json_object_array_del_idx(list, n_items, gmd_length(list) - n_items);
}
