//! Splits a server's stdout into JSON-RPC messages and stray output.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::value::RawValue;

use crate::model::IncomingEnvelope;

pub type ServerMessage<'a> = IncomingEnvelope<'a, &'a RawValue>;

pub enum OutputItem<'a> {
    Message(ServerMessage<'a>),
    Stray(&'a [u8]),
}

#[derive(Debug)]
pub struct MessageTooLong;

#[derive(Default)]
pub struct OutputSplitter {
    incomplete_line: Vec<u8>,
}

impl OutputSplitter {
    /// Passes on each line that `bytes` completes.
    pub fn split_output(
        &mut self,
        mut bytes: &[u8],
        max_line_length: usize,
        mut receive: impl FnMut(OutputItem<'_>),
    ) -> Result<(), MessageTooLong> {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            let line;
            (line, bytes) = bytes.split_at(end + 1);
            match std::mem::take(&mut self.incomplete_line) {
                start if start.is_empty() => parse_line(line, &mut receive),
                mut start => {
                    start.extend_from_slice(line);
                    parse_line(&start, &mut receive);
                }
            }
        }
        self.incomplete_line.extend_from_slice(bytes);
        if self.incomplete_line.len() > max_line_length {
            let line = std::mem::take(&mut self.incomplete_line);
            if line.starts_with(b"{\"") {
                return Err(MessageTooLong);
            }
            receive(OutputItem::Stray(&line));
        }
        Ok(())
    }
}

fn parse_line(line: &[u8], receive: &mut impl FnMut(OutputItem<'_>)) {
    static MESSAGE_START: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\{\s*"(?:jsonrpc|id|method|params|result|error)"\s*:"#).expect("the pattern is valid")
    });
    // Stray output without a line break may precede a message, and may look like the start of one.
    const MAX_MESSAGE_STARTS: usize = 4;

    let decoded = str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::from);
    let text = replace_lone_surrogates(&decoded);
    let parse_from = |start: usize| {
        let message: ServerMessage<'_> =
            text[start..].starts_with('{').then(|| serde_json::from_str(&text[start..]))?.ok()?;
        message.jsonrpc.is_some_and(|version| version.get() == r#""2.0""#).then_some((start, message))
    };
    match parse_from(0)
        .or_else(|| MESSAGE_START.find_iter(&text).take(MAX_MESSAGE_STARTS).find_map(|it| parse_from(it.start())))
    {
        Some((start, message)) => {
            if start > 0 {
                receive(OutputItem::Stray(text[..start].as_bytes()));
            }
            receive(OutputItem::Message(message));
        }
        None => receive(OutputItem::Stray(line)),
    }
}

/// JavaScript escapes half of a surrogate pair when it serializes a string that was cut there, and no Rust string can
/// hold that.
fn replace_lone_surrogates(json: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|(\\u[dD][89a-fA-F][[:xdigit:]]{2})",
        )
        .expect("the pattern is valid")
    });
    if !json.contains(r"\ud") && !json.contains(r"\uD") {
        return json.into();
    }
    ESCAPE.replace_all(
        json,
        |escape: &Captures<'_>| if escape.get(1).is_some() { "\u{fffd}".into() } else { escape[0].to_owned() },
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn collect_results(output: &[u8], chunk_length: usize) -> Vec<String> {
        let (mut splitter, mut results) = (OutputSplitter::default(), Vec::new());
        for chunk in output.chunks(chunk_length) {
            let receive = |item: OutputItem<'_>| {
                if let OutputItem::Message(message) = item {
                    results.push(serde_json::from_str(message.result.unwrap().get()).unwrap());
                }
            };
            splitter.split_output(chunk, 10_000, receive).unwrap();
        }
        results
    }

    #[test]
    fn only_a_lone_surrogate_is_replaced() {
        let line = br#"{"jsonrpc":"2.0","id":1,"result":"\ud83d\ude00 \ud83d \\ud83d \uDE00"}"#;
        assert_eq!(collect_results(&[line, &b"\r\n"[..]].concat(), 7), ["😀 \u{fffd} \\ud83d \u{fffd}"]);
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn messages_survive_stray_output_and_any_chunking(
            lines in prop::collection::vec((prop::collection::vec(any::<u8>(), 0..40), ".{0,20}"), 0..5),
            chunk_length in 1usize..200,
        ) {
            let encode = |(stray, text): &(Vec<u8>, String)| {
                [stray, format!("{}\n", json!({ "result": text, "jsonrpc": "2.0", "id": 1 })).as_bytes()].concat()
            };
            let output: Vec<_> = lines.iter().flat_map(encode).collect();
            prop_assert_eq!(collect_results(&output, chunk_length), lines.into_iter().map(|(_, text)| text).collect::<Vec<_>>());
        }
    }
}
