//! Checks arguments and results against a tool's JSON Schemas.

mod budget;
mod coerce;
mod errors;
pub(super) mod normalize;
mod unknown_fields;

use std::sync::{Arc, OnceLock};

use jsonschema::json::JsonText;
use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::Value;

use self::unknown_fields::KnownSchemaFields;
use crate::model::{Json, SCHEMA_REFERENCE_KEYWORDS, visit_json_objects};

/// Validation takes at most about the schema's length times the value's. Below this product it runs inline.
const MAX_INLINE_VALIDATION_COST: usize = 1 << 26;

/// Each node of a schema can reject each node of a value, so errors are collected only if they cannot take more
/// memory than this.
const MAX_VALIDATION_ERROR_BYTES: usize = 256 << 20;
const BYTES_PER_VALIDATION_ERROR: usize = 512;

/// The total compiled size of a schema's patterns.
const MAX_COMPILED_REGEX_BYTES: usize = 32 << 20;

/// Coercing one value can reveal another invalid value inside it.
const MAX_COERCION_ROUNDS: usize = 6;

pub struct ToolSchema {
    source: Json,
    compiled: OnceLock<Result<CompiledSchema, String>>,
}

struct CompiledSchema {
    validator: Validator<JsonText>,
    known_fields: KnownSchemaFields,
    /// Whether the lengths of schema and value bound the validation time. References and patterns make it unbounded.
    is_bounded: bool,
}

pub struct ValidArguments {
    pub arguments: Json,
    /// Names the arguments that the schema does not.
    pub note: Option<String>,
}

impl ToolSchema {
    pub fn new(source: &Json) -> Arc<Self> {
        Arc::new(Self { source: source.clone(), compiled: OnceLock::new() })
    }

    /// Whether validation is quick enough to run on a thread that serves clients.
    pub fn is_cheap_to_validate(&self, value: &Json) -> bool {
        let work = self.source.as_str().len().saturating_mul(value.as_str().len());
        work <= MAX_INLINE_VALIDATION_COST
            && matches!(self.compiled.get(), Some(Ok(CompiledSchema { is_bounded: true, .. })))
    }

    pub fn is_valid(&self, value: &Json) -> bool {
        matches!(self.inspect_errors(value, |_| ()), Ok(None))
    }

    /// Returns `value` if it is valid, or else a description of its errors.
    pub fn validate(&self, value: Json) -> Result<Json, String> {
        match self.inspect_errors(&value, errors::explain_validation_errors)? {
            None => Ok(value),
            Some(reason) => Err(reason),
        }
    }

    /// Validates a tool's arguments, after coercing those whose intended value is unambiguous.
    ///
    /// An argument that the schema does not name is an error, unless the schema explicitly allows it, or the tool
    /// `is_read_only` or has no parameters. Then the result has a note that names it.
    pub fn validate_arguments(&self, arguments: Json, is_read_only: bool) -> Result<ValidArguments, String> {
        let known_fields = &self.get_compiled()?.known_fields;
        // Coercion comes first, since it can turn a string into an object that has unknown fields.
        let (arguments, is_valid) = self.coerce(arguments)?;
        if !known_fields.has_unknown_fields(&arguments) {
            let arguments = if is_valid { arguments } else { self.validate(arguments)? };
            return Ok(ValidArguments { arguments, note: None });
        }
        let mut value: Value = arguments.deserialize().map_err(|error| format!("The JSON is not valid: {error}."))?;
        // A plugin may respond to an unknown argument, so it is removed only if the schema rejects the arguments.
        let unknown = known_fields.resolve_unknown_fields(&mut value, !is_valid);
        let mut disallowed = unknown.iter().filter(|field| !field.is_allowed).peekable();
        if disallowed.peek().is_some() && !is_read_only && known_fields.has_parameters() {
            return Err(known_fields.describe_unknown_fields(disallowed));
        }
        // The original text preserves numbers that a `Value` would round.
        let is_unchanged = arguments.deserialize::<Value>().is_ok_and(|original| original == value);
        let (arguments, _) = self.coerce(if is_unchanged { arguments } else { Json::from_value(&value) })?;
        let description = (!unknown.is_empty()).then(|| known_fields.describe_unknown_fields(unknown.iter()));
        match (self.validate(arguments), description) {
            (Ok(arguments), description) => {
                let note =
                    description.map(|it| format!("Note from toolpen: the call ran with an unknown argument. {it}"));
                Ok(ValidArguments { arguments, note })
            }
            (Err(reason), Some(description)) => Err(format!("{reason} {description}")),
            (Err(reason), None) => Err(reason),
        }
    }

    /// Returns the coerced value, and whether it is valid.
    fn coerce(&self, mut value: Json) -> Result<(Json, bool), String> {
        for _ in 0..MAX_COERCION_ROUNDS {
            match self.inspect_errors(&value, |errors| coerce::coerce_arguments(&self.source, &value, errors))? {
                None => return Ok((value, true)),
                Some(Some(coerced)) => value = coerced,
                Some(None) => break,
            }
        }
        Ok((value, false))
    }

    /// Passes the value's errors to `report`. Returns `None` if it is valid.
    fn inspect_errors<T>(
        &self,
        value: &Json,
        report: impl FnOnce(&[ValidationError<'_>]) -> T,
    ) -> Result<Option<T>, String> {
        let CompiledSchema { validator, is_bounded, .. } = self.get_compiled()?;
        let document =
            JsonText::parse(value.as_str().as_bytes()).map_err(|error| format!("The JSON is not valid: {error}."))?;
        let is_valid = budget::run_with_validation_budget(usize::MAX, || validator.is_valid(document.root()));
        if is_valid.ok_or("The tool's schema is too complex to check this value against.")? {
            return Ok(None);
        }
        let count_nodes = |json: &Json| 1 + memchr::memchr3_iter(b',', b'[', b'{', json.as_str().as_bytes()).count();
        let max_memory = count_nodes(&self.source)
            .saturating_mul(count_nodes(value) * BYTES_PER_VALIDATION_ERROR + value.as_str().len());
        let errors = if max_memory <= MAX_VALIDATION_ERROR_BYTES {
            budget::run_with_validation_budget(4 * MAX_VALIDATION_ERROR_BYTES / max_memory, || {
                validator.iter_errors(document.root()).collect()
            })
        } else {
            // Without branches in the schema, the first error has no nested errors.
            let is_plain = *is_bounded && !self.has_any_keyword(&["anyOf", "oneOf"]);
            is_plain.then(|| Vec::from_iter(validator.validate(document.root()).err()))
        };
        Ok(Some(report(&errors.ok_or("The value does not fit the tool's schema, and is too large to say where.")?)))
    }

    fn has_any_keyword(&self, keywords: &[&str]) -> bool {
        keywords.iter().any(|keyword| self.source.as_str().contains(&format!("\"{keyword}\":")))
    }

    fn get_compiled(&self) -> Result<&CompiledSchema, String> {
        let compile = || {
            let mut schema = self.source.deserialize().map_err(|error| error.to_string())?;
            let is_bounded =
                count_schema_regexes(&mut schema) == 0 && !self.has_any_keyword(&SCHEMA_REFERENCE_KEYWORDS);
            let known_fields = KnownSchemaFields::new(&schema);
            Ok(CompiledSchema { validator: build_schema_validator(schema)?, known_fields, is_bounded })
        };
        self.compiled.get_or_init(compile).as_ref().map_err(Clone::clone)
    }
}

fn count_schema_regexes(schema: &mut Value) -> usize {
    let mut count = 0;
    visit_json_objects(schema, &mut |object| {
        count += usize::from(object.get("pattern").is_some_and(Value::is_string));
        count += object.get("patternProperties").and_then(Value::as_object).map_or(0, |patterns| patterns.len());
    });
    count
}

fn build_schema_validator(mut schema: Value) -> Result<Validator<JsonText>, String> {
    let pattern_limit = MAX_COMPILED_REGEX_BYTES / count_schema_regexes(&mut schema).max(2);
    let patterns = PatternOptions::fancy_regex().size_limit(pattern_limit).dfa_size_limit(pattern_limit / 8);
    budget::add_budget_checks_to_references(&mut schema);
    let options = jsonschema::options_for::<JsonText>().offline().should_validate_formats(false);
    let options = options
        .with_pattern_options(patterns)
        .with_keyword(budget::BUDGET_CHECK_SCHEMA_KEYWORD, budget::create_budget_check_keyword);
    options.build(&schema).map_err(|error| error.to_string())
}

fn get_only_item<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

#[cfg(test)]
mod tests;
