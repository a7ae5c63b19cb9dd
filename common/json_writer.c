#include "common/json_writer.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "common/clock.h"
#include "common/text.h"
#include "common/units.h"

#define NUMBER_BYTES 32
#define ESCAPE_BYTES 6 /* \u0000: the most that one byte of text becomes. */

static char *put(char *at, const char *text, size_t length)
{
    return mempcpy(at, text, length);
}

/* Returns where to write a value of at most value_bytes, or NULL after a failure. */
static char *begin(struct gmd_writer *writer, const char *key, size_t value_bytes)
{
    struct gmd_buffer *out = writer->out;
    size_t key_bytes = key ? strlen(key) : 0;
    size_t needed_bytes = key_bytes + value_bytes + sizeof(",\"\":");

    if (!writer->error && out->capacity_bytes - out->size_bytes < needed_bytes)
        writer->error =
            out->size_bytes > writer->max_bytes ? -EFBIG : gmd_buffer_reserve(out, needed_bytes);
    if (writer->error)
        return NULL;

    char *at = (char *)out->data + out->size_bytes;
    if (writer->needs_comma)
        *at++ = ',';
    if (key) {
        *at++ = '"';
        at = put(put(at, key, key_bytes), "\":", 2);
    }
    return at;
}

static void end(struct gmd_writer *writer, const char *at)
{
    writer->out->size_bytes = (size_t)(at - (char *)writer->out->data);
    writer->needs_comma = true;
}

static void write_literal(struct gmd_writer *writer, const char *key, const char *text,
                          size_t length)
{
    char *at = begin(writer, key, length);
    if (at)
        end(writer, put(at, text, length));
}

static char *put_digits(char *at, uint64_t value, size_t min_digits)
{
    char digits[NUMBER_BYTES];
    size_t n_digits = 0;

    for (; value || n_digits < min_digits; value /= 10)
        digits[sizeof(digits) - ++n_digits] = (char)('0' + value % 10);
    return put(at, digits + sizeof(digits) - n_digits, n_digits);
}

static char *put_character(char *at, uint32_t character)
{
    if (character == '"' || character == '\\') {
        *at++ = '\\';
    } else if (gmd_text_is_control(character)) {
        at = put(at, "\\u", 2);
        for (int shift = 12; shift >= 0; shift -= 4)
            *at++ = "0123456789abcdef"[character >> shift & 0xf];
        return at;
    }
    return at + gmd_text_encode(at, character);
}

void gmd_writer_open(struct gmd_writer *writer, const char *key, char bracket)
{
    write_literal(writer, key, &bracket, 1);
    writer->needs_comma = false;
}

void gmd_writer_close(struct gmd_writer *writer, char bracket)
{
    writer->needs_comma = false;
    write_literal(writer, NULL, &bracket, 1);
}

void gmd_writer_null(struct gmd_writer *writer, const char *key)
{
    write_literal(writer, key, "null", strlen("null"));
}

void gmd_writer_bool(struct gmd_writer *writer, const char *key, bool value)
{
    const char *text = value ? "true" : "false";
    write_literal(writer, key, text, strlen(text));
}

void gmd_writer_uint(struct gmd_writer *writer, const char *key, uint64_t value)
{
    char *at = begin(writer, key, NUMBER_BYTES);
    if (at)
        end(writer, put_digits(at, value, 1));
}

void gmd_writer_int(struct gmd_writer *writer, const char *key, int64_t value)
{
    char *at = begin(writer, key, NUMBER_BYTES);
    if (!at)
        return;
    if (value < 0)
        *at++ = '-';
    end(writer, put_digits(at, value < 0 ? 0 - (uint64_t)value : (uint64_t)value, 1));
}

void gmd_writer_seconds(struct gmd_writer *writer, const char *key, uint64_t ns)
{
    char *at = begin(writer, key, NUMBER_BYTES);
    if (!at)
        return;
    at = put_digits(at, ns / GMD_SECOND, 1);
    *at++ = '.';
    at = put_digits(at, ns % GMD_SECOND, 9);
    while (at[-1] == '0' && at[-2] != '.')
        at--;
    end(writer, at);
}

void gmd_writer_known(struct gmd_writer *writer, const char *key, bool known, uint64_t value)
{
    if (known)
        gmd_writer_uint(writer, key, value);
    else
        gmd_writer_null(writer, key);
}

void gmd_writer_figure(struct gmd_writer *writer, const char *key, int64_t value)
{
    gmd_writer_known(writer, key, value >= 0, (uint64_t)value);
}

void gmd_writer_text(struct gmd_writer *writer, const char *key, const char *text)
{
    if (!text) {
        gmd_writer_null(writer, key);
        return;
    }

    char *at = begin(writer, key, strlen(text) * ESCAPE_BYTES + 2);
    if (!at)
        return;
    *at++ = '"';
    while (*text) {
        const char *rest = text;
        while (*rest >= ' ' && *rest <= '~' && *rest != '"' && *rest != '\\')
            rest++;
        at = put(at, text, (size_t)(rest - text));
        text = rest;
        if (*text)
            at = put_character(at, gmd_text_next(&text));
    }
    *at++ = '"';
    end(writer, at);
}

void gmd_writer_real(struct gmd_writer *writer, const char *key, double value)
{
    struct gmd_real_text real =
        isfinite(value) ? gmd_format_real(value) : (struct gmd_real_text){"null"};
    write_literal(writer, key, real.text, strlen(real.text));
}

void gmd_writer_splice(struct gmd_writer *writer, const struct gmd_buffer *json)
{
    write_literal(writer, NULL, (const char *)json->data, json->size_bytes);
}
