//! Plugin metadata and permission requests.

use crate::bindings::about::{self, Header, Right, Variable};

/// Declares the plugin's summary and the permissions that it requests. Use it at most once; it is optional.
///
/// ```
/// toolpen::plugin! {
///     summary: "Tells the weather.",
///     asks: [toolpen::Ask::host("api.example.com", "to get the forecast")],
/// }
/// ```
///
/// The version defaults to the package's, unless `version: "…"` follows the summary.
#[macro_export]
macro_rules! plugin {
    (summary: $summary:expr $(, version: $version:expr)? $(, asks: [$($ask:expr),* $(,)?])? $(,)?) => {
        $crate::__private::submit!($crate::__private::PluginDeclaration {
            summary: $summary,
            version: [$($version,)? ::core::env!("CARGO_PKG_VERSION")][0],
            asks: || ::std::vec![$($($ask),*)?],
        });
    };
}

/// A permission that the plugin requests. Each `reason` is a phrase such as "to read your notes".
#[derive(Clone, Debug)]
pub struct Ask(pub(crate) about::Ask);

impl Ask {
    /// Requests read access to the open directories.
    pub fn read_files(reason: &str) -> Self {
        Self::new(Right::ReadFiles, reason)
    }

    /// Requests read and write access to the open directories.
    pub fn write_files(reason: &str) -> Self {
        Self::new(Right::WriteFiles, reason)
    }

    /// Requests HTTP access to `host`: a name, `*.domain`, `name:port`, or `*` for every public address.
    pub fn host(host: &str, reason: &str) -> Self {
        Self::new(Right::Host(host.into()), reason)
    }

    /// Requests that toolpen add the header `name`, with `prefix` and a secret as its value, to requests for `host`.
    pub fn header(host: &str, name: &str, prefix: &str, reason: &str) -> Self {
        Self::new(Right::Header(Header { host: host.into(), name: name.into(), prefix: prefix.into() }), reason)
    }

    /// Requests the environment variable `name`.
    pub fn variable(name: &str, reason: &str) -> Self {
        Self::new(Right::Variable(Variable { name: name.into(), secret: false }), reason)
    }

    /// Requests the environment variable `name`, which `toolpen grant` reads without echo.
    pub fn secret(name: &str, reason: &str) -> Self {
        Self::new(Right::Variable(Variable { name: name.into(), secret: true }), reason)
    }

    /// Requests permission to send sampling requests to the client's model.
    pub fn sampling(reason: &str) -> Self {
        Self::new(Right::Sampling, reason)
    }

    fn new(right: Right, reason: &str) -> Self {
        Self(about::Ask { right, reason: reason.into() })
    }
}
