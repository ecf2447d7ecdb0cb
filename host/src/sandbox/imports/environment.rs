//! Gives a guest the variables that the active call is granted, through `wasi:cli/environment` and `wasi:config`.

use wasmtime::component::{ComponentType, Linker, Lower};
use wasmtime::{Result, StoreContextMut};

use super::{WASI_P2_VERSION, WASI_P3_VERSION};
use crate::sandbox::store_data::StoreData;

#[derive(ComponentType, Lower)]
#[component(variant)]
#[expect(dead_code, reason = "the interface defines this type, and no lookup fails")]
enum ConfigError {
    #[component(name = "upstream")]
    Upstream(String),
    #[component(name = "io")]
    Io(String),
}

pub fn add_p2_to_linker(linker: &mut Linker<StoreData>) -> Result<()> {
    override_get_environment(linker, WASI_P2_VERSION)?;
    // Components built for Wassette read the same variables through `wasi:config`.
    for version in ["0.2.0-draft", "0.2.0-rc.1"] {
        let mut config = linker.instance(&format!("wasi:config/store@{version}"))?;
        config.func_wrap("get-all", |store, ()| Ok((Ok::<_, ConfigError>(read_granted_variables(store, None)?),)))?;
        config.func_wrap("get", |store, (name,): (String,)| {
            Ok((Ok::<_, ConfigError>(read_granted_variables(store, Some(&name))?.pop().map(|(_, value)| value)),))
        })?;
    }
    Ok(())
}

pub fn add_p3_to_linker(linker: &mut Linker<StoreData>) -> Result<()> {
    override_get_environment(linker, WASI_P3_VERSION)
}

/// `WasiCtx` has no variables, because a spare instance is created before its call's permissions are known.
fn override_get_environment(linker: &mut Linker<StoreData>, version: &str) -> Result<()> {
    let mut interface = linker.instance(&format!("wasi:cli/environment@{version}"))?;
    interface.func_wrap("get-environment", |store, ()| Ok((read_granted_variables(store, None)?,)))
}

/// Returns the granted variables, or only the one named `only_name`, and records their names in the audit log.
fn read_granted_variables(
    mut store: StoreContextMut<'_, StoreData>,
    only_name: Option<&str>,
) -> Result<Vec<(String, String)>> {
    let host = &mut store.data_mut().host;
    let context = &host.active_call()?.context;
    let mut variables: Vec<(String, String)> = Vec::new();
    for (name, value) in context.policy.list_environment() {
        if only_name.is_none_or(|only_name| only_name == name) {
            context.audit.iter().for_each(|audit| audit.record_permission_use(&format!("env {name}")));
            variables.push((name.into(), value.into()));
        }
    }
    for (name, value) in &host.default_variables {
        if only_name.is_none_or(|only_name| only_name == *name) && variables.iter().all(|(granted, _)| granted != name)
        {
            variables.push(((*name).into(), value.clone()));
        }
    }
    Ok(variables)
}
