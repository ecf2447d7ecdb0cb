//! Copies of the `ten-tools` plugin that differ in an embedded id, and therefore in their digest.

use anyhow::{Context, Result};

use crate::paths::{get_cargo_target_path, read_build_output};

pub struct PluginVariants {
    wasm: Vec<u8>,
    id_offset: usize,
}

/// Returns the result of the tool `get_variant_id` in variant `index`.
pub fn format_variant_id(index: usize) -> String {
    format!("variant-{index:08}")
}

impl PluginVariants {
    pub fn load() -> Result<Self> {
        let (wasm, id) = (read_build_output(&get_cargo_target_path("plugins/ten-tools.wasm"))?, format_variant_id(0));
        let id_offset = wasm.windows(id.len()).position(|window| window == id.as_bytes());
        Ok(Self { id_offset: id_offset.with_context(|| format!("ten-tools.wasm does not contain `{id}`"))?, wasm })
    }

    pub fn build_wasm(&self, index: usize) -> Vec<u8> {
        let (mut wasm, id) = (self.wasm.clone(), format_variant_id(index));
        wasm[self.id_offset..][..id.len()].copy_from_slice(id.as_bytes());
        wasm
    }
}
