//! Matches URIs against the RFC 6570 templates that `wit/exports.wit` allows.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::OnceLock;

use percent_encoding::percent_decode_str;
use regex::Regex;

const MAX_URI_TEMPLATE_LENGTH: usize = 1024;
const MAX_URI_TEMPLATE_EXPRESSIONS: usize = 32;

pub struct UriTemplate {
    /// The first is text.
    parts: Vec<UriTemplatePart>,
    pattern: OnceLock<Regex>,
}

#[derive(PartialEq)]
enum UriTemplatePart {
    Text(String),
    /// The character before the value, and whether the value may contain `/`, `?` and `#`.
    Variable {
        name: String,
        operator: &'static str,
        is_reserved: bool,
    },
    Query(Vec<String>),
}

impl FromStr for UriTemplate {
    type Err = String;

    fn from_str(template: &str) -> Result<Self, String> {
        if template.len() > MAX_URI_TEMPLATE_LENGTH
            || template.matches(['{', ',']).count() > MAX_URI_TEMPLATE_EXPRESSIONS
        {
            return Err(format!(
                "a template has at most {MAX_URI_TEMPLATE_LENGTH} bytes and {MAX_URI_TEMPLATE_EXPRESSIONS} variables"
            ));
        }
        let mut segments = template.split('{');
        let head = segments.next().unwrap_or_default();
        let is_scheme = |scheme: &str| url::Url::parse(&format!("{scheme}://x")).is_ok();
        if !head.split_once(':').is_some_and(|(scheme, _)| is_scheme(scheme)) {
            return Err("a template starts with a scheme, such as `notes://`".into());
        }
        let mut parts = vec![UriTemplatePart::parse_literal(head)?];
        for segment in segments {
            let (expression, text) = segment.split_once('}').ok_or("a `{` in the template has no `}`")?;
            parts.extend([UriTemplatePart::parse_expression(expression)?, UriTemplatePart::parse_literal(text)?]);
        }
        Ok(Self { parts, pattern: OnceLock::new() })
    }
}

impl UriTemplatePart {
    fn parse_literal(text: &str) -> Result<Self, String> {
        let is_valid = !text.contains(|c: char| c == '}' || c.is_control());
        is_valid.then(|| Self::Text(text.into())).ok_or("the template has a stray `}` or a control character".into())
    }

    fn parse_expression(expression: &str) -> Result<Self, String> {
        let name = |name: &str| {
            let is_valid = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
            let forms = "{name}, {+name}, {/name}, {.name}, {#name} and {?one,two}";
            is_valid
                .then(|| name.to_owned())
                .ok_or_else(|| format!("toolpen matches {forms}, and not {{{expression}}}"))
        };
        let (operator, is_reserved, rest) = match expression.split_at_checked(1) {
            Some(("?", names)) => return names.split(',').map(name).collect::<Result<_, _>>().map(Self::Query),
            Some(("+", rest)) => ("", true, rest),
            Some(("#", rest)) => ("#", true, rest),
            Some(("/", rest)) => ("/", false, rest),
            Some((".", rest)) => (".", false, rest),
            _ => ("", false, expression),
        };
        Ok(Self::Variable { name: name(rest)?, operator, is_reserved })
    }
}

impl UriTemplate {
    /// Returns the text that every matching URI starts with.
    pub fn literal_prefix(&self) -> &str {
        let Some(UriTemplatePart::Text(head)) = self.parts.first() else { unreachable!("a template starts with text") };
        head
    }

    fn get_regex(&self) -> &Regex {
        let segment = |part: &UriTemplatePart| match part {
            UriTemplatePart::Text(text) => regex::escape(text),
            UriTemplatePart::Variable { operator, is_reserved: true, .. } => regex::escape(operator) + "(.*?)",
            UriTemplatePart::Variable { operator, .. } => regex::escape(operator) + "([^/?#]+)",
            UriTemplatePart::Query(_) => r"(?:\?([^#]*))?".into(),
        };
        self.pattern.get_or_init(|| {
            let segments: String = self.parts.iter().map(segment).collect();
            Regex::new(&format!("^(?s:{segments})$")).expect("the segments are valid, and few")
        })
    }

    pub fn is_match(&self, uri: &str) -> bool {
        uri.starts_with(self.literal_prefix()) && self.get_regex().is_match(uri)
    }

    /// Whether some URI matches both, as far as an example of each shows.
    pub fn overlaps(&self, other: &Self) -> bool {
        let share_prefix = self.literal_prefix().starts_with(other.literal_prefix())
            || other.literal_prefix().starts_with(self.literal_prefix());
        share_prefix && (self.is_match(&other.expand_example()) || other.is_match(&self.expand_example()))
    }

    fn expand_example(&self) -> String {
        let segment = |part: &UriTemplatePart| match part {
            UriTemplatePart::Text(text) => text.clone(),
            UriTemplatePart::Variable { operator, .. } => format!("{operator}0"),
            UriTemplatePart::Query(_) => String::new(),
        };
        self.parts.iter().map(segment).collect()
    }

    /// Returns the variables in `uri`, decoded once.
    pub fn extract_variables(&self, uri: &str) -> Result<BTreeMap<&str, String>, String> {
        let captures = self.get_regex().captures(uri).ok_or("the URI does not match the template.")?;
        let decode = |text: &str| match percent_decode_str(text).decode_utf8() {
            Ok(text) => Ok(text.into_owned()),
            Err(_) => Err("a percent escape in the URI is not UTF-8.".to_owned()),
        };
        let mut variables = BTreeMap::new();
        let expressions = self.parts.iter().filter(|part| !matches!(part, UriTemplatePart::Text(_)));
        for (part, captured) in expressions.zip(captures.iter().skip(1)) {
            let captured = captured.map_or("", |captured| captured.as_str());
            match part {
                UriTemplatePart::Variable { name, .. } => drop(variables.insert(name.as_str(), decode(captured)?)),
                UriTemplatePart::Query(names) => {
                    for (key, value) in captured.split('&').filter_map(|pair| pair.split_once('=')) {
                        if let Some(name) = names.iter().find(|name| *name == key) {
                            variables.insert(name, decode(value)?);
                        }
                    }
                }
                UriTemplatePart::Text(_) => {}
            }
        }
        Ok(variables)
    }
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;

    use super::*;

    fn extract_variables(template: &str, uri: &str) -> Option<String> {
        let template: UriTemplate = template.parse().unwrap();
        template.is_match(uri).then(|| format!("{:?}", template.extract_variables(uri).unwrap()))
    }

    #[test]
    fn each_operator_matches_its_expansion() {
        assert_eq!(extract_variables("x://{a}", "x://1%2F2").unwrap(), r#"{"a": "1/2"}"#);
        assert_eq!(extract_variables("x://{a}", "x://1/2"), None);
        assert_eq!(extract_variables("x://{+a}{?b,c}", "x://1/2?c=3&d=4").unwrap(), r#"{"a": "1/2", "c": "3"}"#);
        assert_eq!(
            extract_variables("x:{a}{.b}{/c}{#d}", "x:1.2.3/4#5").unwrap(),
            r#"{"a": "1.2", "b": "3", "c": "4", "d": "5"}"#
        );
    }

    #[test]
    fn unsupported_templates_are_rejected() {
        for template in
            ["{a}://b", "no-scheme", "x://{", "x://}", "x://{}", "x://{a*}", "x://{a,b}", "x://{;a}", "x://{é}"]
        {
            assert!(template.parse::<UriTemplate>().is_err(), "{template}");
        }
    }

    #[test]
    fn overlap_detection_is_symmetric() {
        let overlap = |a: &str, b: &str| a.parse::<UriTemplate>().unwrap().overlaps(&b.parse().unwrap());
        assert!(overlap("x://{a}", "x://A{b}") && overlap("x://{a}/b", "x://{+c}"));
        assert!(!overlap("x://{a}/b", "x://{a}/c") && !overlap("x://{a}", "y://{a}"));
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn variables_round_trip_through_expansion(a in ".{1,8}", b in ".{0,8}", c in ".{0,8}") {
            let template: UriTemplate = "x://{a}/{+b}{?c}".parse().unwrap();
            let [x, y, z] = [&a, &b, &c].map(|value| utf8_percent_encode(value, NON_ALPHANUMERIC).to_string());
            let found = template.extract_variables(&format!("x://{x}/{y}?c={z}")).unwrap();
            prop_assert_eq!(found, BTreeMap::from([("a", a), ("b", b), ("c", c)]));
        }
    }
}
