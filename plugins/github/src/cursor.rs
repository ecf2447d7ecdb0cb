//! Pagination cursors: one of GitHub's pages, and a byte offset in the text formatted from it.

use crate::api::GitHubEndpoint;
use serde::de::DeserializeOwned;
use toolpen::http::Url;
use toolpen::{Error, Result};
use url::form_urlencoded::{Serializer, parse};

const MAX_RESULT_BYTES: usize = 64 << 10;

/// GitHub's pagination parameters. A cursor cannot set any other parameter, or change the URL.
const PAGINATION_PARAMETERS: [&str; 4] = ["page", "before", "after", "since"];

type QueryParameters = Vec<(String, String)>;

/// Serialized as a query string, such as `page=2&offset=65500`.
#[derive(Default)]
pub struct PaginationCursor {
    page: QueryParameters,
    offset: usize,
    next_page: Option<QueryParameters>,
}

impl PaginationCursor {
    pub fn parse(text: &str) -> Result<Self> {
        let build_cursor_error =
            || Error::bad_arguments("The argument is not a cursor. Copy cursor from the end of a result, or omit it.");
        let mut cursor = Self::default();
        for (name, value) in parse(text.as_bytes()).into_owned() {
            match name.as_str() {
                "offset" => cursor.offset = value.parse().map_err(|_| build_cursor_error())?,
                paging if PAGINATION_PARAMETERS.contains(&paging) => cursor.page.push((name, value)),
                _ => return Err(build_cursor_error()),
            }
        }
        Ok(cursor)
    }

    pub fn is_on_first_page(&self) -> bool {
        self.page.is_empty()
    }

    pub fn has_next_page(&self) -> bool {
        self.next_page.is_some()
    }

    /// Fetches this page of `list`, and reads the next page's parameters from the `link` header.
    pub fn fetch_page<T: DeserializeOwned>(&mut self, list: GitHubEndpoint) -> Result<T> {
        let response = self.page.iter().fold(list, |list, (name, value)| list.with_query(name, value)).get()?;
        self.next_page = response.header("link").and_then(parse_next_page);
        response.json()
    }

    /// Returns `text` from the cursor's offset up to the size limit, followed by the next cursor if there is more.
    pub fn paginate_text(self, text: &str) -> String {
        let start = text.floor_char_boundary(self.offset);
        let mut part = &text[start..text.floor_char_boundary(start + MAX_RESULT_BYTES)];
        let mut next = self.next_page;
        if start + part.len() < text.len() {
            part = part.rfind('\n').filter(|&end| end > MAX_RESULT_BYTES / 2).map_or(part, |end| &part[..=end]);
            next = Some([self.page, vec![("offset".into(), (start + part.len()).to_string())]].concat());
        }
        let Some(next) = next else { return part.into() };
        let next = Serializer::new(String::new()).extend_pairs(next).finish();
        format!("{part}\n\n[There is more. Call again with the same arguments and cursor=\"{next}\".]")
    }
}

/// A URL may contain commas, so the header is split at the angle brackets around each URL.
fn parse_next_page(link: &str) -> Option<QueryParameters> {
    let mut links = link.split('<').filter_map(|link| link.split_once('>'));
    let (url, _) = links.find(|(_, relation)| relation.contains("rel=\"next\""))?;
    let url = Url::parse(url).ok()?;
    Some(url.query_pairs().into_owned().filter(|(name, _)| PAGINATION_PARAMETERS.contains(&name.as_str())).collect())
}
