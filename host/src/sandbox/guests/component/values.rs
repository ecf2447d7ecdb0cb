//! Converts WIT values to JSON and back, in the shapes that `schema` describes.

use serde_json::{Map, Value, json};
use wasmtime::component::{Type, Val};

/// Above this a float cannot represent every integer, so the intended value is ambiguous.
const MAX_EXACT_FLOAT_INTEGER: f64 = (1u64 << 53) as f64;

const INEXACT_NUMBER_MESSAGE: &str = "holds a number that its type cannot hold exactly. \
    Write a large integer with no fraction or exponent, and keep a 32-bit float within 3.4e38.";

/// The JSON has passed the schema, so what can still fail is a number that its type cannot hold.
pub fn parse_wit_fields<'a>(
    fields: impl Iterator<Item = (&'a str, Type)>,
    mut object: Map<String, Value>,
) -> Result<Vec<(String, Val)>, String> {
    let read = |(name, ty): (&str, Type)| {
        let value = json_to_wit(&ty, object.swap_remove(name).unwrap_or_default());
        Ok((name.to_owned(), value.ok_or_else(|| format!("`{name}` {INEXACT_NUMBER_MESSAGE}"))?))
    };
    fields.map(read).collect()
}

fn parse_integer<T: TryFrom<i128>>(json: &Value) -> Option<T> {
    let number = json.as_number()?;
    let whole_float = || number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() <= MAX_EXACT_FLOAT_INTEGER);
    number.as_i128().or_else(|| whole_float().map(|float| float as i128))?.try_into().ok()
}

fn parse_variant_case(
    json: Value,
    get_payload_type: impl FnOnce(&str) -> Option<Option<Type>>,
) -> Option<(String, Option<Box<Val>>)> {
    let (name, payload) = match json {
        Value::String(name) => (name, Value::Null),
        Value::Object(object) => object.into_iter().next()?,
        _ => return None,
    };
    let payload = match get_payload_type(&name)? {
        Some(ty) => Some(json_to_wit(&ty, payload)?.into()),
        None => None,
    };
    Some((name, payload))
}

fn json_to_wit(ty: &Type, json: Value) -> Option<Val> {
    Some(match (ty, json) {
        (Type::Bool, Value::Bool(value)) => Val::Bool(value),
        (Type::S8, json) => Val::S8(parse_integer(&json)?),
        (Type::U8, json) => Val::U8(parse_integer(&json)?),
        (Type::S16, json) => Val::S16(parse_integer(&json)?),
        (Type::U16, json) => Val::U16(parse_integer(&json)?),
        (Type::S32, json) => Val::S32(parse_integer(&json)?),
        (Type::U32, json) => Val::U32(parse_integer(&json)?),
        (Type::S64, json) => Val::S64(parse_integer(&json)?),
        (Type::U64, json) => Val::U64(parse_integer(&json)?),
        (Type::Float32, Value::Number(number)) => {
            Val::Float32(number.to_string().parse().ok().filter(|float: &f32| float.is_finite())?)
        }
        (Type::Float64, json) => Val::Float64(json.as_f64()?),
        (Type::Char, Value::String(text)) => Val::Char(text.parse().ok()?),
        (Type::String, Value::String(text)) => Val::String(text),
        (Type::List(list), Value::Array(items)) => {
            let ty = list.ty();
            Val::List(items.into_iter().map(|item| json_to_wit(&ty, item)).collect::<Option<_>>()?)
        }
        (Type::Record(record), Value::Object(object)) => {
            Val::Record(parse_wit_fields(record.fields().map(|field| (field.name, field.ty)), object).ok()?)
        }
        (Type::Tuple(tuple), Value::Array(items)) => {
            Val::Tuple(tuple.types().zip(items).map(|(ty, item)| json_to_wit(&ty, item)).collect::<Option<_>>()?)
        }
        (Type::Variant(variant), json) => {
            let (name, payload) =
                parse_variant_case(json, |name| variant.cases().find(|case| case.name == name).map(|case| case.ty))?;
            Val::Variant(name, payload)
        }
        (Type::Result(result), json) => {
            let (side, payload) =
                parse_variant_case(json, |side| Some(if side == "ok" { result.ok() } else { result.err() }))?;
            Val::Result(if side == "ok" { Ok(payload) } else { Err(payload) })
        }
        (Type::Enum(_), Value::String(name)) => Val::Enum(name),
        (Type::Flags(_), json) => Val::Flags(serde_json::from_value(json).ok()?),
        (Type::Option(_), Value::Null) => Val::Option(None),
        (Type::Option(option), json) => Val::Option(match option.ty() {
            nested @ Type::Option(_) => parse_variant_case(json, |_| Some(Some(nested)))?.1,
            some => Some(json_to_wit(&some, json)?.into()),
        }),
        _ => return None,
    })
}

fn encode_variant_case(name: String, payload: Option<Box<Val>>) -> Value {
    payload.map_or_else(|| name.as_str().into(), |payload| json!({ &name: wit_to_json(*payload) }))
}

/// Converts through the shortest decimal text, so that the `f32` nearest to 0.1 is encoded as 0.1.
fn encode_float(text: String) -> Value {
    text.parse().ok().and_then(serde_json::Number::from_f64).map_or(Value::String(text), Value::Number)
}

pub fn wit_to_json(value: Val) -> Value {
    match value {
        Val::Bool(value) => value.into(),
        Val::S8(value) => value.into(),
        Val::U8(value) => value.into(),
        Val::S16(value) => value.into(),
        Val::U16(value) => value.into(),
        Val::S32(value) => value.into(),
        Val::U32(value) => value.into(),
        Val::S64(value) => value.into(),
        Val::U64(value) => value.into(),
        Val::Float32(value) => encode_float(value.to_string()),
        Val::Float64(value) => encode_float(value.to_string()),
        Val::Char(value) => value.to_string().into(),
        Val::String(text) | Val::Enum(text) => text.into(),
        Val::List(items) | Val::Tuple(items) => items.into_iter().map(wit_to_json).collect(),
        Val::Record(fields) => fields.into_iter().map(|(name, value)| (name, wit_to_json(value))).collect(),
        Val::Variant(name, payload) => encode_variant_case(name, payload),
        Val::Result(Ok(payload)) => encode_variant_case("ok".into(), payload),
        Val::Result(Err(payload)) => encode_variant_case("err".into(), payload),
        Val::Flags(names) => names.into(),
        Val::Option(Some(some)) if matches!(*some, Val::Option(_)) => encode_variant_case("some".into(), Some(some)),
        Val::Option(Some(some)) => wit_to_json(*some),
        // `none`, and the types of functions that never become tools.
        _ => Value::Null,
    }
}

#[cfg(test)]
mod tests;
