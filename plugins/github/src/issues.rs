//! The tools that list and read issues and pull requests.

use crate::api::GitHubEndpoint;
use crate::cursor::PaginationCursor;
use crate::records::{ChangedFile, Comment, Issue, format_records_as_paragraphs};
use toolpen::{Result, tool};

#[toolpen::data]
#[derive(Default, PartialEq)]
#[serde(rename_all = "snake_case")]
enum IssueKind {
    #[default]
    Issues,
    PullRequests,
}

#[toolpen::data]
#[derive(Default)]
#[serde(rename_all = "snake_case")]
enum StateFilter {
    #[default]
    Open,
    Closed,
    All,
}

/// Lists a repository's issues or pull requests, newest first. To filter by label, author or words, use
/// search.
#[tool(title = "List issues or pull requests", read_only, open_world)]
fn list_issues(
    /// As owner/name.
    repo: String,
    #[serde(default)] kind: IssueKind,
    #[serde(default)] state: StateFilter,
    /// The cursor at the end of the previous result, to get the next page.
    #[serde(default)]
    cursor: String,
) -> Result<String> {
    let mut cursor = PaginationCursor::parse(&cursor)?;
    let state = match state {
        StateFilter::Open => "open",
        StateFilter::Closed => "closed",
        StateFilter::All => "all",
    };
    let list = GitHubEndpoint::in_repository(&repo, if kind == IssueKind::Issues { "issues" } else { "pulls" })?;
    let mut issues: Vec<Issue> = cursor.fetch_page(list.with_query("state", state))?;
    // GitHub lists pull requests among the issues.
    issues.retain(|issue| issue.pull_request.is_none());
    if issues.is_empty() && cursor.has_next_page() {
        return Ok(cursor.paginate_text("None on this page."));
    }
    Ok(cursor.paginate_text(&format_records_as_paragraphs(&issues, Issue::format_summary)))
}

#[toolpen::data]
#[derive(Default)]
#[serde(rename_all = "snake_case")]
enum IssuePart {
    #[default]
    Conversation,
    Diff,
    Reviews,
    ReviewComments,
}

/// Reads an issue or a pull request: its state, description and comments. Of a pull request it can
/// also read the diff, the reviews, or the reviewers' comments on lines.
#[tool(title = "Read an issue or pull request", read_only, open_world)]
fn read_issue(
    /// As owner/name.
    repo: String,
    #[schemars(range(min = 1))] number: u64,
    /// An issue has only a conversation.
    #[serde(default)]
    part: IssuePart,
    /// The cursor at the end of the previous result, to get the next page.
    #[serde(default)]
    cursor: String,
) -> Result<String> {
    let mut cursor = PaginationCursor::parse(&cursor)?;
    let list = |name: &str| GitHubEndpoint::in_repository(&repo, &format!("pulls/{number}/{name}"));
    let text = match part {
        IssuePart::Conversation => read_issue_conversation(&repo, number, &mut cursor)?,
        IssuePart::Diff => {
            format_records_as_paragraphs(&cursor.fetch_page::<Vec<_>>(list("files")?)?, ChangedFile::format_details)
        }
        IssuePart::Reviews => {
            format_records_as_paragraphs(&cursor.fetch_page::<Vec<_>>(list("reviews")?)?, Comment::format_details)
        }
        IssuePart::ReviewComments => {
            format_records_as_paragraphs(&cursor.fetch_page::<Vec<_>>(list("comments")?)?, Comment::format_details)
        }
    };
    Ok(cursor.paginate_text(&text))
}

fn read_issue_conversation(repo: &str, number: u64, cursor: &mut PaginationCursor) -> Result<String> {
    let endpoint = |path: String| GitHubEndpoint::in_repository(repo, &path);
    let mut parts = Vec::new();
    if cursor.is_on_first_page() {
        let mut issue: Issue = endpoint(format!("issues/{number}"))?.get()?.json()?;
        if issue.pull_request.is_some() {
            issue = endpoint(format!("pulls/{number}"))?.get()?.json()?;
        }
        if issue.comments == Some(0) {
            return Ok(issue.format_details());
        }
        parts.push(issue.format_details());
    }
    let comments: Vec<Comment> = cursor.fetch_page(endpoint(format!("issues/{number}/comments"))?)?;
    parts.extend(comments.iter().map(Comment::format_details));
    Ok(parts.join("\n\n"))
}
