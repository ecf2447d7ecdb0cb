use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::strategy::Union;
use wasmtime::Engine;
use wasmtime::component::Component;
use wasmtime::component::types::ComponentItem;

use super::super::schema;
use super::*;

/// Every kind of WIT value, and the nestings that are easy to confuse.
const TEST_COMPONENT_WAT: &str = r#"(component
    (type $color' (enum "red" "dark-green")) (import "color" (type $color (eq $color')))
    (type $mode' (flags "read" "write" "run")) (import "mode" (type $mode (eq $mode')))
    (type $point' (record (field "x" s64) (field "label" (option string)) (field "color" $color)))
    (import "point" (type $point (eq $point')))
    (type $shape' (variant (case "none") (case "dot" $point) (case "maybe" (option u8)) (case "name" string)))
    (import "shape" (type $shape (eq $shape')))
    (import "all" (func
        (param "a" bool) (param "b" s8) (param "c" u8) (param "d" s16) (param "e" u16) (param "f" s32)
        (param "g" u32) (param "h" s64) (param "i" u64) (param "j" f32) (param "k" f64) (param "l" char)
        (param "m" string) (param "n" (list $shape)) (param "o" (tuple u64 string $mode))
        (param "p" (option (option (option bool)))) (param "q" (result)) (param "r" (result (option u8) (error $point)))
        (param "s" (list (list u8))) (param "t" (option (result string))))))"#;

static TEST_WIT_PARAMS: LazyLock<Vec<(String, Type)>> = LazyLock::new(|| {
    let engine = Engine::default();
    let ty = Component::from_binary(&engine, &wat::parse_str(TEST_COMPONENT_WAT).unwrap()).unwrap().component_type();
    let ComponentItem::ComponentFunc(function) = ty.get_import(&engine, "all").unwrap().ty else { unreachable!() };
    function.params().map(|(name, ty)| (name.to_owned(), ty)).collect()
});

fn list_test_wit_params() -> impl Iterator<Item = (&'static str, Type)> {
    TEST_WIT_PARAMS.iter().map(|(name, ty)| (name.as_str(), ty.clone()))
}

fn generate_variant_payload(ty: Option<Type>) -> BoxedStrategy<Option<Box<Val>>> {
    ty.map_or(Just(None).boxed(), |ty| generate_wit_value(&ty).prop_map(|value| Some(value.into())).boxed())
}

fn generate_wit_fields<'a>(fields: impl Iterator<Item = (&'a str, Type)>) -> BoxedStrategy<Val> {
    fields
        .map(|(name, ty)| (Just(name.to_owned()), generate_wit_value(&ty)))
        .collect::<Vec<_>>()
        .prop_map(Val::Record)
        .boxed()
}

fn generate_wit_value(ty: &Type) -> BoxedStrategy<Val> {
    match ty {
        Type::Bool => any::<bool>().prop_map(Val::Bool).boxed(),
        Type::S8 => any::<i8>().prop_map(Val::S8).boxed(),
        Type::U8 => any::<u8>().prop_map(Val::U8).boxed(),
        Type::S16 => any::<i16>().prop_map(Val::S16).boxed(),
        Type::U16 => any::<u16>().prop_map(Val::U16).boxed(),
        Type::S32 => any::<i32>().prop_map(Val::S32).boxed(),
        Type::U32 => any::<u32>().prop_map(Val::U32).boxed(),
        Type::S64 => prop_oneof![any::<i64>(), Just(i64::MIN)].prop_map(Val::S64).boxed(),
        Type::U64 => prop_oneof![any::<u64>(), Just(u64::MAX)].prop_map(Val::U64).boxed(),
        Type::Float32 => any::<f32>().prop_filter("finite", |float| float.is_finite()).prop_map(Val::Float32).boxed(),
        Type::Float64 => any::<f64>().prop_filter("finite", |float| float.is_finite()).prop_map(Val::Float64).boxed(),
        Type::Char => any::<char>().prop_map(Val::Char).boxed(),
        Type::String => prop_oneof![".{0,8}", "none|ok|null"].prop_map(Val::String).boxed(),
        Type::List(list) => prop::collection::vec(generate_wit_value(&list.ty()), 0..4).prop_map(Val::List).boxed(),
        Type::Record(record) => generate_wit_fields(record.fields().map(|field| (field.name, field.ty))),
        Type::Tuple(tuple) => {
            tuple.types().map(|ty| generate_wit_value(&ty)).collect::<Vec<_>>().prop_map(Val::Tuple).boxed()
        }
        Type::Variant(variant) => {
            Union::new(variant.cases().map(|case| (Just(case.name.to_owned()), generate_variant_payload(case.ty))))
                .prop_map(|(name, payload)| Val::Variant(name, payload))
                .boxed()
        }
        Type::Result(result) => {
            prop::result::maybe_ok(generate_variant_payload(result.ok()), generate_variant_payload(result.err()))
                .prop_map(Val::Result)
                .boxed()
        }
        Type::Option(option) => {
            prop_oneof![generate_variant_payload(None), generate_variant_payload(Some(option.ty()))]
                .prop_map(Val::Option)
                .boxed()
        }
        Type::Enum(cases) => {
            prop::sample::select(cases.names().map(Into::into).collect::<Vec<_>>()).prop_map(Val::Enum).boxed()
        }
        Type::Flags(flags) => {
            let names: Vec<String> = flags.names().map(Into::into).collect();
            prop::sample::subsequence(names, 0..=flags.names().len()).prop_map(Val::Flags).boxed()
        }
        other => unreachable!("{other:?}"),
    }
}

proptest! {
    #![proptest_config(crate::seeded_proptest_config())]

    #[test]
    fn values_match_their_schema_and_round_trip(original in generate_wit_fields(list_test_wit_params())) {
        let json: Value = serde_json::from_str(&wit_to_json(original.clone()).to_string()).unwrap();
        prop_assert!(jsonschema::is_valid(&schema::build_parameters_schema(list_test_wit_params()).unwrap(), &json), "{}", json);
        let Value::Object(object) = json else { unreachable!() };
        prop_assert_eq!(Val::Record(parse_wit_fields(list_test_wit_params(), object).unwrap()), original);
    }
}

#[test]
fn non_finite_floats_are_strings_that_match_the_output_schema() {
    let named = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].map(|float| wit_to_json(Val::Float64(float)));
    assert_eq!(named, ["NaN", "inf", "-inf"]);
    assert!(named.iter().all(|json| jsonschema::is_valid(&schema::build_output_schema(&Type::Float64).unwrap(), json)));
}

#[test]
fn inexact_numbers_are_rejected() {
    assert_eq!(json_to_wit(&Type::U64, json!(3.0)), Some(Val::U64(3)));
    assert_eq!(json_to_wit(&Type::U64, json!(1e19)), None);
    assert_eq!(json_to_wit(&Type::Float32, json!(1e39)), None);
    assert_eq!(wit_to_json(Val::Float32(0.1)).to_string(), "0.1");
}
