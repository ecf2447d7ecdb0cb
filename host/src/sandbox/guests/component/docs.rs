//! A plain component's WIT doc comments, from its `package-docs` sections.
//!
//! Such a section is a version byte and then JSON, with the docs of worlds and of interfaces.

use serde_json::Value;
use wasmparser::{Parser, Payload};

use super::{ExportedFunction, PlainComponent};
use crate::model::Listing;

/// Describes each tool with its function's doc comment, or else says where the function comes from.
pub fn add_tool_descriptions_from_wit(component: &PlainComponent, wasm: &[u8], listing: &mut Listing) {
    let packages = read_package_docs(wasm);
    for tool in &mut listing.tools {
        let function = &component.functions[&tool.name];
        let documented = packages.iter().find_map(|package| function.find_doc_comment(package));
        tool.description = Some(documented.map_or_else(|| function.format_default_description(), Into::into));
    }
    if listing.summary.is_empty() {
        let mut documented = packages.iter().flat_map(|package| list_wit_worlds(package).chain([package]));
        listing.summary = documented.find_map(get_doc_text).unwrap_or_default().into();
    }
}

fn read_package_docs(wasm: &[u8]) -> Vec<Value> {
    let docs = |payload| match payload {
        Payload::CustomSection(section) if section.name() == "package-docs" => {
            serde_json::from_slice(section.data().get(1..)?).ok()
        }
        _ => None,
    };
    Parser::new(0).parse_all(wasm).map_while(Result::ok).filter_map(docs).collect()
}

fn list_wit_worlds(package: &Value) -> impl Iterator<Item = &Value> {
    package["worlds"].as_object().into_iter().flat_map(|worlds| worlds.values())
}

/// A doc comment is a string, or the field `docs` of an object that also has a stability.
fn get_doc_text(docs: &Value) -> Option<&str> {
    docs.as_str().or(docs["docs"].as_str())
}

impl ExportedFunction {
    fn find_doc_comment<'a>(&self, package: &'a Value) -> Option<&'a str> {
        let name = &self.name;
        // A world's exports have keys of their own only where an import has the same name.
        match self.get_short_interface_name() {
            None => list_wit_worlds(package)
                .find_map(|world| get_doc_text(&world["func_exports"][name]).or(get_doc_text(&world["funcs"][name]))),
            Some(interface) => {
                let containers =
                    list_wit_worlds(package).flat_map(|world| [&world["interface_exports"], &world["interfaces"]]);
                containers
                    .chain([&package["interfaces"]])
                    .find_map(|interfaces| get_doc_text(&interfaces[interface]["funcs"][name]))
            }
        }
    }

    fn format_default_description(&self) -> String {
        let within = self.interface.as_ref().map(|interface| format!(" of {interface}")).unwrap_or_default();
        format!("Calls the function {}{within}.", self.name)
    }
}
