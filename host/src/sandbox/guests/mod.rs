//! The kinds of guest. Each directory implements [`Guest`] for one, and [`detect_guest_kind`] picks among them.

mod component;
mod plugin;
pub mod server;

use anyhow::ensure;
use async_trait::async_trait;
use wasmtime::Store;
use wasmtime::component::{Component, Instance};

use self::component::PlainComponent;
use self::plugin::PluginGuest;
pub use self::plugin::lift::GuestValueLifter;
use self::server::ServerCommand;
use super::store_data::StoreData;
use crate::model::{CallFailureKind, CallOutput, Listing, PluginAction};

/// Translates actions into calls of a component's exports.
#[async_trait]
pub trait Guest: Send + Sync {
    /// Runs `action`. Output of more than `result_limit` bytes is an error.
    async fn execute(&self, handle: InstanceHandle<'_>, action: &PluginAction, result_limit: usize) -> GuestResult;

    /// Adds to `listing` the documentation that is stored in the component's file, `wasm`.
    fn add_embedded_descriptions(&self, _wasm: &[u8], _listing: &mut Listing) {}

    /// Whether [`Self::execute`] runs for as long as the instance lives, and actions reach it through its stdin.
    fn is_server(&self) -> bool {
        false
    }
}

pub struct InstanceHandle<'a> {
    pub store: &'a mut Store<StoreData>,
    pub instance: Instance,
}

/// The outer error is a trap, after which the instance cannot be used.
pub type GuestResult<Output = CallOutput> = wasmtime::Result<Result<Output, GuestError>>;

/// Why a guest that did not trap produced no output.
pub enum GuestError {
    /// The guest returned an error.
    Reported(CallFailureKind, String),
    /// The guest needs an answer from the client.
    Unanswered,
    OutputTooLarge,
    InvalidOutput(String),
}

/// componentize-py and Wizer leave their initialization functions exported.
fn is_initialization_export(name: &str) -> bool {
    matches!(name, "exports" | "wizer-initialize")
}

pub fn detect_guest_kind(component: &Component) -> anyhow::Result<Box<dyn Guest>> {
    let has_exports = component.component_type().exports(component.engine()).next().is_some();
    ensure!(has_exports, "it exports nothing; the file may be truncated");
    if let Some(command) = ServerCommand::detect(component) {
        return Ok(Box::new(command));
    }
    let plugin = PluginGuest::new(component)?;
    Ok(if plugin.has_lists() { Box::new(plugin) } else { Box::new(PlainComponent::new(component, plugin)) })
}
