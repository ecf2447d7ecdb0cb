//! The `diagnostics` interface of `runtime.wit`.

use rquickjs::{Ctx, Function, Object};

use crate::wit::toolpen::runtime::diagnostics::{self, UnsupportedFeature};

pub fn install<'js>(ctx: &Ctx<'js>, exports: &Object<'js>) -> rquickjs::Result<()> {
    exports.set("reportUnsupported", Function::new(ctx.clone(), report_unsupported)?)
}

fn report_unsupported(feature: String, name: rquickjs::String<'_>) -> rquickjs::Result<()> {
    let feature = match feature.as_str() {
        "subprocess" => UnsupportedFeature::Subprocess,
        "native-code" => UnsupportedFeature::NativeCode,
        "thread" => UnsupportedFeature::Thread,
        "listening-socket" => UnsupportedFeature::ListeningSocket,
        _ => UnsupportedFeature::Api,
    };
    crate::text::with_utf8(&name, |name| diagnostics::report_unsupported(feature, &String::from_utf8_lossy(name)))
}
