//! `client`: questions to the user and the client's model, answered by replay.

use serde_json::Value;
use wasmtime::Result;

use crate::model::{Answer, Content, ElicitationResult, HOST_QUESTION_KEY_PREFIX, Media, Question, QuestionKind, Role};
use crate::permissions::Access;
use crate::sandbox::bindings::toolpen::plugin::client::{self, Unanswered};
use crate::sandbox::bindings::toolpen::plugin::types;
use crate::sandbox::denial::Denial;
use crate::sandbox::guests::GuestValueLifter;
use crate::sandbox::questions::{self, MAX_QUESTIONS_PER_CALL, MAX_SAMPLING_REQUEST_BYTES, QuestionRefusal};
use crate::sandbox::store_data::StoreData;

const MAX_QUESTION_KEY_LENGTH: usize = 128;

type QuestionResult<T> = Result<Result<T, Unanswered>>;

fn refuse_question<T>(reason: impl Into<String>) -> QuestionResult<T> {
    Ok(Err(Unanswered::Refused(reason.into())))
}

impl StoreData {
    /// Returns the answer for `key`, or else records the question for the next round.
    fn get_answer_or_ask<T>(
        &mut self,
        key: String,
        kind: QuestionKind,
        question: Question,
        read: impl FnOnce(&Answer) -> Option<T>,
    ) -> QuestionResult<T> {
        if key.is_empty() || key.len() > MAX_QUESTION_KEY_LENGTH || key.starts_with(HOST_QUESTION_KEY_PREFIX) {
            return refuse_question(format!(
                "A question's key has 1 to {MAX_QUESTION_KEY_LENGTH} bytes and does not start with `{HOST_QUESTION_KEY_PREFIX}`."
            ));
        }
        let active = self.host.active_call()?;
        if let Some(answer) = active.context.answers.get(&key).and_then(read) {
            return Ok(Ok(answer));
        }
        if !active.context.capabilities.supports(kind) {
            active.unsupported_question = Some(kind);
            return Ok(Err(Unanswered::Unsupported));
        }
        if active.context.question_count + active.effects.questions.len() >= MAX_QUESTIONS_PER_CALL {
            return refuse_question(format!("A call can ask at most {MAX_QUESTIONS_PER_CALL} questions."));
        }
        active.effects.questions.insert(key, question);
        Ok(Err(Unanswered::Pending))
    }

    fn report_refusal<T>(&mut self, refusal: QuestionRefusal) -> QuestionResult<T> {
        match refusal {
            QuestionRefusal::Invalid(reason) => refuse_question(reason),
            QuestionRefusal::Denied(denial) => refuse_question(self.host.deny(denial)?),
        }
    }

    fn record_permission_use(&mut self, label: &str) -> Result<()> {
        self.host.active_call()?.context.audit.iter().for_each(|audit| audit.record_permission_use(label));
        Ok(())
    }
}

fn lower_elicitation_result(answer: &Answer) -> Option<client::Reply> {
    let Answer::Elicitation(reply) = answer else { return None };
    Some(match reply {
        ElicitationResult::Accepted(fields) => client::Reply::Accepted(Value::from(fields.clone()).to_string()),
        ElicitationResult::Declined => client::Reply::Declined,
        ElicitationResult::Cancelled => client::Reply::Cancelled,
    })
}

impl client::Host for StoreData {
    fn can(&mut self) -> Result<client::Abilities> {
        let call = &self.host.active_call()?.context;
        let (can, permissions) = (call.capabilities, &call.policy.permissions);
        let abilities = [
            (can.form, client::Abilities::FORM),
            (can.url && permissions.host_rules().next().is_some(), client::Abilities::URL),
            (can.sampling && permissions.allows_sampling(), client::Abilities::SAMPLING),
            (can.roots && permissions.file_access().is_some(), client::Abilities::ROOTS),
        ];
        Ok(abilities.into_iter().filter(|(has, _)| *has).fold(client::Abilities::empty(), |all, (_, one)| all | one))
    }

    fn ask_form(&mut self, key: String, message: String, schema: String) -> QuestionResult<client::Reply> {
        let context = &self.host.active_call()?.context;
        let checked =
            questions::build_form_question(&context.policy, &message, &schema).and_then(|(question, form)| {
                context.answers.get(&key).map_or(Ok(()), |answer| form.check_answer(answer)).map(|()| question)
            });
        let question = match checked {
            Ok(question) => question,
            Err(refusal) => return self.report_refusal(refusal),
        };
        self.get_answer_or_ask(key, QuestionKind::Form, question, lower_elicitation_result)
    }

    fn ask_url(&mut self, key: String, message: String, url: String) -> QuestionResult<client::Reply> {
        let context = &self.host.active_call()?.context;
        let question = match questions::build_url_question(&context.policy, &message, &url, context.audit.as_ref()) {
            Ok(question) => question,
            Err(refusal) => return self.report_refusal(refusal),
        };
        self.get_answer_or_ask(key, QuestionKind::Url, question, lower_elicitation_result)
    }

    fn sample(&mut self, key: String, request: client::SamplingRequest) -> QuestionResult<client::Sampled> {
        if !self.host.active_call()?.context.policy.permissions.allows_sampling() {
            return refuse_question(self.host.deny(Denial::Sampling)?);
        }
        self.record_permission_use("sampling")?;
        let client::SamplingRequest { messages, system_prompt, max_tokens, extra } = request;
        let other_bytes = [&system_prompt, &extra].into_iter().flatten().map(String::len).sum();
        let messages = MAX_SAMPLING_REQUEST_BYTES
            .checked_sub(other_bytes)
            .and_then(|left| GuestValueLifter::new(left).lift_messages(messages).ok());
        let messages = match questions::check_sampling_messages(messages) {
            Ok(messages) => messages,
            Err(refusal) => return self.report_refusal(refusal),
        };
        let options = match extra.map(|json| serde_json::from_str(&json)).transpose() {
            Ok(options) => options.unwrap_or_default(),
            Err(error) => {
                return refuse_question(format!("The sampling request's extra fields are not valid: {error}."));
            }
        };
        self.get_answer_or_ask(
            key,
            QuestionKind::Sampling,
            Question::Sampling { messages, system_prompt, max_tokens, options },
            lower_sampling_result,
        )
    }

    fn roots(&mut self, key: String) -> QuestionResult<Vec<client::Root>> {
        if self.host.active_call()?.context.policy.permissions.file_access().is_none() {
            return refuse_question(self.host.deny(Denial::Files(Access::Read))?);
        }
        self.record_permission_use("roots")?;
        self.get_answer_or_ask(key, QuestionKind::Roots, Question::Roots, |answer| {
            let Answer::Roots(roots) = answer else { return None };
            Some(roots.iter().map(|root| client::Root { uri: root.uri.clone(), name: root.name.clone() }).collect())
        })
    }
}

fn lower_sampling_result(answer: &Answer) -> Option<client::Sampled> {
    let Answer::Sampled { message, model, stop_reason } = answer else { return None };
    let media =
        |media: &Media| types::Media { data: media.data.clone(), mime_type: media.mime_type.clone(), extra: None };
    let content = match &message.content {
        Content::Text { text, .. } => types::Content::Text(types::Text { text: text.clone(), extra: None }),
        Content::Image(image) => types::Content::Image(media(image)),
        Content::Audio(audio) => types::Content::Audio(media(audio)),
        Content::Embedded(_) | Content::Link(_) => return None,
    };
    let role = match message.role {
        Role::User => types::Role::User,
        Role::Assistant => types::Role::Assistant,
    };
    Some(client::Sampled {
        message: types::Message { role, content },
        model: model.clone(),
        stop_reason: stop_reason.clone(),
    })
}
