//! Bounds the number of values in the JSON that a server sends. Once parsed, a value of two bytes takes up to 400 of
//! the host's memory, which the server's `memory` does not count.

use serde::Deserialize;
use serde_json::value::RawValue;

pub const MAX_JSON_VALUE_COUNT: usize = 500_000;

/// Returns the number of array elements and object members in `json`, at any depth. An empty container counts as one.
pub fn count_json_values(json: &str) -> usize {
    let (mut count, mut is_in_string, mut is_escaped) = (0, false, false);
    for byte in json.bytes() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' if is_in_string => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b'[' | b'{' | b',' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}

pub fn has_too_many_values(json: &str) -> bool {
    json.len() > MAX_JSON_VALUE_COUNT && count_json_values(json) > MAX_JSON_VALUE_COUNT
}

/// The `structuredContent` of a tool's result is not counted, since `result-size` may be all of it.
pub fn has_too_many_result_values(method: &str, result: &str) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct ToolResult<'a> {
        #[serde(borrow)]
        structured_content: Option<&'a RawValue>,
    }
    let count_structured_values = || {
        // serde would also take an array for the struct, with `content` as its first element.
        let is_tool_result = matches!(method, "tools/call" | "tasks/result") && result.starts_with('{');
        let structured =
            is_tool_result.then(|| serde_json::from_str::<ToolResult<'_>>(result).ok()?.structured_content);
        structured.flatten().map_or(0, |json| count_json_values(json.get()))
    };
    has_too_many_values(result) && count_json_values(result) - count_structured_values() > MAX_JSON_VALUE_COUNT
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn characters_in_strings_are_not_counted(texts in prop::collection::vec(r#"[\[{,"\\a]{0,8}"#, 1..8)) {
            prop_assert_eq!(count_json_values(&serde_json::to_string(&texts).unwrap()), texts.len());
        }
    }
}
