//! The JSON Schema of a WIT type. An error names the kind of type that has none.

use serde_json::{Map, Value, json};
use wasmtime::component::Type;

type SchemaResult = Result<Value, &'static str>;

pub fn build_input_schema(ty: &Type) -> SchemaResult {
    SchemaBuilder { is_output: false }.build_schema(ty)
}

/// As [`build_input_schema`], and also allows the non-finite floats, which are strings.
pub fn build_output_schema(ty: &Type) -> SchemaResult {
    SchemaBuilder { is_output: true }.build_schema(ty)
}

pub fn build_parameters_schema<'a>(fields: impl Iterator<Item = (&'a str, Type)>) -> SchemaResult {
    SchemaBuilder { is_output: false }.build_object_schema(fields)
}

#[derive(Clone, Copy)]
struct SchemaBuilder {
    is_output: bool,
}

fn build_integer_schema(minimum: impl Into<Value>, maximum: impl Into<Value>) -> Value {
    json!({ "type": "integer", "minimum": minimum.into(), "maximum": maximum.into() })
}

fn build_enum_schema<'a>(names: impl Iterator<Item = &'a str>) -> Value {
    json!({ "type": "string", "enum": names.collect::<Vec<_>>() })
}

fn build_union_schema(mut choices: Vec<Value>) -> Value {
    if choices.len() == 1 { choices.remove(0) } else { json!({ "anyOf": choices }) }
}

fn build_tagged_case_schema(tag: &str, payload: Value) -> Value {
    json!({ "type": "object", "properties": { tag: payload }, "required": [tag], "additionalProperties": false })
}

impl SchemaBuilder {
    fn build_schema(self, ty: &Type) -> SchemaResult {
        Ok(match ty {
            Type::Bool => json!({ "type": "boolean" }),
            Type::S8 => build_integer_schema(i8::MIN, i8::MAX),
            Type::U8 => build_integer_schema(0, u8::MAX),
            Type::S16 => build_integer_schema(i16::MIN, i16::MAX),
            Type::U16 => build_integer_schema(0, u16::MAX),
            Type::S32 => build_integer_schema(i32::MIN, i32::MAX),
            Type::U32 => build_integer_schema(0, u32::MAX),
            Type::S64 => build_integer_schema(i64::MIN, i64::MAX),
            Type::U64 => build_integer_schema(0, u64::MAX),
            Type::Float32 | Type::Float64 if self.is_output => build_union_schema(vec![
                json!({ "type": "number" }),
                build_enum_schema(["NaN", "inf", "-inf"].into_iter()),
            ]),
            Type::Float32 | Type::Float64 => json!({ "type": "number" }),
            Type::Char => json!({ "type": "string", "minLength": 1, "maxLength": 1 }),
            Type::String => json!({ "type": "string" }),
            Type::List(list) => json!({ "type": "array", "items": self.build_schema(&list.ty())? }),
            Type::Record(record) => self.build_object_schema(record.fields().map(|field| (field.name, field.ty)))?,
            Type::Tuple(tuple) => {
                let parts = tuple.types().map(|ty| self.build_schema(&ty)).collect::<Result<Vec<_>, _>>()?;
                // Some clients reject an array without `items`, and some know no `prefixItems`.
                let mut kinds = parts.clone();
                kinds.dedup();
                json!({ "type": "array", "prefixItems": parts, "items": build_union_schema(kinds), "minItems": parts.len(), "maxItems": parts.len() })
            }
            Type::Variant(variant) => self.build_variant_schema(variant.cases().map(|case| (case.name, case.ty)))?,
            Type::Result(result) => {
                self.build_variant_schema([("ok", result.ok()), ("err", result.err())].into_iter())?
            }
            Type::Enum(cases) => build_enum_schema(cases.names()),
            Type::Flags(flags) => {
                json!({ "type": "array", "items": build_enum_schema(flags.names()), "uniqueItems": true })
            }
            Type::Option(option) => {
                let some = self.build_schema(&option.ty())?;
                // `some(none)` must differ from `none`.
                let some =
                    if matches!(option.ty(), Type::Option(_)) { build_tagged_case_schema("some", some) } else { some };
                build_union_schema(vec![some, json!({ "type": "null" })])
            }
            Type::Own(_) | Type::Borrow(_) => return Err("a resource"),
            Type::Future(_) | Type::Stream(_) | Type::ErrorContext => return Err("a future or a stream"),
            Type::Map(_) | Type::FixedLengthList(_) => return Err("a map or a fixed-length list"),
        })
    }

    fn build_object_schema<'a>(self, fields: impl Iterator<Item = (&'a str, Type)>) -> SchemaResult {
        let (mut properties, mut required) = (Map::new(), Vec::new());
        for (name, ty) in fields {
            properties.insert(name.into(), self.build_schema(&ty)?);
            required.extend((!matches!(ty, Type::Option(_))).then_some(name));
        }
        Ok(json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false }))
    }

    /// A case without a payload is its name, and one with a payload is `{"name": payload}`.
    fn build_variant_schema<'a>(self, cases: impl Iterator<Item = (&'a str, Option<Type>)>) -> SchemaResult {
        let (mut unit_cases, mut choices) = (Vec::new(), Vec::new());
        for (name, payload) in cases {
            match payload {
                Some(ty) => choices.push(build_tagged_case_schema(name, self.build_schema(&ty)?)),
                None => unit_cases.push(name),
            }
        }
        choices.extend((!unit_cases.is_empty()).then(|| build_enum_schema(unit_cases.into_iter())));
        Ok(build_union_schema(choices))
    }
}
