//! The JSON Schema of the settings, from their types.

use schemars::Schema;
use schemars::generate::SchemaSettings;

/// In draft 7, which the TOML plugins of editors read.
pub fn build_settings_schema() -> Schema {
    let mut schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<super::Config>();
    schema.insert("title".into(), "toolpen.toml".into());
    schema
}
