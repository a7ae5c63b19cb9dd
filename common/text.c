#include "common/text.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/common.h"

uint32_t gmd_text_next(const char **text)
{
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)(*text)++;

    if (bytes[0] < 0x80)
        return bytes[0];
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return GMD_REPLACEMENT_CHARACTER;

    int n_more = 1 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t character = bytes[0] & (0x3fU >> n_more);
    for (int i = 1; i <= n_more; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return GMD_REPLACEMENT_CHARACTER;
        character = character << 6 | (bytes[i] & 0x3fU);
    }
    if (character < smallest[n_more] || character > 0x10ffff ||
        (character >= 0xd800 && character <= 0xdfff))
        return GMD_REPLACEMENT_CHARACTER;

    *text += n_more;
    return character;
}

size_t gmd_text_encode(char out[static 4], uint32_t character)
{
    static const uint8_t lead[] = {0, 0xc0, 0xe0, 0xf0};
    size_t n_more = (size_t)(character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

    for (size_t i = n_more; i > 0; i--, character >>= 6)
        out[i] = (char)(0x80 | (character & 0x3f));
    out[0] = (char)(lead[n_more] | character);
    return n_more + 1;
}

bool gmd_text_is_control(uint32_t character)
{
    return character < 0x20 || (character >= 0x7f && character <= 0x9f) ||
           (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

static size_t transcribe(char *out, size_t out_bytes, const char *text, bool spell_controls)
{
    size_t length = 0;

    while (*text) {
        uint32_t character = gmd_text_next(&text);
        char piece[16];
        size_t piece_bytes;

        if (!spell_controls || !gmd_text_is_control(character))
            piece_bytes = gmd_text_encode(piece, character);
        else if (character == '\n')
            piece_bytes = (size_t)snprintf(piece, sizeof(piece), "\\n");
        else if (character < 0x80)
            piece_bytes = (size_t)snprintf(piece, sizeof(piece), "\\x%02x", character);
        else
            piece_bytes = (size_t)snprintf(piece, sizeof(piece), "\\u%04x", character);

        if (length + piece_bytes >= out_bytes)
            break;
        memcpy(out + length, piece, piece_bytes);
        length += piece_bytes;
    }
    out[length] = '\0';
    return length;
}

size_t gmd_text_copy(char *out, size_t out_bytes, const char *text)
{
    return transcribe(out, out_bytes, text, false);
}

size_t gmd_text_printable(char *out, size_t out_bytes, const char *text)
{
    return transcribe(out, out_bytes, text, true);
}

int gmd_text_switch(const char *text)
{
    static const char *const spellings[][2] = {
        {"off", "on"}, {"0", "1"}, {"false", "true"}, {"no", "yes"}};

    for (size_t i = 0; i < GMD_COUNT(spellings); i++)
        for (int is_on = 0; is_on < 2; is_on++)
            if (strcasecmp(text, spellings[i][is_on]) == 0)
                return is_on;
    return -1;
}
