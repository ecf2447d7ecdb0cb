//! Converts the main content of an HTML page to Markdown.

mod boilerplate;
mod elements;

use boilerplate::{BOILERPLATE_CANDIDATE_TAGS, is_boilerplate, is_in_boilerplate, is_main_element};
use elements::{convert_link_to_markdown, convert_table_to_markdown};
use htmd::element_handler::Handlers;
use htmd::node::Node;
use htmd::options::{BulletListMarker, NestingDepthLimit, Options};
use htmd::{Element, HtmlToMarkdown};
use toolpen::http::Url;

/// These keep a page's tree within the default memory limit, and its conversion within the stack.
const MAX_HTML_TAG_COUNT: usize = 400_000;
const MAX_HTML_NESTING_DEPTH: usize = 400;

const SKIPPED_HTML_TAGS: [&str; 9] =
    ["head", "script", "style", "template", "svg", "iframe", "select", "noembed", "title"];

/// Returns the Markdown, or the reason why `html` cannot be converted.
pub fn convert_html_to_markdown(html: &str, url: &Url) -> Result<String, String> {
    if html.matches('<').count() > MAX_HTML_TAG_COUNT {
        return Err(format!("it has more than {MAX_HTML_TAG_COUNT} tags"));
    }
    let to_depth_error = |_| format!("its tags are nested more than {MAX_HTML_NESTING_DEPTH} deep");
    let tree = HtmlToMarkdown::builder().scripting_enabled(false).build().html_to_tree(html).map_err(to_depth_error)?;
    let root = tree.root();
    let base = root.find(|node| has_any_tag_name(node, &["base"])).and_then(|base| url.join(&base.attr("href")?).ok());
    let base = base.as_ref().unwrap_or(url);
    let main = root.find(|node| is_main_element(node) && node.attr("hidden").is_none());

    // An empty result means unconventional markup, so retry with the whole document, then with its boilerplate.
    for (subtree, skip_boilerplate) in main.iter().map(|main| (main, true)).chain([(&root, true), (&root, false)]) {
        let markdown = build_markdown_converter(base, skip_boilerplate).convert(subtree).map_err(to_depth_error)?;
        if !markdown.trim().is_empty() {
            let has_heading =
                subtree.find(|node| has_any_tag_name(node, &["h1"]) && !is_in_boilerplate(node)).is_some();
            let heading = find_page_title(&root).filter(|_| !has_heading).map(|title| format!("# {title}\n\n"));
            return Ok(heading.unwrap_or_default() + markdown.trim());
        }
    }
    Err("it has no text; it may need a browser to run its scripts".into())
}

fn build_markdown_converter(base: &Url, skip_boilerplate: bool) -> HtmlToMarkdown {
    let base = base.clone();
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        bare_pre_as_code_block: true,
        nesting_depth_limit: NestingDepthLimit::Error(MAX_HTML_NESTING_DEPTH),
        ..Options::default()
    };
    HtmlToMarkdown::builder()
        .options(options)
        .skip_tags(SKIPPED_HTML_TAGS.into())
        .add_handler(vec!["a", "img"], move |handlers: &dyn Handlers, element: &Element| {
            convert_link_to_markdown(handlers, element, &base)
        })
        .add_handler(vec!["table"], convert_table_to_markdown)
        .add_handler(BOILERPLATE_CANDIDATE_TAGS.into(), move |handlers: &dyn Handlers, element: &Element| {
            if skip_boilerplate && is_boilerplate(element.node) { None } else { handlers.fallback(element) }
        })
        .build()
}

fn has_any_tag_name(node: &Node, tags: &[&str]) -> bool {
    node.tag_name().is_some_and(|tag| tags.contains(&tag))
}

fn find_page_title(root: &Node) -> Option<String> {
    let title = root.find(|node| has_any_tag_name(node, &["head"]))?.find(|node| has_any_tag_name(node, &["title"]))?;
    Some(collapse_whitespace(&title.first_child()?.text()?)).filter(|title| !title.is_empty())
}

fn collapse_whitespace(text: &str) -> String {
    text.split_ascii_whitespace().collect::<Vec<_>>().join(" ")
}
