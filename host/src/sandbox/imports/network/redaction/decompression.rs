//! Decodes a response's content and transfer codings, so that its body can be searched for secrets.

use std::io::{self, Write};

use bytes::{Buf, Bytes};
use flate2::write::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use futures::stream::try_unfold;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use wasmtime_wasi_http::{Error, Result, WasiBody};

use crate::sandbox::imports::network::body::BodyLimit;
use crate::sandbox::imports::network::to_internal_error;

/// Bounds the memory of a response's decoders.
const MAX_CONTENT_ENCODINGS: usize = 3;

/// Returns the response without its codings. `body_limit` applies to the output of each decoder. A body with an
/// unsupported coding fails at its first byte, so that a response without a body is still delivered.
pub fn decompress_response(response: Response<WasiBody>, body_limit: &BodyLimit) -> Result<Response<WasiBody>> {
    let (mut parts, mut body) = response.into_parts();
    let mut transfer_codings = parse_content_encodings(&parts.headers, TRANSFER_ENCODING);
    // hyper has decoded a final `chunked`.
    transfer_codings.pop_if(|coding| coding == "chunked");
    let mut codings = [parse_content_encodings(&parts.headers, CONTENT_ENCODING), transfer_codings].concat();
    codings.retain(|coding| !["", "identity", "none"].contains(&coding.as_str()));
    if codings.len() > MAX_CONTENT_ENCODINGS {
        return Err(Error::InternalError(Some(format!("the response has more than {MAX_CONTENT_ENCODINGS} codings"))));
    }
    for coding in codings.into_iter().rev() {
        parts.headers.remove(CONTENT_ENCODING);
        parts.headers.remove(CONTENT_LENGTH);
        let decoding = DecodedBody { coding, source: Some(body), input: Bytes::new(), decoder: None, trailers: None };
        let frames = try_unfold(decoding, |mut decoding| async move {
            Ok(decoding.read_frame().await?.map(|frame| (frame, decoding)))
        });
        body = body_limit.limit_response_body(StreamBody::new(frames).boxed_unsync());
    }
    Ok(Response::from_parts(parts, body))
}

fn parse_content_encodings(headers: &HeaderMap, name: HeaderName) -> Vec<String> {
    let codings = headers.get_all(name).iter().flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    codings.map(|coding| String::from_utf8_lossy(coding.trim_ascii()).to_ascii_lowercase()).collect()
}

struct DecodedBody {
    coding: String,
    /// `None` once it has ended.
    source: Option<WasiBody>,
    input: Bytes,
    /// Created at the first byte.
    decoder: Option<Decoder>,
    /// Returned after the last data.
    trailers: Option<Frame<Bytes>>,
}

impl DecodedBody {
    async fn read_frame(&mut self) -> Result<Option<Frame<Bytes>>> {
        while let Some(source) = &mut self.source {
            let output = if let Some(&first_byte) = self.input.first() {
                // Decoding involves no I/O, so without this a large body would not yield to other tasks.
                tokio::task::coop::consume_budget().await;
                let decoder = match &mut self.decoder {
                    Some(decoder) => decoder,
                    None => self.decoder.insert(Decoder::new(&self.coding, first_byte)?),
                };
                decoder.decode_next_chunk(&mut self.input)
            } else {
                match source.frame().await.transpose()?.map(Frame::into_data) {
                    Some(Ok(data)) => {
                        self.input = data;
                        continue;
                    }
                    last_frame => (self.source, self.trailers) = (None, last_frame.and_then(Result::err)),
                }
                self.decoder.take().map_or(Ok(Vec::new()), Decoder::finish)
            };
            let output = output.map_err(|error| {
                to_internal_error(anyhow::Error::from(error).context("cannot decompress the response body"))
            })?;
            if !output.is_empty() {
                return Ok(Some(Frame::data(output.into())));
            }
        }
        Ok(self.trailers.take())
    }
}

enum Decoder {
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    Zlib(ZlibDecoder<Vec<u8>>),
    RawDeflate(DeflateDecoder<Vec<u8>>),
}

impl Decoder {
    fn new(coding: &str, first_byte: u8) -> Result<Self> {
        match coding {
            "gzip" | "x-gzip" => Ok(Self::Gzip(MultiGzDecoder::new(Vec::new()).into())),
            // RFC 9110 requires the zlib header, whose low four bits are 8, but some servers omit it.
            "deflate" if first_byte & 0x0f == 8 => Ok(Self::Zlib(ZlibDecoder::new(Vec::new()))),
            "deflate" => Ok(Self::RawDeflate(DeflateDecoder::new(Vec::new()))),
            // The message omits the coding, which is lowercase here, so a secret in it would not be masked.
            _ => Err(Error::InternalError(Some(
                "the response has an unsupported encoding; a plugin with a secret can receive only gzip and deflate"
                    .into(),
            ))),
        }
    }

    /// Consumes a part of `input`. One `write` fills at most the decoder's internal buffer, which bounds the output.
    fn decode_next_chunk(&mut self, input: &mut Bytes) -> io::Result<Vec<u8>> {
        let writer: &mut dyn Write = match self {
            Self::Gzip(decoder) => decoder,
            Self::Zlib(decoder) => decoder,
            Self::RawDeflate(decoder) => decoder,
        };
        let consumed_length = writer.write(input)?;
        if consumed_length == 0 {
            return Err(io::Error::other("data follows the end of the compressed stream"));
        }
        input.advance(consumed_length);
        writer.flush()?;
        Ok(std::mem::take(match self {
            Self::Gzip(decoder) => decoder.get_mut(),
            Self::Zlib(decoder) => decoder.get_mut(),
            Self::RawDeflate(decoder) => decoder.get_mut(),
        }))
    }

    /// Fails if the input was truncated.
    fn finish(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip(decoder) => decoder.finish(),
            Self::Zlib(decoder) => decoder.finish(),
            Self::RawDeflate(decoder) => decoder.finish(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use flate2::Compression;
    use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn output_is_complete_and_bounded_for_any_chunk_size(
            text in "[ab]{0,40}",
            repeat_count in prop::sample::select(vec![1, 1, 1, 9000]),
            format in 0..3,
            chunk_size in 1usize..300,
        ) {
            let (original, level) = (text.repeat(repeat_count).into_bytes(), Compression::default());
            let (coding, mut encoder): (_, Box<dyn Read>) = match format {
                0 => ("gzip", Box::new(GzEncoder::new(&original[..], level))),
                1 => ("deflate", Box::new(ZlibEncoder::new(&original[..], level))),
                _ => ("deflate", Box::new(DeflateEncoder::new(&original[..], level))),
            };
            let mut compressed = Vec::new();
            encoder.read_to_end(&mut compressed).unwrap();

            let (mut decoder, mut decoded) = (Decoder::new(coding, compressed[0]).unwrap(), Vec::new());
            for mut input in compressed.chunks(chunk_size).map(Bytes::copy_from_slice) {
                while !input.is_empty() {
                    let output = decoder.decode_next_chunk(&mut input).unwrap();
                    prop_assert!(output.len() <= 128 * 1024);
                    decoded.extend(output);
                }
            }
            decoded.extend(decoder.finish().unwrap());
            prop_assert!(decoded == original);
        }
    }
}
