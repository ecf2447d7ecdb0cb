//! The `tls` interface of `runtime.wit`.

use rquickjs::class::Trace;
use rquickjs::prelude::List;
use rquickjs::{Ctx, Function, JsLifetime, Object, TypedArray};

use crate::byte_streams::{get_open, throw_coded_error};
use crate::engine::get_bytes;
use crate::wit::toolpen::runtime::tls;

type Bytes<'js> = TypedArray<'js, u8>;

pub fn install<'js>(ctx: &Ctx<'js>, exports: &Object<'js>) -> rquickjs::Result<()> {
    exports.set("createSession", Function::new(ctx.clone(), create_session)?)
}

fn create_session(ctx: Ctx<'_>, options: Object<'_>) -> rquickjs::Result<TlsSession> {
    let options = tls::Options {
        server_name: options.get("serverName")?,
        alpn_protocols: options.get("alpnProtocols")?,
        trusted_certificates: options.get("trustedCertificates")?,
        client_identity: options.get::<_, Option<List<(String, String)>>>("clientIdentity")?.map(|identity| identity.0),
        verifies_certificate: options.get("verifiesCertificate")?,
        verifies_hostname: options.get("verifiesHostname")?,
    };
    let session = tls::Session::create(&options).map_err(|error| throw_tls_error(&ctx, &error))?;
    Ok(TlsSession { session: Some(session) })
}

#[derive(Trace, JsLifetime)]
#[rquickjs::class]
struct TlsSession {
    #[qjs(skip_trace)]
    session: Option<tls::Session>,
}

#[rquickjs::methods(rename_all = "camelCase")]
impl TlsSession {
    fn decrypt<'js>(&self, ctx: Ctx<'js>, ciphertext: Bytes<'js>) -> rquickjs::Result<Bytes<'js>> {
        // SAFETY: The host runs no JavaScript.
        let plaintext = get_open(&ctx, &self.session)?.decrypt(unsafe { get_bytes(&ciphertext) });
        TypedArray::new_copy(ctx.clone(), plaintext.map_err(|error| throw_tls_error(&ctx, &error))?)
    }

    fn encrypt(&self, ctx: Ctx<'_>, plaintext: Bytes<'_>) -> rquickjs::Result<()> {
        // SAFETY: The host runs no JavaScript.
        let result = get_open(&ctx, &self.session)?.encrypt(unsafe { get_bytes(&plaintext) });
        result.map_err(|error| throw_tls_error(&ctx, &error))
    }

    fn take_ciphertext<'js>(&self, ctx: Ctx<'js>) -> rquickjs::Result<Bytes<'js>> {
        TypedArray::new_copy(ctx.clone(), get_open(&ctx, &self.session)?.take_ciphertext())
    }

    fn close(&self, ctx: Ctx<'_>) -> rquickjs::Result<()> {
        get_open(&ctx, &self.session).map(tls::Session::close)
    }

    fn get_state<'js>(&self, ctx: Ctx<'js>) -> rquickjs::Result<Object<'js>> {
        let state = get_open(&ctx, &self.session)?.get_state();
        let object = Object::new(ctx)?;
        object.set("isHandshaking", state.is_handshaking)?;
        object.set("isPeerClosed", state.is_peer_closed)?;
        object.set("protocolVersion", state.protocol_version)?;
        object.set("cipherSuite", state.cipher_suite)?;
        object.set("alpnProtocol", state.alpn_protocol)?;
        Ok(object)
    }

    fn get_peer_certificates<'js>(&self, ctx: Ctx<'js>) -> rquickjs::Result<Vec<Bytes<'js>>> {
        let certificates = get_open(&ctx, &self.session)?.get_peer_certificates();
        certificates.into_iter().map(|certificate| TypedArray::new_copy(ctx.clone(), certificate)).collect()
    }

    fn dispose(&mut self) {
        self.session = None;
    }
}

fn throw_tls_error(ctx: &Ctx<'_>, error: &tls::Error) -> rquickjs::Error {
    throw_coded_error(ctx, &error.code, &error.message)
}
