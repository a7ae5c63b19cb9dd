/*
 * Answers queries from the daemon or from captures; a command need not know which. All runs on the
 * main thread but the recorder, which writes a capture on a thread of its own.
 */
#ifndef GMD_CLI_SOURCE_SOURCE_H
#define GMD_CLI_SOURCE_SOURCE_H

#include "cli/base/base.h"

struct gmd_answer_source;

/* Reads options->files if there are any, else connects to the daemon. */
int gmd_answer_source_new(struct gmd_answer_source **out, const struct gmd_options *options,
                          struct gmd_error *error);
void gmd_answer_source_free(struct gmd_answer_source *source);

/* True if the options name a job, and no single process in it. */
bool gmd_options_name_whole_job(const struct gmd_options *options);

/* The query that the options describe. It borrows from them. */
Gmd__Query gmd_query_from_options(Gmd__Topic topic, const struct gmd_options *options);

/* Gives the answer with its kernel names demangled, and its graphs' sizes in theirs. The caller
 * puts it. */
int gmd_ask(struct gmd_answer_source *source, const Gmd__Query *query, json_object **out,
            struct gmd_error *error);

/* As gmd_ask, but the groups of stacks and leaks stay packed, for gmd_group_rows_take. */
int gmd_ask_packed(struct gmd_answer_source *source, const Gmd__Query *query, json_object **out,
                   struct gmd_error *error);

/* Has the model leave out all but about the largest top groups. SIZE_MAX means all. */
void gmd_query_limit_groups(Gmd__Query *query, size_t top);

/* Gives the answer as it came, as heap text. */
int gmd_ask_text(struct gmd_answer_source *source, const Gmd__Query *query, char **out,
                 struct gmd_error *error);

/* Makes of that text what gmd_ask gives. */
int gmd_answer_parse(json_object **out, const char *text, struct gmd_error *error);

/*
 * Opens a source for one query. Returns the answer, or NULL once it has said why there is none.
 * The groups stay packed if the query says so.
 */
json_object *gmd_ask_once(const struct gmd_options *options, const Gmd__Query *query);

/* As gmd_ask, of a model that is loaded already. */
int gmd_ask_model(struct gmd_model *model, const Gmd__Query *query, json_object **out,
                  struct gmd_error *error);

#endif
