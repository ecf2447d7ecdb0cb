// JSON.stringify appends one character at a time. Most of a long string can be copied at once instead.

static inline bool needs_json_escape(uint32_t unit) {
    return unit < 0x20 || unit == '"' || unit == '\\' || is_surrogate(unit);
}

// Appends `string` from `start` up to the next code unit that may need an escape, and returns that unit's index.
static int append_unescaped_json(StringBuffer *buffer, JSString *string, int start) {
    int end = start, length = string->len;
    if (string->is_wide_char) {
        for (const uint16_t *units = str16(string); end < length && !needs_json_escape(units[end]);) end++;
    } else {
        for (const uint8_t *units = str8(string); end < length && !needs_json_escape(units[end]);) end++;
    }
    // After a failure, the caller's next write to `buffer` fails too.
    string_buffer_concat(buffer, string, start, end);
    return end;
}
