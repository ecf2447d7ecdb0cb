//! Finds the arguments that a tool's schema does not name. JSON Schema accepts them by default, and a plugin then
//! ignores them silently, so that `append: true` overwrites a file.

use std::collections::{BTreeMap, HashMap};

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::coerce::differ_only_in_case_style;
use super::get_only_item;
use crate::model::Json;
use crate::text::{find_most_similar_name, truncate};

/// Bounds the time and memory for a schema whose references combine in many ways, in subschemas visited and bytes of
/// names copied. The fields that remain count as named.
const MAX_FIELD_GRAPH_BUILD_COST: usize = 1 << 18;
const MAX_UNKNOWN_FIELDS: usize = 4096;
const MAX_REPORTED_UNKNOWN_FIELDS: usize = 5;

/// The field names that a schema defines, at every depth. Node 0 describes the arguments.
pub struct KnownSchemaFields(Vec<SchemaFieldNode>);

/// The union of all subschemas that can apply to one value.
#[derive(Default)]
struct SchemaFieldNode {
    properties: BTreeMap<String, Option<usize>>,
    items: Option<usize>,
    other_fields: AdditionalFieldsRule,
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum AdditionalFieldsRule {
    #[default]
    Unspecified,
    /// `additionalProperties` is `true`.
    Allowed,
    /// The schema describes fields that it does not list, or is too complex to tell.
    Described,
}

pub struct UnknownField {
    /// Such as `edits.0.replaceAll`.
    path: String,
    closest_name: Option<String>,
    /// The node of the object that contains the field.
    node_index: usize,
    /// Whether the schema explicitly allows further fields here.
    pub is_allowed: bool,
}

impl KnownSchemaFields {
    pub fn new(schema: &Value) -> Self {
        let mut builder = SchemaFieldNodeBuilder { root: schema, nodes: Vec::new(), indices: HashMap::new(), cost: 0 };
        builder.build_node(vec![schema], 0);
        Self(builder.nodes)
    }

    pub fn has_parameters(&self) -> bool {
        !self.0[0].properties.is_empty()
    }

    /// Scans `arguments` without building a tree.
    pub fn has_unknown_fields(&self, arguments: &Json) -> bool {
        let mut deserializer = serde_json::Deserializer::from_str(arguments.as_str());
        UnknownFieldScanner { fields: self, index: 0 }.deserialize(&mut deserializer).unwrap_or(true)
    }

    /// Renames the fields that differ from a known name only in case style, and returns the other unknown ones. With
    /// `removes_unknown`, it also removes those that the schema does not explicitly allow.
    pub fn resolve_unknown_fields(&self, arguments: &mut Value, removes_unknown: bool) -> Vec<UnknownField> {
        let mut unknown = Vec::new();
        self.visit_value(0, arguments, "", removes_unknown, &mut unknown);
        unknown
    }

    fn visit_value(&self, index: usize, value: &mut Value, path: &str, removes: bool, unknown: &mut Vec<UnknownField>) {
        let node = &self.0[index];
        if let (Value::Array(items), Some(child)) = (&mut *value, node.items) {
            for (position, item) in items.iter_mut().enumerate() {
                self.visit_value(child, item, &format!("{path}{position}."), removes, unknown);
            }
        }
        let Value::Object(object) = value else { return };
        let is_allowed = node.other_fields == AdditionalFieldsRule::Allowed;
        let mut renamed = Vec::new();
        let original = std::mem::take(object);
        let present: Vec<_> = node.properties.keys().filter(|name| original.contains_key(*name)).collect();
        for (mut key, mut member) in original {
            if self.is_unknown(index, &key) && unknown.len() < MAX_UNKNOWN_FIELDS {
                let variant =
                    get_only_item(node.properties.keys().filter(|name| differ_only_in_case_style(name, &key)));
                match variant.filter(|name| !is_allowed && !present.contains(name) && !renamed.contains(name)) {
                    Some(name) => {
                        renamed.push(name);
                        key = name.clone();
                    }
                    // `null` is how a model omits an argument.
                    None if member.is_null() && !is_allowed => continue,
                    None => {
                        let is_reported = unknown.len() < MAX_REPORTED_UNKNOWN_FIELDS;
                        let names = node.properties.keys().map(String::as_str).filter(|_| is_reported);
                        let closest_name = find_most_similar_name(&key, names).map(Into::into);
                        let path = format!("{path}{key}");
                        unknown.push(UnknownField { path, closest_name, node_index: index, is_allowed });
                        if removes && !is_allowed {
                            continue;
                        }
                    }
                }
            }
            if let Some(Some(child)) = node.properties.get(&key) {
                self.visit_value(*child, &mut member, &format!("{path}{key}."), removes, unknown);
            }
            object.insert(key, member);
        }
    }

    /// A nested object whose schema lists no properties is a free-form map.
    fn is_unknown(&self, index: usize, key: &str) -> bool {
        let node = &self.0[index];
        let is_checked = match node.other_fields {
            AdditionalFieldsRule::Described => false,
            _ => index == 0 || !node.properties.is_empty(),
        };
        is_checked && !node.properties.contains_key(key)
    }

    /// Names the `unknown` fields, each with the closest known name. For the first that has none, it lists all
    /// known names of its object.
    pub fn describe_unknown_fields<'a>(&self, unknown: impl Iterator<Item = &'a UnknownField>) -> String {
        let unknown: Vec<_> = unknown.take(MAX_REPORTED_UNKNOWN_FIELDS).collect();
        let describe = |field: &&UnknownField| {
            let suggestion = field.closest_name.as_ref().map(|name| format!(" Did you mean `{name}`?"));
            format!("There is no field `{}`.{}", truncate(&field.path, 100), suggestion.unwrap_or_default())
        };
        let mut sentences: Vec<_> = unknown.iter().map(describe).collect();
        if self.has_parameters()
            && let Some(field) = unknown.iter().find(|field| field.closest_name.is_none())
        {
            let names: Vec<_> = self.0[field.node_index].properties.keys().map(|name| format!("`{name}`")).collect();
            let subject = if field.node_index == 0 { "The parameters" } else { "The fields of that object" };
            sentences.push(format!("{subject} are {}.", truncate(&names.join(", "), 600)));
        }
        sentences.join(" ")
    }
}

struct SchemaFieldNodeBuilder<'a> {
    root: &'a Value,
    nodes: Vec<SchemaFieldNode>,
    /// Node indices by the addresses of their subschemas, which makes recursive schemas finite.
    indices: HashMap<Vec<usize>, usize>,
    cost: usize,
}

impl<'a> SchemaFieldNodeBuilder<'a> {
    fn build_node(&mut self, schemas: Vec<&'a Value>, depth: usize) -> Option<usize> {
        if self.cost > MAX_FIELD_GRAPH_BUILD_COST || depth > 64 {
            return None;
        }
        let (schemas, has_unresolved_reference) = self.expand_subschemas(schemas);
        self.cost += schemas.len();
        let addresses: Vec<_> = schemas.iter().map(|schema| std::ptr::from_ref(*schema).addr()).collect();
        if let Some(index) = self.indices.get(&addresses) {
            return Some(*index);
        }
        let mut properties = BTreeMap::<_, Vec<_>>::new();
        let mut items = Vec::new();
        let mut other_fields =
            if has_unresolved_reference { AdditionalFieldsRule::Described } else { AdditionalFieldsRule::Unspecified };
        for schema in schemas {
            for (name, property) in schema["properties"].as_object().into_iter().flatten() {
                properties.entry(name.as_str()).or_default().push(property);
            }
            for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
                properties.entry(name).or_default();
            }
            items.extend(["items", "prefixItems"].iter().filter_map(|key| schema.get(key)).flat_map(list_elements));
            let declared = read_additional_fields_rule(schema);
            other_fields = if declared > other_fields { declared } else { other_fields };
        }
        self.cost +=
            items.len() + properties.iter().map(|(name, schemas)| 1 + name.len() + schemas.len()).sum::<usize>();
        if depth > 0 && properties.is_empty() && items.is_empty() {
            return None;
        }
        let index = self.nodes.len();
        self.indices.insert(addresses, index);
        self.nodes.push(SchemaFieldNode::default());
        let properties =
            properties.into_iter().map(|(name, schemas)| (name.into(), self.build_node(schemas, depth + 1)));
        self.nodes[index] = SchemaFieldNode {
            properties: properties.collect(),
            items: self.build_node(items, depth + 1),
            other_fields,
        };
        Some(index)
    }

    /// Adds the subschemas that apply to the same value. Also returns whether a reference could not be followed.
    fn expand_subschemas(&self, mut pending: Vec<&'a Value>) -> (Vec<&'a Value>, bool) {
        let (mut schemas, mut has_unresolved_reference) = (BTreeMap::new(), false);
        while let Some(schema) = pending.pop() {
            if schemas.insert(std::ptr::from_ref(schema).addr(), schema).is_some() {
                continue;
            }
            let applicators = ["allOf", "anyOf", "oneOf", "if", "then", "else"];
            pending.extend(applicators.iter().filter_map(|key| schema.get(key)).flat_map(list_elements));
            let dependents = ["dependentSchemas", "dependencies"].iter().filter_map(|key| schema[key].as_object());
            pending.extend(dependents.flat_map(|dependents| dependents.values()));
            for reference in crate::model::SCHEMA_REFERENCE_KEYWORDS.iter().filter_map(|key| schema[key].as_str()) {
                let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
                has_unresolved_reference |= target.is_none();
                pending.extend(target);
            }
        }
        (schemas.into_values().collect(), has_unresolved_reference)
    }
}

fn list_elements(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn read_additional_fields_rule(schema: &Value) -> AdditionalFieldsRule {
    match schema.get("additionalProperties").or(schema.get("unevaluatedProperties")) {
        _ if schema.get("patternProperties").is_some() => AdditionalFieldsRule::Described,
        Some(Value::Object(keywords)) if !keywords.is_empty() => AdditionalFieldsRule::Described,
        Some(Value::Object(_) | Value::Bool(true)) => AdditionalFieldsRule::Allowed,
        _ => AdditionalFieldsRule::Unspecified,
    }
}

/// Deserializes a value to whether it contains an unknown field.
#[derive(Clone, Copy)]
struct UnknownFieldScanner<'a> {
    fields: &'a KnownSchemaFields,
    index: usize,
}

impl<'de> DeserializeSeed<'de> for UnknownFieldScanner<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_any(self)
    }
}

/// A scalar other than `null` fails the scan, and [`KnownSchemaFields::resolve_unknown_fields`] then finds nothing in
/// it.
impl<'de> Visitor<'de> for UnknownFieldScanner<'_> {
    type Value = bool;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("an object or an array")
    }

    fn visit_unit<E>(self) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<bool, A::Error> {
        let mut has_unknown = false;
        match self.fields.0[self.index].items {
            Some(index) => {
                while let Some(found) = items.next_element_seed(Self { index, ..self })? {
                    has_unknown |= found;
                }
            }
            None => while items.next_element::<IgnoredAny>()?.is_some() {},
        }
        Ok(has_unknown)
    }

    /// A key with an escape sequence cannot be borrowed, and also fails the scan.
    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<bool, A::Error> {
        let mut has_unknown = false;
        while let Some(key) = members.next_key::<&str>()? {
            has_unknown |= self.fields.is_unknown(self.index, key);
            match self.fields.0[self.index].properties.get(key) {
                Some(&Some(index)) => has_unknown |= members.next_value_seed(Self { index, ..self })?,
                _ => drop(members.next_value::<IgnoredAny>()?),
            }
        }
        Ok(has_unknown)
    }
}
