// The most recent successful match, for `RegExp.$1` and the other legacy properties, which QuickJS lacks.

// The whole match, groups 1 to 9, and the last group.
#define RECORDED_GROUP_COUNT 11

static JSValue last_match_input = JS_UNDEFINED;
// The start and end of each group, or 0 and 0 if it did not match.
static int last_match_offsets[2 * RECORDED_GROUP_COUNT];

static void record_last_match(JSContext *ctx, JSString *string, uint8_t **capture, int capture_count) {
    set_value(ctx, &last_match_input, js_dup(JS_MKPTR(JS_TAG_STRING, string)));
    for (int index = 0; index < RECORDED_GROUP_COUNT; index++) {
        int group = index == RECORDED_GROUP_COUNT - 1 && capture_count > 1 ? capture_count - 1 : index;
        bool has_matched = group < capture_count && capture[2 * group] && capture[2 * group + 1];
        for (int side = 0; side < 2; side++) {
            last_match_offsets[2 * index + side] =
                has_matched ? (capture[2 * group + side] - str8(string)) >> string->is_wide_char : 0;
        }
    }
}

// Returns `[input, start, end]` for the recorded group with the index in the first argument.
static JSValue get_last_match(JSContext *ctx, JSValueConst receiver, int argc, JSValueConst *argv) {
    uint32_t index;
    if (JS_ToUint32(ctx, &index, argv[0])) return JS_EXCEPTION;
    int *offsets = &last_match_offsets[2 * (index % RECORDED_GROUP_COUNT)];
    return JS_NewArrayFrom(ctx, 3, (JSValue[]){js_dup(last_match_input), js_int32(offsets[0]), js_int32(offsets[1])});
}
