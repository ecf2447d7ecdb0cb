//! Decides the permissions of a call: it asks the user for requested ones, and removes those that were revoked.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::json;

use super::route::ResolvedCallTarget;
use super::{CallContext, CallError};
use crate::config::edit::edit_settings;
use crate::config::{Policy, revocations};
use crate::home::Home;
use crate::model::{
    Answer, CallFailureKind, ElicitationResult, HOST_QUESTION_KEY_PREFIX, Question, generate_random_token,
};
use crate::permissions::{ConsentText, PermissionRequest, PermissionSet};
use crate::text::to_single_line;

const CONSENT_CHOICE_THIS_CONNECTION: &str = "this connection";
const CONSENT_CHOICE_ALWAYS: &str = "always";

/// The policy under which a call runs, and what it is derived from.
#[derive(Clone)]
pub struct CallAuthorization {
    pub policy: Arc<Policy>,
    /// The plugin's policy in the catalog when `policy` was decided.
    catalog_policy: Arc<Policy>,
    /// If the user's consent added permissions, the plugin's revocation marker at that time.
    revocation_marker: Option<Vec<u8>>,
}

impl CallAuthorization {
    pub fn from_catalog(policy: &Arc<Policy>) -> Self {
        Self { policy: policy.clone(), catalog_policy: policy.clone(), revocation_marker: None }
    }

    fn is_consent_revoked(&self, home: &Home) -> bool {
        let is_current = |marker: &Vec<u8>| {
            revocations::read_revocation_marker(home, &self.policy.name).is_ok_and(|now| now == *marker)
        };
        !self.revocation_marker.as_ref().is_none_or(is_current)
    }
}

/// One connection's consent by plugin name. Concurrent calls share one question.
#[derive(Default)]
pub struct ConsentsByPlugin(Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<PermissionConsent>>>>>);

/// It is valid for one build under one set of settings.
struct PermissionConsent {
    catalog_policy: Arc<Policy>,
    /// Part of the question's key, so that only a client that was shown this question can answer it.
    token: String,
    decision: Option<CallAuthorization>,
}

/// Asks the user of a local client for the permissions that the plugin requests and lacks.
pub async fn obtain_consent(
    context: &mut CallContext<'_>,
    target: &ResolvedCallTarget<'_>,
) -> Result<CallAuthorization, CallError> {
    let policy = &target.plugin.policy;
    // The loader has already reduced the permissions of a server that it describes.
    if target.route.is_none() && !target.plugin.listing().is_server {
        return Ok(CallAuthorization::from_catalog(&Arc::new(Policy {
            permissions: Default::default(),
            ..(**policy).clone()
        })));
    }
    if !context.caller.is_local || list_grantable_permission_requests(policy).next().is_none() {
        return Ok(CallAuthorization::from_catalog(policy));
    }
    Box::pin(get_or_ask_consent(context, policy)).await
}

/// A permission that needs a value is never granted this way, so that no secret passes through a client.
fn list_grantable_permission_requests(policy: &Policy) -> impl Iterator<Item = &PermissionRequest> {
    policy.list_undecided_requests().filter(|request| !request.permission.needs_value())
}

async fn get_or_ask_consent(
    context: &mut CallContext<'_>,
    policy: &Arc<Policy>,
) -> Result<CallAuthorization, CallError> {
    let home = &context.services.home;
    let slot = context.caller.consents.0.lock().entry(policy.name.clone()).or_default().clone();
    let mut slot = slot.lock().await;
    slot.take_if(|consent| {
        !Arc::ptr_eq(&consent.catalog_policy, policy)
            || consent.decision.as_ref().is_some_and(|decision| decision.is_consent_revoked(home))
    });
    let consent = slot.get_or_insert_with(|| PermissionConsent {
        catalog_policy: policy.clone(),
        token: generate_random_token(),
        decision: None,
    });
    if consent.decision.is_some() || !context.client.get_capabilities().form {
        return Ok(consent.decision.clone().unwrap_or_else(|| CallAuthorization::from_catalog(policy)));
    }

    let key = format!("{HOST_QUESTION_KEY_PREFIX}/consent/{}", consent.token);
    if !context.client.get_answers().0.contains_key(&key) {
        match context.client.ask([(key.clone(), build_consent_question(policy))].into()).await {
            // A client that fails to ask is not asked again, and the call's error gives the command.
            Ok(()) | Err(CallError::Failed(_)) => {}
            Err(error) => return Err(error),
        }
    }
    let choice = match context.client.get_answers().0.remove(&key) {
        Some(Answer::Elicitation(ElicitationResult::Accepted(mut fields))) => fields.remove("allow"),
        _ => None,
    };
    let decision = match choice.as_ref().and_then(|choice| choice.as_str()) {
        Some(CONSENT_CHOICE_THIS_CONNECTION) => add_consented_permissions(policy, home),
        Some(CONSENT_CHOICE_ALWAYS) => {
            add_consented_permissions(policy, home).and_then(|it| save_consent(policy, home).map(|()| it))
        }
        _ => Ok(CallAuthorization::from_catalog(policy)),
    };
    let decision = decision
        .map_err(|error| CallFailureKind::Failed.with_message(format!("The grant was not made: {error:#}.")))?;
    Ok(consent.decision.insert(decision).clone())
}

fn build_consent_question(policy: &Policy) -> Question {
    let requests: Vec<_> = list_grantable_permission_requests(policy).cloned().collect();
    let ConsentText { heading, rows, warnings } = policy.build_consent_text(&requests, &[]);
    let format_row = |[permission, remark]: [String; 2]| {
        to_single_line(&if remark.is_empty() { format!("- {permission}") } else { format!("- {permission}: {remark}") })
    };
    let lines = [format!("toolpen: allow this? {heading}")].into_iter().chain(rows.into_iter().map(format_row));
    let allow = json!({ "type": "string", "title": "Allow", "enum": [CONSENT_CHOICE_THIS_CONNECTION, CONSENT_CHOICE_ALWAYS, "no"] });
    let schema = json!({ "type": "object", "properties": { "allow": allow }, "required": ["allow"] });
    Question::Form { message: lines.chain(warnings).collect::<Vec<_>>().join("\n"), schema }
}

/// Adds every permission that [`build_consent_question`] names.
fn add_consented_permissions(catalog_policy: &Arc<Policy>, home: &Home) -> Result<CallAuthorization> {
    let revocation_marker = Some(revocations::read_revocation_marker(home, &catalog_policy.name)?);
    let mut policy = (**catalog_policy).clone();
    policy.settings.sha256 = Some(policy.digest);
    policy.resolve_permissions(home)?;
    list_grantable_permission_requests(catalog_policy)
        .for_each(|it| policy.permissions.insert(it.permission.clone(), None));
    Ok(CallAuthorization { policy: policy.into(), catalog_policy: catalog_policy.clone(), revocation_marker })
}

fn save_consent(policy: &Policy, home: &Home) -> Result<()> {
    let permissions: PermissionSet =
        list_grantable_permission_requests(policy).map(|it| (it.permission.clone(), None)).collect();
    edit_settings(home, |editor| {
        editor.ensure_unchanged(&policy.name, &policy.settings)?;
        editor.grant(&policy.name, policy.digest, &permissions);
        Ok(())
    })?
}

/// Runs directly before a plugin starts, so that no call starts with a permission after `toolpen revoke` or
/// `toolpen remove` has returned, however long it has waited.
pub async fn apply_permission_revocations(context: &CallContext<'_>, authorization: &mut CallAuthorization) {
    if authorization.policy.permissions.is_empty() {
        return;
    }
    let (home, registry) = (&context.services.home, &context.services.registry);
    if registry.have_settings_changed() {
        Box::pin(registry.rescan()).await;
    }
    let (snapshot, previous) = (&registry.catalog().snapshot, &authorization.catalog_policy);
    let is_revoked = authorization.is_consent_revoked(home);
    *authorization = match snapshot.plugins.get(&previous.name).map(|plugin| &plugin.policy) {
        Some(current) if Arc::ptr_eq(current, previous) && !is_revoked => return,
        Some(current) if current.digest == previous.digest => CallAuthorization::from_catalog(current),
        // The call ends on the build that it began with, and keeps the permissions that the settings still name.
        _ => {
            let granted = snapshot.config.plugin(&previous.name).list_permissions();
            let mut policy = Policy { protected_patterns: snapshot.config.protect.clone(), ..(**previous).clone() };
            policy.permissions.retain(|permission| granted.allows(permission));
            CallAuthorization { policy: policy.into(), catalog_policy: previous.clone(), revocation_marker: None }
        }
    };
}
