//! Bounds the time and stack that validation takes. With references, a plugin's schema could exhaust both.
//!
//! The validator's copy of a schema follows each reference only `if` a custom keyword finds budget remaining.

use std::cell::Cell;
use std::time::{Duration, Instant};

use jsonschema::json::{Json, JsonText};
use jsonschema::paths::Location;
use jsonschema::{Keyword, ValidationError};
use serde_json::{Map, Value, json};

use crate::model::{SCHEMA_REFERENCE_KEYWORDS, visit_json_objects};

pub const BUDGET_CHECK_SCHEMA_KEYWORD: &str = "x-toolpen-guard";

const MAX_VALIDATION_DURATION: Duration = Duration::from_secs(5);
const MAX_VALIDATION_STACK_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
struct ValidationBudget {
    remaining_references: usize,
    stack_base: usize,
    /// The clock is not read for a schema without references.
    started_at: Option<Instant>,
}

thread_local! {
    /// `None` once it is exhausted.
    static CURRENT_VALIDATION_BUDGET: Cell<Option<ValidationBudget>> = const { Cell::new(None) };
}

fn get_stack_address() -> usize {
    let local = 0u8;
    std::hint::black_box(&raw const local).addr()
}

/// Returns `None` if `check` exhausted the budget.
pub fn run_with_validation_budget<T>(references: usize, check: impl FnOnce() -> T) -> Option<T> {
    CURRENT_VALIDATION_BUDGET.set(Some(ValidationBudget {
        remaining_references: references,
        stack_base: get_stack_address(),
        started_at: None,
    }));
    let checked = check();
    CURRENT_VALIDATION_BUDGET.get().map(|_| checked)
}

pub fn add_budget_checks_to_references(schema: &mut Value) {
    visit_json_objects(schema, &mut |object| {
        for keyword in SCHEMA_REFERENCE_KEYWORDS {
            let is_reference = object.get(keyword).is_some_and(Value::is_string);
            if is_reference && object.get("allOf").is_none_or(Value::is_array) {
                let guarded = json!({ "if": { BUDGET_CHECK_SCHEMA_KEYWORD: true }, "then": { keyword: object.remove(keyword) }, "else": false });
                object.entry("allOf").or_insert(json!([])).as_array_mut().expect("it is an array").push(guarded);
            }
        }
    });
}

type CompiledSchemaKeyword = Box<dyn for<'i> Keyword<'i, JsonText>>;

pub fn create_budget_check_keyword<'a>(
    _: &'a Map<String, Value>,
    _: &'a Value,
    _: Location,
) -> Result<CompiledSchemaKeyword, ValidationError<'a>> {
    Ok(Box::new(BudgetCheckKeyword))
}

struct BudgetCheckKeyword;

impl<'i> Keyword<'i, JsonText> for BudgetCheckKeyword {
    fn validate(&self, instance: <JsonText as Json>::Node<'i>) -> Result<(), ValidationError<'i>> {
        if self.is_valid(instance) { Ok(()) } else { Err(ValidationError::custom("the check was stopped")) }
    }

    fn is_valid(&self, _: <JsonText as Json>::Node<'i>) -> bool {
        let spend = |ValidationBudget { remaining_references, stack_base, started_at }| {
            let started_at = started_at.unwrap_or_else(Instant::now);
            (started_at.elapsed() < MAX_VALIDATION_DURATION
                && get_stack_address().abs_diff(stack_base) < MAX_VALIDATION_STACK_BYTES)
                .then_some(())?;
            Some(ValidationBudget {
                remaining_references: remaining_references.checked_sub(1)?,
                stack_base,
                started_at: Some(started_at),
            })
        };
        CURRENT_VALIDATION_BUDGET.set(CURRENT_VALIDATION_BUDGET.get().and_then(spend));
        CURRENT_VALIDATION_BUDGET.get().is_some()
    }
}
