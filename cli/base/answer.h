/*
 * Reads and writes the JSON of docs/reference/json.md. Every reader takes NULL, a missing field or
 * one of another type as unknown, so an older or newer daemon's answer can still be drawn.
 */
#ifndef GMD_CLI_BASE_ANSWER_H
#define GMD_CLI_BASE_ANSWER_H

#include <json.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define GMD_UNKNOWN INT64_MIN

/* What these return is borrowed from the object. */
json_object *gmd_field(json_object *object, const char *name);
const char *gmd_field_text(json_object *object, const char *name, const char *fallback);
json_object *gmd_item(json_object *list, size_t index);

int64_t gmd_field_int(json_object *object, const char *name); /* Or GMD_UNKNOWN. */
double gmd_field_real(json_object *object, const char *name); /* Or NAN. */
bool gmd_field_true(json_object *object, const char *name);
bool gmd_field_is(json_object *object, const char *name, const char *text);
size_t gmd_length(json_object *list);

/* NOLINTBEGIN(bugprone-macro-parentheses): item is a name that it declares. */
#define GMD_EACH(item, list)                                                                       \
    for (json_object *item = NULL, *item##_list = (list); item##_list; item##_list = NULL)         \
        for (size_t item##_index = 0; ((item) = gmd_item(item##_list, item##_index));              \
             item##_index++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A sum that is unknown when a term is, or when it would overflow. */
int64_t gmd_add(int64_t a, int64_t b);
int64_t gmd_sum_field(json_object *list, const char *name);
/* As that, but what is unknown counts as 0. */
int64_t gmd_sum_known(json_object *list, const char *name);

/* Whether the items of a list disagree in a text field. */
bool gmd_values_differ(json_object *list, const char *name);

/* A new object that holds only "schema". */
json_object *gmd_answer_new(void);
json_object *gmd_object_new(void);
json_object *gmd_list_new(void);

/* gmd_set and gmd_append take over the value. GMD_UNKNOWN and NULL become null. */
void gmd_set(json_object *object, const char *name, json_object *value);
void gmd_set_int(json_object *object, const char *name, int64_t value);
void gmd_set_bool(json_object *object, const char *name, bool value);
void gmd_set_text(json_object *object, const char *name, const char *text);
void gmd_append(json_object *list, json_object *value);
/* Gives `to` the field of `from`. */
void gmd_share(json_object *to, json_object *from, const char *name);

/* Drops all but the first n_items. */
void gmd_truncate(json_object *list, size_t n_items);

/* Both print one line, in which all that could steer a terminal is escaped. */
void gmd_answer_print(FILE *file, json_object *answer);
void gmd_answer_print_text(FILE *file, const char *text);

#endif
