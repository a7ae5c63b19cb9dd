/* Names a Python process after what it runs. The contract is in ask.h. */
#include <stdio.h>
#include <string.h>

#include "common/text.h"
#include "model/ask.h"
#include "model/stacks/libraries.h"

#define SWITCHES                                                                                   \
    "bBdEiIOPqRsStuvx" /* The options that take no value, and go on to run something. */

/* Such as python, python3.12, python3.13t and pypy3. */
static bool is_python(const char *name)
{
    if (!gmd_starts_with(name, "python") && !gmd_starts_with(name, "pypy"))
        return false;

    const char *rest = name + strlen(name[2] == 't' ? "python" : "pypy");
    rest += strspn(rest, "0123456789.");
    return !rest[strspn(rest, "dmt")];
}

/*
 * Reads the interpreter's options as it does. Returns the script, the module after "-m ", "" after
 * "-c", or NULL. It gives up at an option that it does not know, whose value could be anything.
 */
static const char *find_program(char *const *arguments, size_t n, const char **option)
{
    for (size_t i = 1; i < n; i++) {
        const char *word = arguments[i];
        const char *next = i + 1 < n ? arguments[i + 1] : NULL;
        if (word[0] != '-')
            return word;
        if (strcmp(word, "--") == 0)
            return next;
        if (strcmp(word, "--check-hash-based-pycs") == 0) {
            i++;
            continue;
        }

        const char *last = word + 1 + strspn(word + 1, SWITCHES);
        if (*last == 'c' || *last == 'm') {
            *option = *last == 'c' ? "-c" : "-m ";
            return *last == 'c' ? "" : last[1] ? last + 1 : next;
        }
        if (*last == 'W' || *last == 'X')
            i += !last[1];
        else if (*last || !word[1])
            return NULL;
    }
    return NULL;
}

void gmd_title_make(char out[static GMD_TITLE_BYTES], const char *command, char *const *arguments,
                    size_t n_arguments)
{
    const char *option = "";
    const char *program = n_arguments > 0 && is_python(basename(arguments[0]))
                              ? find_program(arguments, n_arguments, &option)
                              : NULL;
    const char *name = program ? basename(program) : "";
    char text[2 * GMD_TITLE_BYTES] = "";

    /* A script that was started by its own name has given the process that, perhaps cut short. */
    if (*name && !*option && command && !is_python(command) && gmd_starts_with(name, command))
        snprintf(text, sizeof(text), "%s", name);
    else if (*name || (program && *option))
        snprintf(text, sizeof(text), "%s %s%s", basename(arguments[0]), option, name);
    gmd_text_copy(out, GMD_TITLE_BYTES, text);
}
