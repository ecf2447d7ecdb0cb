//! Detects boilerplate: navigation, site headers and footers, dialogs and hidden elements.

use super::has_any_tag_name;
use htmd::node::Node;
use std::iter::successors;

/// The tags of the elements that are checked with [`is_boilerplate`].
pub const BOILERPLATE_CANDIDATE_TAGS: [&str; 11] =
    ["nav", "header", "footer", "aside", "dialog", "div", "section", "form", "ul", "p", "span"];
const MENU_CSS_CLASSES: [&str; 9] =
    ["nav", "navbar", "menu", "dropdown", "sidebar", "breadcrumb", "breadcrumbs", "footer", "share"];

fn has_attribute_value(node: &Node, attribute: &str, values: &[&str]) -> bool {
    node.attr(attribute).is_some_and(|value| values.contains(&&*value))
}

fn iter_ancestors<'a>(node: &Node<'a>) -> impl Iterator<Item = Node<'a>> {
    successors(node.parent(), Node::parent)
}

pub fn is_main_element(node: &Node) -> bool {
    has_any_tag_name(node, &["main"]) || has_attribute_value(node, "role", &["main"])
}

/// Decides by the tag, attributes and ancestors of `node`.
pub fn is_boilerplate(node: &Node) -> bool {
    let is_in_content = || {
        iter_ancestors(node)
            .any(|ancestor| is_main_element(&ancestor) || has_any_tag_name(&ancestor, &["article", "section"]))
    };
    has_any_tag_name(node, &["nav", "dialog"])
        || (has_any_tag_name(node, &["header", "footer", "aside"]) && !is_in_content())
        || has_attribute_value(node, "role", &["navigation", "banner", "contentinfo", "search", "dialog"])
        || has_attribute_value(node, "aria-hidden", &["true"])
        || (has_attribute_value(node, "hidden", &["", "hidden", "true"])
            && !has_attribute_value(node, "role", &["tabpanel"]))
        || is_navigation_menu(node)
}

/// A class such as `has-sidebar` may be on the content, so a menu's text must also be mostly links.
fn is_navigation_menu(node: &Node) -> bool {
    let is_menu_class = |class: &str| class.split([' ', '-', '_']).any(|word| MENU_CSS_CLASSES.contains(&word));
    if !node.attr("class").is_some_and(|class| is_menu_class(&class)) {
        return false;
    }
    let link_text_length =
        sum_over_subtree(
            node,
            |descendant| if has_any_tag_name(descendant, &["a"]) { measure_text_length(descendant) } else { 0 },
        );
    4 * link_text_length > 3 * measure_text_length(node)
}

fn measure_text_length(node: &Node) -> usize {
    sum_over_subtree(node, |descendant| descendant.text().map_or(0, |text| text.trim().len()))
}

/// Sums `measure` over `node` and its descendants.
fn sum_over_subtree(node: &Node, measure: impl Fn(&Node) -> usize) -> usize {
    let mut total = 0;
    node.find(|descendant| {
        total += measure(descendant);
        false
    });
    total
}

pub fn is_in_boilerplate(node: &Node) -> bool {
    iter_ancestors(node).any(|ancestor| is_boilerplate(&ancestor))
}
