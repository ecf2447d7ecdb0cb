//! Recognizes a WASI command, and runs it with the arguments and environment of a server.

use std::borrow::Cow;
use std::sync::LazyLock;

use anyhow::Context;
use async_trait::async_trait;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER,
};
use wasmparser::{ComponentExternalKind, Parser, Payload};
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, ComponentExportIndex};
use wasmtime_wasi::I32Exit;
use wit_component::ComponentEncoder;

use super::go::adapt_go_module;
use crate::config::Policy;
use crate::model::PluginAction;
use crate::package::{GUEST_HOME_PATH, GUEST_TEMPORARY_PATH, PackageMounts};
use crate::sandbox::guests::{Guest, GuestResult, InstanceHandle, is_initialization_export};

const RUN_INTERFACE_PREFIX: &str = "wasi:cli/run@";

pub struct ServerCommand {
    run: ComponentExportIndex,
}

impl ServerCommand {
    pub fn detect(component: &Component) -> Option<Self> {
        let component_type = component.component_type();
        let exports = component_type.exports(component.engine());
        let callable = exports.filter(|(_, export)| {
            matches!(export.ty, ComponentItem::ComponentFunc(_) | ComponentItem::ComponentInstance(_))
        });
        let interface = component.get_export_index(None, find_run_interface(callable.map(|(name, _)| name))?)?;
        Some(Self { run: component.get_export_index(Some(&interface), "run")? })
    }
}

#[async_trait]
impl Guest for ServerCommand {
    /// Returns when the command exits, which is a trap with its status.
    async fn execute(&self, handle: InstanceHandle<'_>, _: &PluginAction, _: usize) -> GuestResult {
        let run = handle.instance.get_typed_func::<(), (Result<(), ()>,)>(&mut *handle.store, self.run)?;
        let (result,) = run.call_async(handle.store, ()).await?;
        Err(I32Exit(result.is_err().into()).into())
    }

    fn is_server(&self) -> bool {
        true
    }
}

/// Returns the name of `wasi:cli/run`, unless another export could be a tool: TinyGo makes every component a command.
fn find_run_interface<'a>(export_names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let names: Vec<_> = export_names.collect();
    let is_entry_point = |name: &&str| {
        name.starts_with("wasi:") || name.starts_with("toolpen:runtime/") || is_initialization_export(name)
    };
    names
        .iter()
        .copied()
        .find(|name| name.starts_with(RUN_INTERFACE_PREFIX))
        .filter(|_| names.iter().all(is_entry_point))
}

/// Whether [`ServerCommand::detect`] will accept `wasm`, which decides the engine that compiles it.
pub fn is_server_component(wasm: &[u8]) -> bool {
    let (mut depth, mut names) = (0, Vec::new());
    for payload in Parser::new(0).parse_all(wasm).map_while(Result::ok) {
        match payload {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentExportSection(exports) if depth == 1 => {
                let exports = exports.into_iter().map_while(Result::ok);
                let callable = exports
                    .filter(|it| matches!(it.kind, ComponentExternalKind::Func | ComponentExternalKind::Instance));
                names.extend(callable.map(|export| export.name.name));
            }
            _ => {}
        }
    }
    find_run_interface(names.into_iter()).is_some()
}

/// Makes a component of a WASI preview 1 module that exports `_start`. Anything else is returned as it is.
pub fn wrap_core_command(wasm: &[u8]) -> anyhow::Result<Cow<'_, [u8]>> {
    let exports_start = |payload: Payload<'_>| match payload {
        Payload::ExportSection(exports) => exports.into_iter().map_while(Result::ok).any(|it| it.name == "_start"),
        _ => false,
    };
    if !Parser::is_core_wasm(wasm) || !Parser::new(0).parse_all(wasm).map_while(Result::ok).any(exports_start) {
        return Ok(wasm.into());
    }
    let adapted = adapt_go_module(wasm)?;
    let encode = || {
        ComponentEncoder::default()
            .module(adapted.as_deref().unwrap_or(wasm))?
            .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER)?
            .encode()
    };
    Ok(encode().context("it is a core module that needs more than WASI preview 1")?.into())
}

/// `runtimes/README.md` specifies the command line of a language runtime.
pub fn list_arguments<'a>(policy: &'a Policy, package: Option<&'a PackageMounts>) -> Vec<&'a str> {
    let mut arguments = vec![policy.name.as_str()];
    match package {
        Some(package) if package.is_preparing => return [arguments, vec!["prepare", &package.entry]].concat(),
        Some(package) => arguments.extend(["run", &package.entry]),
        None => {}
    }
    arguments.extend(policy.get_arguments().iter().map(String::as_str));
    arguments
}

pub fn list_default_variables() -> Vec<(&'static str, String)> {
    static HOST_TIME_ZONE: LazyLock<Option<String>> = LazyLock::new(|| {
        std::env::var("TZ").ok().filter(|zone| !zone.is_empty()).or_else(|| iana_time_zone::get_timezone().ok())
    });
    let directories = [("HOME", GUEST_HOME_PATH), ("PWD", GUEST_HOME_PATH), ("TMPDIR", GUEST_TEMPORARY_PATH)];
    let directories = directories.into_iter().map(|(name, path)| (name, path.into()));
    directories.chain(HOST_TIME_ZONE.clone().map(|zone| ("TZ", zone))).collect()
}
