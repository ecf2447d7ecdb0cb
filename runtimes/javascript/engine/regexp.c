// libregexp runs its interpreter at every position of the input. These functions skip positions that cannot match.

enum {
#define DEF(name, size) REGEXP_OPCODE_##name,
#include "libregexp-opcode.h"
#undef DEF
};

// Without the sticky flag, the header is followed by a loop over the positions, and then by `save_start`.
#define SEARCH_LOOP_OFFSET 8
#define FIRST_TERM_OFFSET (SEARCH_LOOP_OFFSET + 11 + 2)

// An alternative or an optional term starts with a branch, so any other first term must match at the start.
static bool starts_with_opcode(const uint8_t *bytecode, int opcode) {
    return !(lre_get_flags(bytecode) & LRE_FLAG_STICKY) && bytecode[FIRST_TERM_OFFSET] == opcode;
}

// Makes a pattern that starts with `^` try only one position.
static void optimize_anchored_regexp(uint8_t *bytecode) {
    if (starts_with_opcode(bytecode, REGEXP_OPCODE_line_start)) bytecode[SEARCH_LOOP_OFFSET] = REGEXP_OPCODE_goto;
}

// Returns the index of the ASCII `character` in `string`, from `index` on, or the string's length.
static int find_character(JSString *string, int character, int index) {
    if (!string->is_wide_char) {
        const uint8_t *match = memchr(str8(string) + index, character, string->len - index);
        return match ? match - str8(string) : string->len;
    }
    const uint16_t *units = str16(string);
    while (index < string->len && units[index] != character) index++;
    return index;
}

// Like `lre_exec`, which returns 1 for a match.
static int execute_regexp(JSContext *ctx, uint8_t **capture, const uint8_t *bytecode, JSString *string, int index) {
    if (starts_with_opcode(bytecode, REGEXP_OPCODE_char)) {
        int character = get_u16(bytecode + FIRST_TERM_OFFSET + 1);
        if (character < 0x80) index = find_character(string, character, index);
    }
    int status = lre_exec(capture, bytecode, str8(string), index, string->len, string->is_wide_char, ctx);
    if (status == 1) record_last_match(ctx, string, capture, lre_get_capture_count(bytecode));
    return status;
}
