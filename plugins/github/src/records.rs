//! Parses GitHub's issues, pull requests and comments, and formats their main fields as text.

use serde::Deserialize;

#[derive(Deserialize)]
struct User {
    login: String,
}

/// GitHub returns a null user for a deleted account.
fn get_user_login(user: &Option<User>) -> &str {
    user.as_ref().map_or("ghost", |user| &user.login)
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Label {
    Name(String),
    Object { name: String },
}

#[derive(Deserialize)]
struct Branch {
    label: String,
}

#[derive(Deserialize)]
pub struct PullRequestLink {
    merged_at: Option<String>,
}

/// An issue or a pull request.
#[derive(Deserialize)]
pub struct Issue {
    number: u64,
    title: String,
    state: String,
    html_url: String,
    user: Option<User>,
    created_at: String,
    body: Option<String>,
    #[serde(default)]
    labels: Vec<Label>,
    assignees: Option<Vec<User>>,
    pub comments: Option<u64>,
    /// Present if an issues endpoint returns a pull request.
    pub pull_request: Option<PullRequestLink>,
    draft: Option<bool>,
    merged_at: Option<String>,
    head: Option<Branch>,
    base: Option<Branch>,
    mergeable: Option<bool>,
    changed_files: Option<u64>,
    review_comments: Option<u64>,
}

impl Issue {
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.labels.iter().map(|(Label::Name(name) | Label::Object { name })| name.as_str())
    }

    pub fn format_summary(&self) -> String {
        let is_merged =
            self.merged_at.is_some() || self.pull_request.as_ref().is_some_and(|link| link.merged_at.is_some());
        let format_list =
            |label: &str, names: Vec<&str>| (!names.is_empty()).then(|| format!("{label} {}", names.join(", ")));
        let format_count =
            |label: &str, count: Option<u64>| Some(format!("{label}: {}", count.filter(|&count| count > 0)?));
        let attributes = [
            Some(if is_merged { "merged".into() } else { self.state.clone() }),
            (self.draft == Some(true)).then(|| "draft".into()),
            Some(format!("by {} at {}", get_user_login(&self.user), self.created_at)),
            self.head
                .as_ref()
                .zip(self.base.as_ref())
                .map(|(head, base)| format!("{} into {}", head.label, base.label)),
            (self.mergeable == Some(false)).then(|| "has conflicts".into()),
            format_list("labels:", self.labels().collect()),
            format_list("assigned to", self.assignees.iter().flatten().map(|user| user.login.as_str()).collect()),
            format_count("comments", self.comments),
            format_count("review comments", self.review_comments),
            format_count("changed files", self.changed_files),
        ];
        let attributes: Vec<_> = attributes.into_iter().flatten().collect();
        format!("#{} {}\n{}\n{}", self.number, self.title, attributes.join("; "), self.html_url)
    }

    pub fn format_details(&self) -> String {
        format!("{}\n\n{}", self.format_summary(), self.body.as_deref().unwrap_or("(No description.)"))
    }
}

/// A comment in the conversation, a review, or a review's comment on a line.
#[derive(Deserialize)]
pub struct Comment {
    pub html_url: String,
    user: Option<User>,
    body: Option<String>,
    #[serde(alias = "submitted_at")]
    created_at: Option<String>,
    state: Option<String>,
    path: Option<String>,
    line: Option<u64>,
}

impl Comment {
    pub fn format_details(&self) -> String {
        let details = [
            self.created_at.as_ref().map(|time| format!(" at {time}")),
            self.state.as_ref().map(|state| format!(": {state}")),
            self.path.as_ref().map(|path| format!(" on {path}")),
            self.line.map(|line| format!(":{line}")),
        ];
        let details: String = details.into_iter().flatten().collect();
        format!("--- {}{details}\n{}", get_user_login(&self.user), self.body.as_deref().unwrap_or_default())
    }
}

#[derive(Deserialize)]
pub struct ChangedFile {
    filename: String,
    previous_filename: Option<String>,
    status: String,
    additions: u64,
    deletions: u64,
    patch: Option<String>,
}

impl ChangedFile {
    pub fn format_details(&self) -> String {
        let Self { filename, status, additions, deletions, .. } = self;
        let from = self.previous_filename.as_ref().map(|name| format!(" from {name}")).unwrap_or_default();
        let patch = self.patch.as_deref().unwrap_or("(No diff: the file is binary, too large or only renamed.)");
        format!("--- {filename}: {status}{from}, +{additions} -{deletions}\n{patch}")
    }
}

/// Formats each record as one paragraph.
pub fn format_records_as_paragraphs<T>(records: &[T], format_record: impl Fn(&T) -> String) -> String {
    if records.is_empty() { "None.".into() } else { records.iter().map(format_record).collect::<Vec<_>>().join("\n\n") }
}
