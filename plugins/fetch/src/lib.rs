//! The tool and the prompt of the reference fetch server, with the same names and parameters.

mod charset;
mod download;
mod markdown;

use download::DownloadedResponse;
use toolpen::{Content, Error, Result, prompt, tool};

toolpen::plugin! {
    summary: "Gets a web page as Markdown, or any text or image from a URL.",
    asks: [toolpen::Ask::host("*", "to get the URLs that you or the model name")],
}

const MAX_RESULT_CHARS: usize = 999_999;
const MAX_ERROR_BODY_CHARS: usize = 500;

/// Gets a URL from the web. A page is converted to Markdown, without its menus. Other text and images
/// are returned unchanged. Scripts are not run. A long result is truncated and ends with the
/// start_index for the next call.
#[tool(title = "Fetch a URL", read_only, open_world)]
fn fetch(
    /// Starts with https:// or http://.
    url: String,
    /// The maximum number of characters to return.
    #[serde(default = "default_max_length")]
    #[schemars(range(min = 1, max = MAX_RESULT_CHARS))]
    max_length: usize,
    /// The index of the first character to return, as given by a truncated result.
    #[serde(default)]
    start_index: usize,
    /// Return a page's full HTML instead of Markdown.
    #[serde(default)]
    raw: bool,
) -> Result<Content> {
    let download = DownloadedResponse::get(url.trim())?;
    if download.status >= 300 {
        let error_body = DecodedBody::from_download(&download, false).map(|text| text.body).unwrap_or_default();
        let error_body: String = error_body.chars().take(MAX_ERROR_BODY_CHARS).collect();
        let message = format!("{} returned status {}.\n\n{error_body}", download.url, download.status);
        return Err(Error::failed(message.trim_end()));
    }
    if let Some(mime_type) = download.detect_image_type() {
        return Ok(Content::image(download.body, mime_type));
    }
    let DecodedBody { body, mut notes } = DecodedBody::from_download(&download, raw)?;
    let length = body.chars().count();
    let part: String = body.chars().skip(start_index).take(max_length).collect();
    let next_index = start_index.saturating_add(max_length);
    if next_index < length {
        notes.push(format!(
            "Cut at character {next_index} of {length}. For the rest, call again with start_index={next_index}."
        ));
    } else if part.is_empty() {
        notes.push(format!("No more content: there are {length} characters."));
    }
    let notes: String = notes.iter().map(|note| format!("\n\n[{note}]")).collect();
    Ok(format!("Contents of {}:\n{part}{notes}", download.url).into())
}

fn default_max_length() -> usize {
    5000
}

/// Puts a web page into the conversation, as Markdown.
#[prompt(name = "fetch", title = "Fetch a URL")]
fn fetch_prompt(url: String) -> Result<Content> {
    fetch(url, MAX_RESULT_CHARS, 0, false)
}

struct DecodedBody {
    body: String,
    /// Warnings about the decoding or conversion of `body`.
    notes: Vec<String>,
}

impl DecodedBody {
    fn from_download(download: &DownloadedResponse, raw: bool) -> Result<Self> {
        let (mut body, charset_warning) = charset::decode_body(download)?;
        let mut notes = Vec::from_iter(charset_warning);
        if !raw && download.is_html() {
            match markdown::convert_html_to_markdown(&body, &download.url) {
                Ok(markdown) => body = markdown,
                Err(cause) => notes.push(format!("This is the page's HTML, because {cause}.")),
            }
        }
        Ok(Self { body, notes })
    }
}
