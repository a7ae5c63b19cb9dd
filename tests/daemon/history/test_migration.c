/* Takes a file of the present schema through later ones that exist only here. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/history/store.h"
#include "proto/history_key.h"

#define MAX_STEPS 64
#define ADD_COLUMN "ALTER TABLE ended ADD COLUMN doubled INTEGER"
#define FILL_COLUMN "UPDATE ended SET doubled = 2 * peak_allocated_bytes"

struct site {
    char folder[32];
    const char *steps[MAX_STEPS];
    struct gmd_schema later;
    struct gmd_database database;
};

static int open_as(struct site *site, const struct gmd_schema *schema)
{
    gmd_database_deinit(&site->database);
    gmd_database_init(&site->database, site->folder, schema);
    return gmd_database_open(&site->database);
}

static void add_step(struct site *site, const char *step)
{
    site->steps[site->later.version++] = step;
}

static int64_t ask(struct site *site, const char *text)
{
    int64_t value = gmd_sql_run(&site->database, text, NULL);
    assert_int_equal(site->database.failure, 0);
    return value;
}

static int set_up(void **state)
{
    static struct site site;
    const struct gmd_entry entry = {
        .summary = {.job = "run:a",
                    .peak_allocated_bytes = 21,
                    .json = {.data = (uint8_t *)"\"a\":1", .size_bytes = 5}}};

    site = (struct site){.folder = "/tmp/gmd-history-XXXXXX", .later = gmd_history_schema};
    assert_non_null(mkdtemp(site.folder));
    memcpy(site.steps, site.later.steps, site.later.version * sizeof(*site.steps));
    site.later.steps = site.steps;
    gmd_database_init(&site.database, site.folder, &gmd_history_schema);
    gmd_database_open(&site.database);
    gmd_store_add(&site.database, &entry, 1);
    *state = &site;
    return site.database.failure;
}

static int tear_down(void **state)
{
    struct site *site = *state;
    char journal[PATH_MAX + 16];

    gmd_database_deinit(&site->database);
    snprintf(journal, sizeof(journal), "%s-journal", site->database.path);
    unlink(journal);
    unlink(site->database.path);
    return rmdir(site->folder);
}

static void assert_unchanged(struct site *site)
{
    assert_int_equal(open_as(site, &gmd_history_schema), 0);
    assert_int_equal(ask(site, "PRAGMA user_version"), gmd_history_schema.version);
    assert_int_equal(ask(site, "SELECT count(*) FROM sqlite_master WHERE sql LIKE '%doubled%'"), 0);
    assert_int_equal(ask(site, "SELECT peak_allocated_bytes FROM ended"), 21);
}

static void test_each_missing_step_runs_once_and_in_order(void **state)
{
    struct site *site = *state;

    add_step(site, ADD_COLUMN);
    add_step(site, FILL_COLUMN);
    assert_int_equal(open_as(site, &site->later), 0);
    add_step(site, "UPDATE ended SET doubled = doubled + 1");
    for (int i = 0; i < 2; i++) {
        assert_int_equal(open_as(site, &site->later), 0);
        assert_int_equal(ask(site, "SELECT doubled FROM ended"), 43);
        assert_int_equal(ask(site, "PRAGMA user_version"), site->later.version);
    }
    assert_int_equal(open_as(site, &gmd_history_schema), -EPROTONOSUPPORT);
}

static void test_a_step_that_fails_undoes_all_and_is_not_taken_for_damage(void **state)
{
    struct site *site = *state;

    add_step(site, ADD_COLUMN);
    add_step(site, "DELETE FROM ended; DROP TABLE missing");
    assert_int_equal(open_as(site, &site->later), -EINVAL);
    assert_non_null(strstr(site->database.error.message, "no such table"));
    assert_unchanged(site);
}

static void die(sqlite3_context *context, int n_values, sqlite3_value **values)
{
    (void)n_values;
    (void)values;
    sqlite3_db_cacheflush(sqlite3_context_db_handle(context));
    raise(SIGKILL);
}

static int define_die(sqlite3 *sql, char **error, const struct sqlite3_api_routines *routines)
{
    (void)error;
    (void)routines;
    return sqlite3_create_function(sql, "die", 0, SQLITE_UTF8, NULL, die, NULL, NULL);
}

static void test_a_kill_between_steps_leaves_the_older_schema(void **state)
{
    struct site *site = *state;
    int status;

    add_step(site, ADD_COLUMN "; DELETE FROM ended");
    add_step(site, "SELECT die()");
    gmd_database_deinit(&site->database);
    pid_t child = fork();
    if (child == 0) {
        sqlite3_auto_extension((void (*)(void))define_die);
        _exit(open_as(site, &site->later) != 0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status));
    assert_unchanged(site);
}

static void test_a_key_finds_its_id_after_ids_outgrow_keys(void **state)
{
    (void)state;
    const int64_t last_id = INT64_C(5) << 31 | 10;

    assert_int_equal(gmd_history_id(gmd_history_key(7), 9), 7);
    assert_int_equal(gmd_history_id(gmd_history_key(10), 9), 0);
    assert_int_equal(gmd_history_id(gmd_history_key(last_id), last_id), last_id);
    assert_int_equal(gmd_history_id(gmd_history_key(last_id - 99), last_id), last_id - 99);
}

#define ON_SITE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_SITE(test_each_missing_step_runs_once_and_in_order),
        ON_SITE(test_a_step_that_fails_undoes_all_and_is_not_taken_for_damage),
        ON_SITE(test_a_kill_between_steps_leaves_the_older_schema),
        cmocka_unit_test(test_a_key_finds_its_id_after_ids_outgrow_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
