//! Handlers that replace htmd's defaults for links, images and tables.

use super::{collapse_whitespace, has_any_tag_name};
use htmd::Element;
use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;
use std::iter::successors;
use toolpen::http::Url;

/// Converts a link or image, with its URL made absolute. If it has no fetchable URL, only its text is kept.
pub fn convert_link_to_markdown(handlers: &dyn Handlers, element: &Element, base: &Url) -> Option<HandlerResult> {
    let (image_marker, text, href) = match element.tag {
        "a" => ("", handlers.walk_children_content(element.node, element.context), element.node.attr("href")),
        _ => (
            "!",
            element.node.attr("alt").as_deref().unwrap_or_default().replace(['[', ']'], ""),
            element.node.attr("src"),
        ),
    };
    let is_fragment = href.as_ref().is_some_and(|href| href.starts_with('#'));
    if is_fragment && ["¶", "§", "#"].contains(&text.trim().trim_start_matches('\\')) && !element.context.literal {
        return None;
    }
    let href = href.filter(|_| !is_fragment && !element.context.literal);
    let url = href.and_then(|href| base.join(&href).ok());
    let Some(url) = url.filter(|url| !["data", "javascript"].contains(&url.scheme())) else { return Some(text.into()) };
    let label = collapse_whitespace(&text);
    if label.is_empty() && element.tag == "a" {
        return Some(text.into());
    }
    let (before, after) = (&text[..text.len() - text.trim_start().len()], &text[text.trim_end().len()..]);
    let url = url.as_str().replace('(', "%28").replace(')', "%29").replace(' ', "%20");
    Some(format!("{before}{image_marker}[{label}]({url}){after}").into())
}

/// Converts a table. htmd's default handler drops row header cells.
pub fn convert_table_to_markdown(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let convert_children = |node: Node| handlers.walk_children_content(&node, element.context).trim().to_owned();
    let mut blocks: Vec<_> = iter_children_with_tags(element.node, &["caption"]).map(convert_children).collect();
    let rows = iter_children_with_tags(element.node, &["thead", "tbody", "tfoot"])
        .flat_map(|part| iter_children_with_tags(&part, &["tr"]));
    let mut rows = rows.peekable();
    let has_header = rows.peek().is_some_and(|first| iter_children_with_tags(first, &["th"]).count() > 1);
    let rows: Vec<Vec<_>> =
        rows.map(|row| iter_children_with_tags(&row, &["td", "th"]).map(convert_children).collect()).collect();
    if has_header {
        let format_row = |cells: &Vec<String>| {
            cells.iter().map(|cell| format!("| {} ", collapse_whitespace(cell).replace('|', "\\|"))).collect::<String>()
                + "|"
        };
        let (mut header, width) = (rows[0].clone(), rows.iter().map(Vec::len).max()?);
        header.resize(width, String::new());
        let delimiter_row = vec!["-".into(); width];
        blocks.push(
            [&header, &delimiter_row].into_iter().chain(&rows[1..]).map(format_row).collect::<Vec<_>>().join("\n"),
        );
    } else {
        // Markdown has no table without a header, and such a table is often layout. Single-line cells are joined.
        let separator = |cells: &[String]| if cells.iter().any(|cell| cell.contains('\n')) { "\n\n" } else { " | " };
        blocks.extend(rows.iter().map(|cells| cells.join(separator(cells)).trim().to_owned()));
    }
    blocks.retain(|block| !block.is_empty());
    Some(format!("\n\n{}\n\n", blocks.join("\n\n")).into())
}

fn iter_children_with_tags<'a>(node: &Node<'a>, tags: &'static [&str]) -> impl Iterator<Item = Node<'a>> + use<'a> {
    successors(node.first_child(), Node::next_sibling).filter(move |child| has_any_tag_name(child, tags))
}
