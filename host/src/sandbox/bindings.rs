//! The bindings that are generated from `wit/`.

wasmtime::component::bindgen!({
    path: "wit",
    world: "plugin",
    imports: {
        "toolpen:plugin/files.[static]draft.open": async | trappable,
        "wasi:keyvalue/store.[method]bucket.get": async | trappable,
        "wasi:keyvalue/store.[method]bucket.set": async | trappable,
        "wasi:keyvalue/store.[method]bucket.delete": async | trappable,
        "wasi:keyvalue/store.[method]bucket.exists": async | trappable,
        "wasi:keyvalue/store.[method]bucket.list-keys": async | trappable,
        "wasi:keyvalue/atomics": async | trappable,
        "wasi:keyvalue/batch": async | trappable,
        default: trappable,
    },
    exports: { default: async },
    with: {
        "toolpen:plugin/files.draft": super::imports::Draft,
        "wasi:keyvalue/store.bucket": crate::state::Bucket,
        "wasi:keyvalue/atomics.cas": super::imports::CasSnapshot,
    },
});

/// The bindings that are generated from `runtimes/wit/`.
pub mod runtime {
    pub use self::toolpen::runtime::{diagnostics, file_locks, tls};

    wasmtime::component::bindgen!({
        path: "runtimes/wit",
        world: "runtime-imports",
        imports: { "toolpen:runtime/tls.[static]session.create": async | trappable, default: trappable },
        with: {
            "toolpen:runtime/file-locks.lock-file": crate::sandbox::imports::RangeLockFile,
            "toolpen:runtime/tls.session": crate::sandbox::imports::TlsSession,
        },
    });
}
