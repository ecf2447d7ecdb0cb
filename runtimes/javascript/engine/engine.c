// QuickJS and the additions that need its private definitions, as one translation unit.

#include "quickjs.h"

// The linker puts the stack at the start of memory. The space below this address is left for native frames.
#define STACK_LIMIT_ADDRESS (256 * 1024)

// A recursive function whose variables are all WebAssembly locals would exhaust the host's stack without ever moving
// the stack pointer, which is what QuickJS checks.
#define RESERVE_STACK_SPACE()                \
    do {                                     \
        char space[128];                     \
        __asm__ volatile("" : : "r"(space)); \
    } while (0)

// quickjs.patch inserts the calls to these functions.
struct JSFunctionBytecode;
struct JSString;
struct StringBuffer;
static int append_unescaped_json(struct StringBuffer *buffer, struct JSString *string, int start);
static JSValue bind_async_context(JSContext *ctx, JSValue function);
static char *copy_function_source(JSContext *ctx, const uint8_t *start, int *length);
static int execute_regexp(JSContext *ctx, uint8_t **capture, const uint8_t *bytecode, struct JSString *string, int index);
static void optimize_anchored_regexp(uint8_t *bytecode);
static JSValue get_function_source(JSContext *ctx, struct JSFunctionBytecode *bytecode);

#include "arenas.c"
#include "quickjs.c"

#include "async_context.c"
#include "function_source.c"
#include "json.c"
#include "last_match.c"
#include "module_exports.c"
#include "regexp.c"
#include "snapshot.c"

static const JSCFunctionListEntry engine_functions[] = {
    JS_CFUNC_DEF("getAsyncContext", 0, get_async_context),
    JS_CFUNC_DEF("setAsyncContext", 1, set_async_context),
    JS_CFUNC_DEF("getLastMatch", 1, get_last_match),
    JS_CFUNC_DEF("replaceModuleExport", 3, replace_module_export),
    JS_CFUNC_DEF("runMicrotasks", 0, run_microtasks),
    JS_CFUNC_DEF("setSourceReader", 1, set_source_reader),
};

// Runs after wasm-rquickjs has loaded its modules.
void engine_install(JSContext *ctx, JSValue exports) {
    are_sources_omitted = false;
    JS_SetPropertyFunctionList(ctx, exports, engine_functions, countof(engine_functions));
}
