//! Downloads a response body and detects its content type.

use flate2::read::MultiGzDecoder;
use std::io::Read;
use toolpen::Result;
use toolpen::http::{Request, Url};

/// After base64 encoding, this still fits the default limit on a result's size.
const MAX_DOWNLOAD_MEGABYTES: u64 = 16;

pub struct DownloadedResponse {
    /// The final URL, after redirects.
    pub url: Url,
    pub status: u16,
    /// In lower case, with its parameters.
    pub content_type: String,
    pub body: Vec<u8>,
}

impl DownloadedResponse {
    pub fn get(url: &str) -> Result<Self> {
        let response = Request::get(url)
            .header("user-agent", concat!("toolpen-fetch/", env!("CARGO_PKG_VERSION")))
            .header("accept", "*/*")
            .header("accept-encoding", "gzip")
            .fetch()?;
        let [content_type, content_encoding, length] = ["content-type", "content-encoding", "content-length"]
            .map(|name| response.header(name).unwrap_or_default().trim().to_ascii_lowercase());
        let (url, status, limit) = (response.url, response.status, MAX_DOWNLOAD_MEGABYTES << 20);
        let build_size_error =
            || format!("{url} is larger than {MAX_DOWNLOAD_MEGABYTES} MB, this tool's download limit.").into();
        if length.parse().is_ok_and(|length: u64| length > limit) {
            return Err(build_size_error());
        }
        let reader: Box<dyn Read> = match content_encoding.as_str() {
            "gzip" | "x-gzip" if length != "0" => Box::new(MultiGzDecoder::new(response.body)),
            "br" | "zstd" | "deflate" | "compress" => {
                return Err(format!("{url} is compressed with {content_encoding}; only gzip is supported.").into());
            }
            _ => Box::new(response.body),
        };
        let mut body = Vec::new();
        reader.take(limit + 1).read_to_end(&mut body).map_err(|error| format!("Cannot read {url}: {error}."))?;
        if body.len() as u64 > limit {
            return Err(build_size_error());
        }
        Ok(Self { url, status, content_type, body })
    }

    pub fn mime_type(&self) -> &str {
        self.content_type.split(';').next().unwrap_or_default().trim()
    }

    /// The magic bytes take precedence over the header, because model APIs reject an image with the wrong type.
    /// SVG is returned as text, which every model can read.
    pub fn detect_image_type(&self) -> Option<String> {
        let mime_type = match self.body[..] {
            [0x89, b'P', b'N', b'G', ..] => "image/png",
            [0xFF, 0xD8, 0xFF, ..] => "image/jpeg",
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
            [] | [b'<', ..] => return None,
            _ => self.mime_type(),
        };
        (mime_type.starts_with("image/") && mime_type != "image/svg+xml").then(|| mime_type.into())
    }

    pub fn is_html(&self) -> bool {
        let start = self.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.body).trim_ascii_start();
        let starts_with_tag =
            |tag: &str| start.get(..tag.len()).is_some_and(|prefix| prefix.eq_ignore_ascii_case(tag.as_bytes()));
        match self.mime_type() {
            "text/html" | "application/xhtml+xml" => true,
            "" | "application/octet-stream" => starts_with_tag("<!doctype html") || starts_with_tag("<html"),
            _ => false,
        }
    }
}
