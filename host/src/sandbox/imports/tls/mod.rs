//! `toolpen:runtime/tls`: the client side of TLS, without I/O. It needs no permission, since the guest moves the bytes.

mod config;
mod error;

use std::io::{ErrorKind, Read, Write};

use rustls::{ClientConnection, ProtocolVersion};
use wasmtime::Result;
use wasmtime::component::Resource;

use self::config::create_client_connection;
use self::error::{convert_tls_error, create_error};
use crate::sandbox::bindings::runtime::tls::{Error, Host, HostSession, Options, State};
use crate::sandbox::store_data::StoreData;

/// rustls buffers at most 64 KiB of handshake messages, and keeps a certificate chain of at most that size.
const SESSION_MEMORY_BYTES: usize = 160 * 1024;
/// The header, tag and allocation of one record.
const RECORD_OVERHEAD_BYTES: usize = 128;
const MAX_RECORD_PLAINTEXT_BYTES: usize = 16 * 1024;
/// Bounds the time that parsing the options takes. A system's whole root store has about 220 KB.
const MAX_OPTIONS_BYTES: usize = 1024 * 1024;

pub struct TlsSession {
    connection: ClientConnection,
    is_peer_closed: bool,
    /// Reserved in the guest's memory budget until the session is dropped.
    fixed_bytes: usize,
    /// Reserved in the guest's memory budget until the guest takes the ciphertext.
    queued_bytes: usize,
}

impl TlsSession {
    fn decrypt(&mut self, mut ciphertext: &[u8]) -> Result<Vec<u8>, Error> {
        let mut plaintext = Vec::new();
        while !ciphertext.is_empty() && !self.is_peer_closed {
            self.connection.read_tls(&mut ciphertext).map_err(|error| create_error("EPROTO", error))?;
            self.is_peer_closed = self.connection.process_new_packets().map_err(convert_tls_error)?.peer_has_closed();
            match self.connection.reader().read_to_end(&mut plaintext) {
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(create_error("EPROTO", error)),
                _ => {}
            }
        }
        Ok(plaintext)
    }
}

impl Host for StoreData {}

impl HostSession for StoreData {
    async fn create(&mut self, options: Options) -> Result<Result<Resource<TlsSession>, Error>> {
        let identity = options.client_identity.iter().flat_map(|(chain, key)| [chain, key]);
        let texts = options.alpn_protocols.iter().chain(&options.trusted_certificates).chain(identity);
        let options_bytes: usize = texts.map(|text| text.len() + size_of::<String>()).sum();
        if options_bytes > MAX_OPTIONS_BYTES {
            return Ok(Err(create_error("ERR_OUT_OF_RANGE", "the TLS certificates and keys exceed 1 MiB")));
        }
        let has_tcp_grant = self.host.active_call()?.context.policy.permissions.tcp_endpoints().next().is_some();
        let connection = match create_client_connection(options, has_tcp_grant).await {
            Ok(connection) => connection,
            Err(error) => return Ok(Err(error)),
        };
        let fixed_bytes = SESSION_MEMORY_BYTES + options_bytes;
        if !self.memory.try_reserve(fixed_bytes) {
            return Ok(Err(create_memory_error()));
        }
        Ok(Ok(self.table.push(TlsSession { connection, is_peer_closed: false, fixed_bytes, queued_bytes: 0 })?))
    }

    fn decrypt(&mut self, session: Resource<TlsSession>, ciphertext: Vec<u8>) -> Result<Result<Vec<u8>, Error>> {
        Ok(self.table.get_mut(&session)?.decrypt(&ciphertext))
    }

    fn encrypt(&mut self, session: Resource<TlsSession>, plaintext: Vec<u8>) -> Result<Result<(), Error>> {
        let session = self.table.get_mut(&session)?;
        let bytes = plaintext.len() + plaintext.len().div_ceil(MAX_RECORD_PLAINTEXT_BYTES) * RECORD_OVERHEAD_BYTES;
        if !self.memory.try_reserve(bytes) {
            return Ok(Err(create_memory_error()));
        }
        session.queued_bytes += bytes;
        Ok(session.connection.writer().write_all(&plaintext).map_err(|error| create_error("EPIPE", error)))
    }

    fn take_ciphertext(&mut self, session: Resource<TlsSession>) -> Result<Vec<u8>> {
        let session = self.table.get_mut(&session)?;
        let mut ciphertext = Vec::new();
        while session.connection.wants_write() {
            session.connection.write_tls(&mut ciphertext)?;
        }
        // During the handshake, the plaintext stays queued.
        if !session.connection.is_handshaking() {
            self.memory.release(std::mem::take(&mut session.queued_bytes));
        }
        Ok(ciphertext)
    }

    fn close(&mut self, session: Resource<TlsSession>) -> Result<()> {
        self.table.get_mut(&session)?.connection.send_close_notify();
        Ok(())
    }

    fn get_state(&mut self, session: Resource<TlsSession>) -> Result<State> {
        let TlsSession { connection, is_peer_closed, .. } = self.table.get(&session)?;
        let format_version = |version| if version == ProtocolVersion::TLSv1_3 { "TLSv1.3" } else { "TLSv1.2" };
        let cipher_suite = connection.negotiated_cipher_suite().and_then(|suite| suite.suite().as_str());
        Ok(State {
            is_handshaking: connection.is_handshaking(),
            is_peer_closed: *is_peer_closed,
            protocol_version: connection.protocol_version().map(|version| format_version(version).into()),
            // The IANA name, which rustls spells differently for TLS 1.3.
            cipher_suite: cipher_suite.map(|name| name.replace("TLS13_", "TLS_")),
            alpn_protocol: connection.alpn_protocol().map(|protocol| String::from_utf8_lossy(protocol).into_owned()),
        })
    }

    fn get_peer_certificates(&mut self, session: Resource<TlsSession>) -> Result<Vec<Vec<u8>>> {
        let certificates = self.table.get(&session)?.connection.peer_certificates().unwrap_or_default();
        Ok(certificates.iter().map(|certificate| certificate.to_vec()).collect())
    }

    fn drop(&mut self, session: Resource<TlsSession>) -> Result<()> {
        let session = self.table.delete(session)?;
        self.memory.release(session.fixed_bytes + session.queued_bytes);
        Ok(())
    }
}

fn create_memory_error() -> Error {
    create_error("ENOMEM", "the TLS buffers exceed the plugin's memory limit")
}
