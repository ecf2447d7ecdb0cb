//! The tools that write. What they create is visible to everyone who can see the repository.

use crate::api::GitHubEndpoint;
use crate::records::{Comment, Issue};
use serde::Deserialize;
use toolpen::{Result, json, tool};

/// Opens an issue in the user's name, which notifies the repository's watchers. Search for a
/// duplicate first.
#[tool(title = "Open an issue", read_only = false, destructive = false, idempotent = false, open_world)]
fn create_issue(
    /// As owner/name.
    repo: String,
    #[schemars(length(min = 1))] title: String,
    /// Markdown.
    #[serde(default)]
    body: String,
    #[serde(default)] labels: Vec<String>,
) -> Result<String> {
    let fields = json!({ "title": title, "body": body, "labels": labels });
    let issue: Issue = GitHubEndpoint::in_repository(&repo, "issues")?.post(&fields)?;
    let were_labels_dropped = !labels.is_empty() && issue.labels().next().is_none();
    let note =
        if were_labels_dropped { "\n\n[GitHub left out the labels: setting them needs push access.]" } else { "" };
    Ok(format!("Opened {}{note}", issue.format_summary()))
}

/// Opens a pull request in the user's name, from a branch that has been pushed.
#[tool(title = "Open a pull request", read_only = false, destructive = false, idempotent = false, open_world)]
fn create_pull_request(
    /// As owner/name.
    repo: String,
    #[schemars(length(min = 1))] title: String,
    /// The branch with the changes; in a fork, as user:branch.
    head: String,
    /// The branch to merge into. Defaults to the default branch.
    #[serde(default)]
    mut base: String,
    /// Markdown.
    #[serde(default)]
    body: String,
    #[serde(default)] draft: bool,
) -> Result<String> {
    #[derive(Deserialize)]
    struct RepositorySettings {
        default_branch: String,
    }
    if base.is_empty() {
        base = GitHubEndpoint::in_repository(&repo, "")?.get()?.json::<RepositorySettings>()?.default_branch;
    }
    let fields = json!({ "title": title, "head": head, "base": base, "body": body, "draft": draft });
    Ok(format!("Opened {}", GitHubEndpoint::in_repository(&repo, "pulls")?.post::<Issue>(&fields)?.format_summary()))
}

/// Adds a comment in the user's name to the conversation of an issue or a pull request.
#[tool(title = "Comment", read_only = false, destructive = false, idempotent = false, open_world)]
fn add_comment(
    /// As owner/name.
    repo: String,
    #[schemars(range(min = 1))] number: u64,
    /// Markdown.
    #[schemars(length(min = 1))]
    body: String,
) -> Result<String> {
    let comments = GitHubEndpoint::in_repository(&repo, &format!("issues/{number}/comments"))?;
    Ok(format!("Commented: {}", comments.post::<Comment>(&json!({ "body": body }))?.html_url))
}
