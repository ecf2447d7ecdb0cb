//! The responses to a client's requests.

use serde::Serialize;
use serde::ser::SerializeMap;
use serde_json::{Map, Value};

use super::encoding::{JsonObjectWriter, RevisionSerializer, WriteJsonFields};
use super::{Revision, RpcError};
use crate::model::{EnvelopeBody, ImplementationInfo, TOOLPEN_INFO, encode_jsonrpc_envelope};

/// The response to a request or a batch, on one line.
pub struct Reply {
    pub json: Vec<u8>,
    /// Set if it is a single error, for a transport that has status codes.
    pub error: Option<RpcError>,
}

/// What a result carries beside the fields of its method.
#[derive(Clone, Copy)]
pub(super) enum ResultKind {
    Complete,
    /// A list or a resource. Either can change at any moment, and may differ from user to user.
    Cacheable,
    InputRequired,
}

impl Reply {
    /// `id` is `null` where the request's could not be read.
    pub fn error(id: &Value, error: RpcError) -> Self {
        Self { json: encode_jsonrpc_envelope(Some(id), EnvelopeBody::Error { error: &error }, 0), error: Some(error) }
    }

    pub(super) fn result(id: &Value, revision: Revision, kind: ResultKind, fields: &impl WriteJsonFields) -> Self {
        let result = RevisionSerializer(revision, &ResultWithKind(kind, fields));
        Self {
            json: encode_jsonrpc_envelope(Some(id), EnvelopeBody::Result { result }, fields.size_hint()),
            error: None,
        }
    }
}

struct ResultWithKind<'a, T>(ResultKind, &'a T);

#[derive(Serialize)]
struct ResultMeta<'a> {
    #[serde(flatten)]
    plugin_meta: Option<&'a Map<String, Value>>,
    #[serde(rename = "io.modelcontextprotocol/serverInfo")]
    server_info: ImplementationInfo<'a>,
}

impl<T: WriteJsonFields> WriteJsonFields for ResultWithKind<'_, T> {
    fn write_fields<M: SerializeMap>(&self, object: &mut JsonObjectWriter<M>) -> Result<(), M::Error> {
        let Self(kind, fields) = self;
        fields.write_fields(object)?;
        if !object.revision.is_stateless() {
            return object.write_optional("_meta", fields.result_meta());
        }
        object.write_field(
            "resultType",
            if matches!(kind, ResultKind::InputRequired) { "input_required" } else { "complete" },
        )?;
        if matches!(kind, ResultKind::Cacheable) {
            object.write_field("ttlMs", 0)?;
            object.write_field("cacheScope", "private")?;
        }
        object.write_field("_meta", ResultMeta { plugin_meta: fields.result_meta(), server_info: TOOLPEN_INFO })
    }
}
