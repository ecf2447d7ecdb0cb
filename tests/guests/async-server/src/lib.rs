//! An MCP server that is a WASI 0.3 command. Its tool `echo` returns `text` after `ms` milliseconds, or the
//! contents of the file at `path`.

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::{Value, json};
use wasip3::filesystem::types::{DescriptorFlags, ErrorCode, OpenFlags, PathFlags};
use wasip3::wit_bindgen::StreamResult;

struct AsyncServer;
wasip3::cli::command::export!(AsyncServer);

impl wasip3::exports::cli::run::Guest for AsyncServer {
    async fn run() -> Result<(), ()> {
        let (mut stdin, _read_result) = wasip3::cli::stdin::read_via_stream();
        let (mut stdout, written) = wasip3::wit_stream::new();
        let _write_result = wasip3::cli::stdout::write_via_stream(written);
        let (mut input, mut responses) = (Vec::new(), FuturesUnordered::new());
        loop {
            let mut read = std::pin::pin!(stdin.read(Vec::with_capacity(1 << 16)).fuse());
            let (status, bytes) = loop {
                futures::select_biased! {
                    response = responses.select_next_some() => drop(stdout.write_all(response).await),
                    read = read => break read,
                }
            };
            if status == StreamResult::Dropped {
                return Ok(());
            }
            input.extend(bytes);
            while let Some(end) = input.iter().position(|byte| *byte == b'\n') {
                let message: Value = serde_json::from_slice(input.drain(..=end).as_slice()).expect("JSON");
                responses.extend(message.get("id").is_some().then(|| build_response(message)));
            }
        }
    }
}

async fn read_file(path: &str) -> Result<Vec<u8>, ErrorCode> {
    let (root, _) = wasip3::filesystem::preopens::get_directories().remove(0);
    let file =
        root.open_at(PathFlags::SYMLINK_FOLLOW, path[1..].into(), OpenFlags::empty(), DescriptorFlags::READ).await?;
    let (contents, result) = file.read_via_stream(0);
    let contents = contents.collect().await;
    result.await.map(|()| contents)
}

async fn build_response(request: Value) -> Vec<u8> {
    let arguments = &request["params"]["arguments"];
    let result = match request["method"].as_str() {
        Some("initialize") => json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} } }),
        Some("tools/list") => json!({ "tools": [{ "name": "echo", "inputSchema": { "type": "object" } }] }),
        Some("tools/call") if let Some(path) = arguments["path"].as_str() => {
            let result = read_file(path).await;
            let text = result.as_ref().map_or_else(|code| format!("{code:?}"), |it| String::from_utf8_lossy(it).into());
            json!({ "content": [{ "type": "text", "text": text }], "isError": result.is_err() })
        }
        Some("tools/call") => {
            wasip3::clocks::monotonic_clock::wait_for(arguments["ms"].as_u64().unwrap_or(0) * 1_000_000).await;
            json!({ "content": [{ "type": "text", "text": arguments["text"] }] })
        }
        _ => json!({}),
    };
    format!("{}\n", json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })).into()
}
