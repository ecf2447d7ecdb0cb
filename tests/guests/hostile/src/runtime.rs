//! Calls the interfaces that toolpen offers to its language runtimes. Sockets use only the loopback address.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use serde_json::json;

use self::toolpen::runtime::diagnostics::{UnsupportedFeature, report_unsupported};
use self::toolpen::runtime::tls::{Options, Session};
use crate::{ActionResult, Failure, JsonArguments, NamedTestAction, build_done_result, to_failure};

wit_bindgen::generate!({ path: "../../../runtimes/wit", world: "runtime-imports" });

pub const RUNTIME_ACTIONS: &[NamedTestAction] =
    &[("tls", exchange_over_tls), ("tls-buffer", fill_tls_buffers), ("subprocess", report_subprocesses)];

fn create_session(args: &JsonArguments) -> Result<Session, Failure> {
    let options = Options {
        server_name: args.get_optional_string("name").unwrap_or("localhost".into()),
        alpn_protocols: args.get_optional_string("alpn").into_iter().collect(),
        trusted_certificates: args.get_optional_string("authority"),
        client_identity: args.get_optional_string("chain").zip(args.get_optional_string("key")),
        verifies_certificate: !args.get_bool("skips_certificate"),
        verifies_hostname: !args.get_bool("skips_hostname"),
    };
    Session::create(&options).map_err(to_failure)
}

/// Sends `text`, and returns what the peer sends until it closes the connection.
fn exchange_over_tls(args: &JsonArguments) -> ActionResult {
    let session = create_session(args)?;
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, args.get_u64("port") as u16)).map_err(to_failure)?;
    session.encrypt(args.get_str("text").as_bytes()).map_err(to_failure)?;
    let (mut reply, mut buffer) = (Vec::new(), vec![0; 1 << 16]);
    while !session.get_state().is_peer_closed {
        stream.write_all(&session.take_ciphertext()).map_err(to_failure)?;
        match stream.read(&mut buffer).map_err(to_failure)? {
            0 => break,
            length => reply.extend(session.decrypt(&buffer[..length]).map_err(to_failure)?),
        }
    }
    let (state, reply) = (session.get_state(), String::from_utf8_lossy(&reply));
    let certificate_count = session.get_peer_certificates().len();
    let result = json!({
        "reply": reply,
        "version": state.protocol_version,
        "alpn": state.alpn_protocol,
        "certificate_count": certificate_count,
    });
    Ok(result.to_string())
}

/// Queues `mebibytes` of plaintext in each of `sessions` sessions. With `drops`, only one exists at a time.
fn fill_tls_buffers(args: &JsonArguments) -> ActionResult {
    let (chunk, mut sessions) = (vec![0; 1 << 20], Vec::new());
    for _ in 0..args.get_u64("sessions") {
        let session = create_session(args)?;
        (0..args.get_u64("mebibytes")).try_for_each(|_| session.encrypt(&chunk)).map_err(to_failure)?;
        sessions.extend((!args.get_bool("drops")).then_some(session));
    }
    build_done_result()
}

/// Reports `count` programs whose names start with `name`, and fails without saying why.
fn report_subprocesses(args: &JsonArguments) -> ActionResult {
    for index in 0..args.get_u64("count") {
        report_unsupported(UnsupportedFeature::Subprocess, &format!("{}{index}", args.get_str("name")));
    }
    Err(to_failure("unknown error"))
}
