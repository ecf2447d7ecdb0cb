//! Validation error messages that name the invalid field and its allowed values.

use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::types::JsonType;

use super::get_only_item;
use crate::text::truncate;

const MAX_REPORTED_SCHEMA_ERRORS: usize = 5;
const MAX_SCHEMA_ERROR_LENGTH: usize = 600;

type Error<'a> = ValidationError<'a>;

pub fn explain_validation_errors(errors: &[Error<'_>]) -> String {
    let causes = errors.iter().flat_map(list_validation_error_causes).take(MAX_REPORTED_SCHEMA_ERRORS);
    causes
        .map(|error| format!("{}.", truncate(&format_validation_error(error), MAX_SCHEMA_ERROR_LENGTH)))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Returns the errors of each branch of an `anyOf` or `oneOf` that no branch satisfied.
pub fn list_schema_branch_errors<'a>(error: &'a Error<'a>) -> &'a [Vec<Error<'a>>] {
    match error.kind() {
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => context,
        _ => &[],
    }
}

/// Returns `error`, or the errors of one branch if the value is clearly meant for that branch.
pub fn list_validation_error_causes<'a>(error: &'a Error<'a>) -> Vec<&'a Error<'a>> {
    let is_at_same_path = |inner: &Error<'_>| inner.instance_path() == error.instance_path();
    let has_other_type = |inner: &Error<'_>| is_at_same_path(inner) && matches!(inner.kind(), Kind::Type { .. });
    let has_other_tag = |inner: &Error<'_>| has_other_type(inner) || matches!(inner.kind(), Kind::Constant { .. });
    let has_other_shape = |inner: &Error<'_>| has_other_tag(inner) || is_at_same_path(inner);
    let find_single_branch = |excludes_branch: &dyn Fn(&Error<'_>) -> bool| {
        get_only_item(list_schema_branch_errors(error).iter().filter(|choice| !choice.iter().any(excludes_branch)))
    };
    let branch_filters = [&has_other_type as &dyn Fn(&Error<'_>) -> bool, &has_other_tag, &has_other_shape];
    match branch_filters.into_iter().find_map(find_single_branch) {
        Some(choice) => choice.iter().flat_map(list_validation_error_causes).collect(),
        None => vec![error],
    }
}

pub fn list_expected_types(kind: &TypeKind) -> Vec<JsonType> {
    match kind {
        TypeKind::Single(one) => vec![*one],
        TypeKind::Multiple(several) => several.iter().collect(),
    }
}

/// Returns a path such as `address.city`, with `last` appended.
fn format_field_path(error: &Error<'_>, last: Option<&str>) -> String {
    let steps = error.instance_path().iter().map(|step| step.to_string()).chain(last.map(Into::into));
    match steps.collect::<Vec<_>>().join(".") {
        path if path.is_empty() => "The top-level value".into(),
        path => format!("`{}`", truncate(&path, 100)),
    }
}

fn format_validation_error(error: &Error<'_>) -> String {
    match error.kind() {
        Kind::Required { property } => format!("{} is required", format_field_path(error, property.as_str())),
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            let fields: Vec<_> = unexpected
                .iter()
                .take(MAX_REPORTED_SCHEMA_ERRORS)
                .map(|name| format_field_path(error, Some(name)))
                .collect();
            format!("There is no field {}", fields.join(" or "))
        }
        _ => match describe_allowed_values(error) {
            Some(allowed) => format!("{} must be {allowed}", format_field_path(error, None)),
            None => error.masked_with(format_field_path(error, None)).to_string(),
        },
    }
}

/// Completes "It must be …".
fn describe_allowed_values(error: &Error<'_>) -> Option<String> {
    let any_of = |choices: Vec<String>| (!choices.is_empty()).then(|| choices.join(" or "));
    let with_article = |kind: JsonType| match kind {
        JsonType::Null => "null".into(),
        JsonType::Array | JsonType::Integer | JsonType::Object => format!("an {kind}"),
        _ => format!("a {kind}"),
    };
    match error.kind() {
        Kind::Type { kind } => any_of(list_expected_types(kind).into_iter().map(with_article).collect()),
        Kind::Enum { options } => any_of(options.as_array()?.iter().map(ToString::to_string).collect()),
        Kind::Constant { expected_value } => Some(expected_value.to_string()),
        _ => {
            let describe_branch = |choice: &Vec<Error<'_>>| {
                let here = || choice.iter().filter(|inner| inner.instance_path() == error.instance_path());
                let required = here().find_map(|inner| match inner.kind() {
                    Kind::Required { property } => Some(format!("an object with {property}")),
                    _ => None,
                });
                required.or_else(|| here().filter_map(describe_allowed_values).max_by_key(String::len))
            };
            let mut all = list_schema_branch_errors(error).iter().map(describe_branch).collect::<Option<Vec<_>>>()?;
            all.dedup();
            any_of(all)
        }
    }
}
