//! The tool that searches.

use crate::api::GitHubEndpoint;
use crate::cursor::PaginationCursor;
use crate::records::{Issue, format_records_as_paragraphs};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toolpen::{Result, tool};

/// GitHub's limit on the results of one search.
const MAX_SEARCH_RESULTS: u64 = 1000;

#[toolpen::data]
#[serde(rename_all = "snake_case")]
enum SearchKind {
    Repositories,
    Code,
    Issues,
    PullRequests,
}

/// Searches GitHub for repositories, code, issues or pull requests. Code is searched on default
/// branches only.
#[tool(title = "Search GitHub", read_only, open_world)]
fn search(
    kind: SearchKind,
    /// Words and GitHub's qualifiers, such as repo:owner/name, language:rust, path:src, label:bug,
    /// author:name or is:open.
    #[schemars(length(min = 1))]
    query: String,
    /// Highest first: stars, forks or updated for repositories; comments, created or updated for issues
    /// and pull requests. By default, the best match comes first.
    #[serde(default)]
    sort: String,
    /// The cursor at the end of the previous result, to get the next page.
    #[serde(default)]
    cursor: String,
) -> Result<String> {
    let cursor = PaginationCursor::parse(&cursor)?;
    let endpoint = |kind: &str, qualifier: &str| {
        GitHubEndpoint::search(kind)
            .map(|search| search.with_query("q", &[qualifier, &query].concat()).with_query("sort", &sort))
    };
    match kind {
        SearchKind::Repositories => {
            run_github_search(cursor, endpoint("repositories", "")?, Repository::format_summary)
        }
        SearchKind::Code => run_github_search(
            cursor,
            endpoint("code", "")?.with_media_type("application/vnd.github.text-match+json"),
            CodeMatch::format_summary,
        ),
        SearchKind::Issues => run_github_search(cursor, endpoint("issues", "is:issue ")?, Issue::format_summary),
        SearchKind::PullRequests => {
            run_github_search(cursor, endpoint("issues", "is:pull-request ")?, Issue::format_summary)
        }
    }
}

#[derive(Deserialize)]
struct SearchResults<T> {
    total_count: u64,
    incomplete_results: bool,
    items: Vec<T>,
}

fn run_github_search<T: DeserializeOwned>(
    mut cursor: PaginationCursor,
    search: GitHubEndpoint,
    format_item: fn(&T) -> String,
) -> Result<String> {
    let SearchResults { total_count, incomplete_results, items } = cursor.fetch_page(search)?;
    let mut text = format!("Matches: {total_count}.");
    if total_count > MAX_SEARCH_RESULTS {
        text.push_str(&format!(" GitHub gives only the first {MAX_SEARCH_RESULTS}."));
    }
    if incomplete_results {
        text.push_str(" GitHub ran out of time, so some may be missing. A narrower query may find them.");
    }
    if !items.is_empty() {
        text.extend(["\n\n", &format_records_as_paragraphs(&items, format_item)]);
    }
    Ok(cursor.paginate_text(&text))
}

#[derive(Deserialize)]
struct Repository {
    full_name: String,
    description: Option<String>,
    language: Option<String>,
    stargazers_count: Option<u64>,
    pushed_at: Option<String>,
    archived: Option<bool>,
}

impl Repository {
    fn format_summary(&self) -> String {
        let attributes = [
            self.stargazers_count.map(|stars| format!("stars: {stars}")),
            self.language.clone(),
            self.pushed_at.as_ref().map(|time| format!("pushed at {time}")),
            (self.archived == Some(true)).then(|| "archived".into()),
        ];
        let attributes = attributes.into_iter().flatten().collect::<Vec<_>>().join("; ");
        format!("{} ({attributes})\n{}", self.full_name, self.description.as_deref().unwrap_or_default())
            .trim_end()
            .into()
    }
}

#[derive(Deserialize)]
struct CodeMatch {
    path: String,
    repository: Repository,
    #[serde(default)]
    text_matches: Vec<TextMatch>,
}

#[derive(Deserialize)]
struct TextMatch {
    #[serde(default)]
    fragment: String,
}

impl CodeMatch {
    fn format_summary(&self) -> String {
        let fragments: Vec<_> = self.text_matches.iter().map(|text_match| text_match.fragment.as_str()).collect();
        format!("--- {}: {}\n{}", self.repository.full_name, self.path, fragments.join("\n…\n"))
    }
}
