// Write a toolpen plugin in C.
//
//   TOOLPEN_TOOL(greet, "Greets someone.", {"type": "object", "properties": {"name": {"type": "string"}}}) {
//       return toolpen_text("Hello, %s!", toolpen_string(arguments, "name", "you"));
//   }
//
// This header uses only the bindings that `wit-bindgen c` generates for the world `tool-plugin`. The bindings
// also declare every import: progress, log messages, files, the store and the client.
// Memory that a function in this header returns is valid until the call ends.

#pragma once

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tool_plugin.h"

// Weak linkage lets several source files include this header.
#define TOOLPEN_WEAK __attribute__((weak))

typedef struct {
    enum { TOOLPEN_TEXT, TOOLPEN_JSON, TOOLPEN_BAD_ARGUMENTS, TOOLPEN_NOT_FOUND, TOOLPEN_FAILED } kind;
    const char *text;
} toolpen_result;

// Constructors for a tool's result. Each takes a printf format, and the text must be UTF-8.
#define toolpen_text(...) ((toolpen_result){TOOLPEN_TEXT, toolpen_format(__VA_ARGS__)})
#define toolpen_json(...) ((toolpen_result){TOOLPEN_JSON, toolpen_format(__VA_ARGS__)})
#define toolpen_bad_arguments(...) ((toolpen_result){TOOLPEN_BAD_ARGUMENTS, toolpen_format(__VA_ARGS__)})
#define toolpen_not_found(...) ((toolpen_result){TOOLPEN_NOT_FOUND, toolpen_format(__VA_ARGS__)})
#define toolpen_failed(...) ((toolpen_result){TOOLPEN_FAILED, toolpen_format(__VA_ARGS__)})

typedef struct toolpen_tool {
    const char *name, *description, *schema;
    toolpen_result (*run)(const char *arguments);
    struct toolpen_tool *next;
} toolpen_tool;

TOOLPEN_WEAK toolpen_tool *toolpen_tools;

// Declares a tool from its name, its description and the JSON Schema of its arguments. In the body
// that follows, `arguments` is JSON text that the host has validated against the schema.
#define TOOLPEN_TOOL(name, description, ...)                                                \
    static toolpen_result toolpen_run_##name(const char *arguments);                        \
    __attribute__((constructor)) static void toolpen_declare_##name(void) {                 \
        static toolpen_tool tool = {#name, description, #__VA_ARGS__, toolpen_run_##name, 0}; \
        toolpen_tool **last = &toolpen_tools;                                               \
        while (*last) last = &(*last)->next;                                                \
        *last = &tool;                                                                      \
    }                                                                                       \
    static toolpen_result toolpen_run_##name(__attribute__((unused)) const char *arguments)

TOOLPEN_WEAK const char *toolpen_summary = "";

// Sets the plugin's one-sentence summary.
#define TOOLPEN_PLUGIN(summary) \
    __attribute__((constructor)) static void toolpen_declare(void) { toolpen_summary = summary; }

// Memory

typedef struct toolpen_block {
    struct toolpen_block *next;
    char bytes[];
} toolpen_block;

TOOLPEN_WEAK toolpen_block *toolpen_blocks;

static inline char *toolpen_allocate(size_t size) {
    toolpen_block *block = malloc(sizeof *block + size);
    if (!block) abort();
    block->next = toolpen_blocks;
    toolpen_blocks = block;
    return block->bytes;
}

__attribute__((format(printf, 1, 2))) static inline const char *toolpen_format(const char *format, ...) {
    va_list arguments, arguments_copy;
    va_start(arguments, format);
    va_copy(arguments_copy, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    char *text = toolpen_allocate(size);
    vsnprintf(text, size, format, arguments_copy);
    va_end(arguments_copy);
    va_end(arguments);
    return text;
}

// JSON parsing. The input must be valid JSON.

static inline const char *toolpen_skip_string(const char *quote) {
    for (quote++; *quote != '"'; quote++) quote += *quote == '\\';
    return quote + 1;
}

static inline unsigned toolpen_parse_code_unit(const char *digits) {
    return (unsigned)strtoul((char[]){digits[0], digits[1], digits[2], digits[3], 0}, NULL, 16);
}

static inline const char *toolpen_unquote(const char *quote) {
    char *text = toolpen_allocate((size_t)(toolpen_skip_string(quote) - quote)), *out = text;
    for (const char *in = quote + 1; *in != '"'; in++) {
        if (*in != '\\') {
            *out++ = *in;
        } else if (*++in != 'u') {
            const char *escapes = "b\bf\fn\nr\rt\t", *escape = strchr(escapes, *in);
            *out++ = escape ? escape[1] : *in;
        } else {
            unsigned code = toolpen_parse_code_unit(in + 1);
            in += 4;
            if (code >> 10 == 0x36 && in[1] == '\\' && in[2] == 'u' && toolpen_parse_code_unit(in + 3) >> 10 == 0x37) {
                code = 0x10000 + ((code & 0x3ff) << 10) + (toolpen_parse_code_unit(in + 3) & 0x3ff);
                in += 6;
            }
            // A lone surrogate is not UTF-8, and a NUL would truncate the string.
            if (code >> 11 == 0x1b || code == 0) code = 0xfffd;
            int continuation_count = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
            unsigned lead_bits = continuation_count ? 0xff80 >> continuation_count : 0;
            *out++ = (char)(lead_bits | code >> 6 * continuation_count);
            while (continuation_count--) *out++ = (char)(0x80 | (code >> 6 * continuation_count & 0x3f));
        }
    }
    *out = 0;
    return text;
}

// Returns a pointer to the value of the field `name`, or NULL if it is missing or null. If the value is
// an object, the pointer can be passed as `object` to these functions.
static inline const char *toolpen_field(const char *object, const char *name) {
    const char *whitespace = " \t\r\n", *value = NULL;
    if (!object) return NULL;
    const char *cursor = object + strspn(object, whitespace);
    if (*cursor++ != '{') return NULL;
    for (int depth = 1; depth > 0;) {
        if (*cursor != '"') {
            depth += (*cursor == '{' || *cursor == '[') - (*cursor == '}' || *cursor == ']');
            cursor++;
            continue;
        }
        const char *key = cursor;
        cursor = toolpen_skip_string(key);
        cursor += strspn(cursor, whitespace);
        if (depth == 1 && *cursor == ':' && strcmp(toolpen_unquote(key), name) == 0) {
            value = cursor + 1 + strspn(cursor + 1, whitespace);
        }
    }
    return value && *value != 'n' ? value : NULL;
}

static inline const char *toolpen_string(const char *object, const char *name, const char *default_value) {
    const char *value = toolpen_field(object, name);
    return value && *value == '"' ? toolpen_unquote(value) : default_value;
}

static inline double toolpen_number(const char *object, const char *name, double default_value) {
    const char *value = toolpen_field(object, name);
    return value ? strtod(value, NULL) : default_value;
}

static inline bool toolpen_bool(const char *object, const char *name, bool default_value) {
    const char *value = toolpen_field(object, name);
    return value ? *value == 't' : default_value;
}

// Returns `text` as a quoted JSON string, for `toolpen_json`.
static inline const char *toolpen_quote(const char *text) {
    char *quoted = toolpen_allocate(strlen(text) * 6 + 3), *out = quoted;
    *out++ = '"';
    for (; *text; text++) {
        if ((unsigned char)*text < ' ' || *text == '"' || *text == '\\') out += sprintf(out, "\\u%04x", *text);
        else *out++ = *text;
    }
    strcpy(out, "\"");
    return quoted;
}

// The exports. The bindings free what these return, so every string is a copy on the heap.

TOOLPEN_WEAK void exports_toolpen_plugin_about_describe(exports_toolpen_plugin_about_description_t *description) {
    *description = (exports_toolpen_plugin_about_description_t){0};
    tool_plugin_string_dup(&description->summary, toolpen_summary);
}

TOOLPEN_WEAK void exports_toolpen_plugin_tools_list_tools(exports_toolpen_plugin_tools_list_tool_t *list) {
    list->len = 0;
    for (toolpen_tool *tool = toolpen_tools; tool; tool = tool->next) list->len++;
    exports_toolpen_plugin_tools_tool_t *listing = list->ptr = calloc(list->len, sizeof *listing);
    for (toolpen_tool *tool = toolpen_tools; tool; tool = tool->next, listing++) {
        tool_plugin_string_dup(&listing->name, tool->name);
        tool_plugin_string_dup(&listing->input_schema, tool->schema);
        tool_plugin_string_dup(&listing->description.val, tool->description);
        listing->description.is_some = true;
    }
}

static inline toolpen_result toolpen_call_tool(const char *name, const char *arguments) {
    for (toolpen_tool *tool = toolpen_tools; tool; tool = tool->next) {
        if (strcmp(tool->name, name) == 0) return tool->run(arguments);
    }
    return toolpen_not_found("This plugin has no tool %s.", name);
}

// Copies a string from the host into a NUL-terminated one, and frees the original.
static inline const char *toolpen_take_string(tool_plugin_string_t *string) {
    char *text = memcpy(toolpen_allocate(string->len + 1), string->ptr, string->len);
    text[string->len] = 0;
    tool_plugin_string_free(string);
    return text;
}

TOOLPEN_WEAK bool exports_toolpen_plugin_tools_call(tool_plugin_string_t *name, tool_plugin_string_t *arguments,
                                                      exports_toolpen_plugin_tools_tool_result_t *success,
                                                      exports_toolpen_plugin_tools_failure_t *failure) {
    toolpen_result result = toolpen_call_tool(toolpen_take_string(name), toolpen_take_string(arguments));
    tool_plugin_string_t text;
    tool_plugin_string_dup(&text, result.text);
    for (toolpen_block *next; toolpen_blocks; toolpen_blocks = next) {
        next = toolpen_blocks->next;
        free(toolpen_blocks);
    }
    fflush(NULL);

    *success = (exports_toolpen_plugin_tools_tool_result_t){0};
    switch (result.kind) {
    case TOOLPEN_TEXT:
        success->content.len = 1;
        success->content.ptr = calloc(1, sizeof *success->content.ptr);
        success->content.ptr->tag = TOOLPEN_PLUGIN_TYPES_CONTENT_TEXT;
        success->content.ptr->val.text.text = text;
        return true;
    case TOOLPEN_JSON:
        success->structured.is_some = true;
        success->structured.val = text;
        return true;
    case TOOLPEN_BAD_ARGUMENTS:
        *failure = (toolpen_plugin_types_failure_t){TOOLPEN_PLUGIN_TYPES_FAILURE_BAD_ARGUMENTS, {.bad_arguments = text}};
        return false;
    case TOOLPEN_NOT_FOUND:
        *failure = (toolpen_plugin_types_failure_t){TOOLPEN_PLUGIN_TYPES_FAILURE_NOT_FOUND, {.not_found = text}};
        return false;
    default:
        *failure = (toolpen_plugin_types_failure_t){TOOLPEN_PLUGIN_TYPES_FAILURE_FAILED, {.failed = text}};
        return false;
    }
}
