//! Any bytes are either parsed as the same JSON that serde_json reads, or rejected with one line of valid JSON-RPC.

#![no_main]

use serde_json::Value;
use toolpen::protocol::request::Request;
use toolpen::protocol::{IncomingPayload, Message, Reply, parse_payload};

fn check_error_reply(error_reply: &Reply) {
    let reply: Value = serde_json::from_slice(&error_reply.json).unwrap();
    assert!(!error_reply.json.contains(&b'\n') && reply["error"]["code"].is_i64());
    assert!(reply["id"].is_null() || reply["id"].is_string() || reply["id"].is_number());
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match (parse_payload(bytes), serde_json::from_slice::<Value>(bytes)) {
        (Err(error_reply), _) => check_error_reply(&error_reply),
        (Ok(IncomingPayload::Batch(members)), _) => {
            members.iter().filter_map(|it| it.as_ref().err()).for_each(check_error_reply)
        }
        (Ok(IncomingPayload::Single(Message::Request(message))), Ok(expected)) => {
            assert_eq!((&message.id, Some(message.method.as_str())), (&expected["id"], expected["method"].as_str()));
            let Ok(Request::Invoke(params)) = message.request else { return };
            assert!(["name", "uri"].iter().any(|field| expected["params"][field] == params.key));
            assert_eq!(
                params.arguments.map_or(Value::Null, |json| json.deserialize().unwrap()),
                expected["params"]["arguments"]
            );
        }
        _ => {}
    }
});
