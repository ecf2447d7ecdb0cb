//! The native functions that JavaScript gets with `getBinding`.

use rquickjs::{Ctx, Object};

type InstallFunction = for<'js> fn(&Ctx<'js>, &Object<'js>) -> rquickjs::Result<()>;

const BINDINGS: &[(&str, InstallFunction)] = &[
    ("collation", crate::collation::install),
    ("diagnostics", crate::diagnostics::install),
    ("engine", crate::engine::install),
    ("files", crate::files::install),
    ("http", crate::http::install),
    ("interrupts", crate::interrupts::install),
    ("modules", crate::modules::install),
    ("pollables", crate::pollables::install),
    ("process", crate::process::install),
    ("sqlite", crate::sqlite::install),
    ("stdio", crate::stdio::install),
    ("tcp", crate::tcp::install),
    ("text", crate::text::install),
    ("timeZone", crate::time_zone::install),
    ("tls", crate::tls::install),
    ("zstandard", crate::zstandard::install),
];

pub fn create_bindings<'js>(ctx: &Ctx<'js>) -> rquickjs::Result<Object<'js>> {
    let bindings = Object::new(ctx.clone())?;
    for (name, install) in BINDINGS {
        let exports = Object::new(ctx.clone())?;
        install(ctx, &exports)?;
        bindings.set(*name, exports)?;
    }
    Ok(bindings)
}
