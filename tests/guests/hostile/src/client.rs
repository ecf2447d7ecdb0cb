//! Actions that send notifications and requests to the MCP client.

use std::fmt::Debug;

use crate::toolpen::plugin::client::{self, SamplingRequest, Unanswered};
use crate::toolpen::plugin::types::{Failure, Message, Role};
use crate::toolpen::plugin::{changes, report};
use crate::{ActionResult, JsonArguments, NamedTestAction, build_done_result, results};

pub const CLIENT_REQUEST_ACTIONS: &[NamedTestAction] = &[
    ("progress", report_progress),
    ("resource_changed", notify_resource_changed),
    ("ask_form", |args| {
        format_answer(client::ask_form(get_question_key(args), args.get_str("text"), CONSENT_FORM_SCHEMA))
    }),
    ("ask_url", |args| {
        format_answer(client::ask_url(get_question_key(args), args.get_str("text"), args.get_str("url")))
    }),
    ("ask_forever", request_forms_forever),
    ("sample", request_sampling),
    ("roots", |args| format_answer(client::roots(get_question_key(args)))),
];

/// Has the same fields as the host's consent form.
const CONSENT_FORM_SCHEMA: &str =
    r#"{"type":"object","properties":{"allow":{"type":"string","enum":["this connection","always","no"]}}}"#;

fn get_question_key(args: &JsonArguments) -> &str {
    args.0["key"].as_str().unwrap_or("question")
}

fn format_answer(answer: Result<impl Debug, Unanswered>) -> ActionResult {
    match answer {
        Ok(answer) => Ok(format!("{answer:?}")),
        Err(Unanswered::Refused(reason)) => Err(Failure::Failed(reason)),
        Err(Unanswered::Pending | Unanswered::Unsupported) => Err(Failure::Unanswered),
    }
}

fn report_progress(args: &JsonArguments) -> ActionResult {
    report::progress(
        args.get_u64("done") as f64,
        args.0["total"].as_f64(),
        args.get_optional_string("text").as_deref(),
    );
    build_done_result()
}

fn notify_resource_changed(args: &JsonArguments) -> ActionResult {
    changes::resource_changed(args.get_str("uri"));
    build_done_result()
}

fn request_forms_forever(_: &JsonArguments) -> ActionResult {
    (0_u64..).try_fold(String::new(), |_, number| {
        format_answer(client::ask_form(&number.to_string(), "Again?", CONSENT_FORM_SCHEMA))
    })
}

fn request_sampling(args: &JsonArguments) -> ActionResult {
    let messages =
        vec![Message { role: Role::User, content: results::build_text_content(args.get_str("text").into()) }];
    let request = SamplingRequest { messages, system_prompt: None, max_tokens: 10, extra: args.get_json("extra") };
    format_answer(client::sample(get_question_key(args), &request))
}
