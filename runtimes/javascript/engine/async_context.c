// The value behind AsyncLocalStorage. A promise reaction runs with the value that was current when it was registered.
// QuickJS's promise hooks cannot provide this, because they do not fire for `await` or for reactions.

static JSValue async_context = JS_UNDEFINED;

static JSValue get_async_context(JSContext *ctx, JSValueConst receiver, int argc, JSValueConst *argv) {
    return js_dup(async_context);
}

// Returns the previous value.
static JSValue set_async_context(JSContext *ctx, JSValueConst receiver, int argc, JSValueConst *argv) {
    JSValue previous = async_context;
    async_context = js_dup(argv[0]);
    return previous;
}

// `data` holds the function and its context.
static JSValue call_in_async_context(JSContext *ctx, JSValueConst receiver, int argc, JSValueConst *argv, int magic,
                                     JSValueConst *data) {
    JSValue previous = async_context;
    async_context = js_dup(data[1]);
    JSValue result = JS_Call(ctx, data[0], receiver, argc, argv);
    set_value(ctx, &async_context, previous);
    return result;
}

// Takes ownership of `function`, which may be undefined. Without a current context it is returned as it is.
static JSValue bind_async_context(JSContext *ctx, JSValue function) {
    if (likely(JS_IsUndefined(async_context)) || JS_IsUndefined(function)) return function;
    JSValue bound = JS_NewCFunctionData(ctx, call_in_async_context, 0, 0, 2, (JSValue[]){function, async_context});
    if (JS_IsException(bound)) abort();
    JS_FreeValue(ctx, function);
    return bound;
}

// Runs jobs until the queue is empty or one of them throws.
static JSValue run_microtasks(JSContext *ctx, JSValueConst receiver, int argc, JSValueConst *argv) {
    JSContext *job_context;
    int status;
    do {
        set_value(ctx, &async_context, JS_UNDEFINED);
        status = JS_ExecutePendingJob(ctx->rt, &job_context);
    } while (status > 0);
    return status < 0 ? JS_EXCEPTION : JS_UNDEFINED;
}
