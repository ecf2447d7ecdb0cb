//! `toolpen:runtime/diagnostics`, by which a language runtime reports what the sandbox cannot do.

use wasmtime::Result;

use crate::sandbox::bindings::runtime::diagnostics::{Host, UnsupportedFeature};
use crate::sandbox::denial::Denial;
use crate::sandbox::store_data::StoreData;
use crate::text::{strip_invisible_characters, to_single_line, truncate};

const MAX_FEATURE_NAME_CHARACTERS: usize = 100;

impl Host for StoreData {
    fn report_unsupported(&mut self, feature: UnsupportedFeature, name: String) -> Result<()> {
        let name = truncate(&name, MAX_FEATURE_NAME_CHARACTERS).replace('`', "'");
        let name = to_single_line(&strip_invisible_characters(&name));
        self.host.recorder.record_denial(Denial::Unsupported(feature, name));
        Ok(())
    }
}
