//! Decodes a response body with its declared charset.

use crate::download::DownloadedResponse;
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use htmd::HtmlToMarkdown;
use htmd::node::Node;
use toolpen::Result;

/// The number of bytes searched for a charset declaration. Many pages declare it after the standard's 1 KB.
const CHARSET_PRESCAN_BYTES: usize = 16 << 10;

/// Returns the text, and a warning if some characters may be decoded incorrectly.
pub fn decode_body(download: &DownloadedResponse) -> Result<(String, Option<String>)> {
    let body = &download.body;
    let declared = (Encoding::for_bom(body).map(|(encoding, _)| encoding))
        .or_else(|| parse_encoding_parameter(&download.content_type, "charset"))
        .or_else(|| find_document_encoding(download));
    // windows-1252 is also the browsers' fallback.
    let encoding = declared.unwrap_or_else(|| if str::from_utf8(body).is_ok() { UTF_8 } else { WINDOWS_1252 });
    let (text, has_errors) = encoding.decode_with_bom_removal(body);
    if text.starts_with("%PDF-") || (!download.is_html() && text.contains('\0')) {
        let (url, size) = (&download.url, body.len());
        let kind = Some(download.mime_type()).filter(|kind| !kind.is_empty()).unwrap_or("no content type");
        return Err(format!("{url} is a binary file ({kind}, {size} bytes). Only text and images can be read.").into());
    }
    let warning = if has_errors {
        Some(format!(
            "Some bytes are not valid in the declared charset, {}, and are shown as \u{fffd}.",
            encoding.name()
        ))
    } else {
        (declared.is_none() && encoding != UTF_8)
            .then(|| "The text is not UTF-8 and declares no known charset. It was read as windows-1252.".into())
    };
    Ok((text.into_owned(), warning))
}

/// Returns the encoding named by an HTML `<meta>` element or an XML declaration.
fn find_document_encoding(download: &DownloadedResponse) -> Option<&'static Encoding> {
    let head = String::from_utf8_lossy(&download.body[..download.body.len().min(CHARSET_PRESCAN_BYTES)]);
    let find_in_meta = || {
        let tree = HtmlToMarkdown::new().html_to_tree(&head).ok()?;
        parse_meta_encoding(&tree.root().find(|node| parse_meta_encoding(node).is_some())?)
    };
    let find_in_xml_declaration =
        || parse_encoding_parameter(head.strip_prefix("<?xml")?.split_once("?>")?.0, "encoding");
    // A document whose declaration is readable as ASCII is not UTF-16, even if it declares that.
    download.is_html().then(find_in_meta).flatten().or_else(find_in_xml_declaration).map(Encoding::output_encoding)
}

fn parse_meta_encoding(node: &Node) -> Option<&'static Encoding> {
    node.tag_name().filter(|&tag| tag == "meta")?;
    if let Some(label) = node.attr("charset") {
        return Encoding::for_label_no_replacement(label.as_bytes());
    }
    node.attr("http-equiv").filter(|header| header.eq_ignore_ascii_case("content-type"))?;
    parse_encoding_parameter(&node.attr("content")?.to_ascii_lowercase(), "charset")
}

/// Returns the encoding named after `parameter=` in `text`, with or without quotes.
fn parse_encoding_parameter(text: &str, parameter: &str) -> Option<&'static Encoding> {
    let value = text.split_once(parameter)?.1.trim_start().strip_prefix('=')?;
    let label = value.split(['"', '\'', ' ', ';', ',']).find(|word| !word.is_empty())?;
    Encoding::for_label_no_replacement(label.as_bytes())
}
