// Changes an export of a module for all of its importers. The arguments are a namespace, a name and the value.
static JSValue replace_module_export(JSContext *ctx, JSValueConst receiver, int argc, JSValueConst *argv) {
    JSProperty *property;
    JSAtom name = JS_ValueToAtom(ctx, argv[1]);
    JSShapeProperty *entry = JS_IsObject(argv[0]) ? find_own_property(&property, JS_VALUE_GET_OBJ(argv[0]), name) : NULL;
    JS_FreeAtom(ctx, name);
    if (!entry || (entry->flags & JS_PROP_TMASK) != JS_PROP_VARREF) return JS_ThrowTypeError(ctx, "no such export");
    set_value(ctx, property->u.var_ref->pvalue, js_dup(argv[2]));
    return JS_UNDEFINED;
}
