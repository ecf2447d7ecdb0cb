// QuickJS stores the text of every function, once for each level of nesting. For a file that stays on disk, the
// bytecode holds a byte range instead, which Function.prototype.toString reads on demand.

typedef struct __attribute__((packed)) {
    // Always 0, with which no function's text starts.
    uint8_t marker;
    uint32_t offset;
    uint32_t length;
} SourceRange;

static const uint8_t *external_source;
static size_t external_source_length;
// The modules of wasm-rquickjs keep no text, like the functions that the engine itself defines.
static bool are_sources_omitted = true;
static JSValue source_reader = JS_UNDEFINED;

// Declares that the next compilation's input, `source`, is the whole of the file that it is named after.
void engine_set_external_source(const uint8_t *source, size_t length) {
    external_source = source;
    external_source_length = length;
}

// The argument is a function of the file name, the offset and the length, which returns a string.
static JSValue set_source_reader(JSContext *ctx, JSValueConst receiver, int argc, JSValueConst *argv) {
    set_value(ctx, &source_reader, js_dup(argv[0]));
    return JS_UNDEFINED;
}

static char *copy_function_source(JSContext *ctx, const uint8_t *start, int *length) {
    size_t offset = (uintptr_t)start - (uintptr_t)external_source;
    if (offset >= external_source_length) {
        const char *text = (const char *)start;
        if (are_sources_omitted) {
            bool is_class = *length > 6 && memcmp(text, "class ", 6) == 0;
            text = is_class ? "class { [native code] }" : "function () { [native code] }";
            *length = strlen(text);
        }
        return js_strndup(ctx, text, *length);
    }
    SourceRange range = {.offset = offset, .length = *length};
    *length = sizeof range;
    return js_strndup(ctx, (const char *)&range, sizeof range);
}

static JSValue get_function_source(JSContext *ctx, JSFunctionBytecode *bytecode) {
    const SourceRange *range = (const SourceRange *)bytecode->source;
    if (range->marker != 0) return JS_NewStringLen(ctx, bytecode->source, bytecode->source_len);
    JSValue arguments[] = {JS_AtomToString(ctx, bytecode->filename), js_uint32(range->offset), js_uint32(range->length)};
    JSValue text = JS_Call(ctx, source_reader, JS_UNDEFINED, countof(arguments), arguments);
    JS_FreeValue(ctx, arguments[0]);
    return text;
}
