//! Streaming Zstandard, for `node:zlib` and for the `zstd` content encoding that `fetch` accepts.

use rquickjs::class::Trace;
use rquickjs::{Class, Ctx, JsLifetime, Object, TypedArray};
use zstd::stream::raw::{Decoder, Encoder, InBuffer, Operation, OutBuffer};

use crate::byte_streams::throw_coded_error;

const OUTPUT_CHUNK_BYTES: usize = 128 << 10;

pub fn install<'js>(_ctx: &Ctx<'js>, exports: &Object<'js>) -> rquickjs::Result<()> {
    Class::<ZstdCodec>::define(exports)
}

enum Direction {
    Compress(Encoder<'static>),
    Decompress(Decoder<'static>),
}

#[derive(Trace, JsLifetime)]
#[rquickjs::class]
pub struct ZstdCodec {
    #[qjs(skip_trace)]
    direction: Direction,
    is_frame_complete: bool,
}

#[rquickjs::methods(rename_all = "camelCase")]
impl ZstdCodec {
    /// Without a `compression_level`, the codec decompresses.
    #[qjs(constructor)]
    pub fn new(compression_level: Option<i32>) -> rquickjs::Result<Self> {
        let direction = match compression_level {
            Some(level) => Direction::Compress(Encoder::new(level)?),
            None => Direction::Decompress(Decoder::new()?),
        };
        Ok(Self { direction, is_frame_complete: true })
    }

    /// Consumes `chunk` and returns the output that it completes.
    pub fn process<'js>(
        &mut self,
        ctx: Ctx<'js>,
        chunk: TypedArray<'js, u8>,
        is_last: bool,
    ) -> rquickjs::Result<TypedArray<'js, u8>> {
        // SAFETY: No JavaScript runs while the slice is borrowed.
        let input = unsafe { chunk.as_bytes() }.unwrap_or_default();
        let result = match &mut self.direction {
            Direction::Compress(encoder) => run_operation(encoder, input, is_last, &mut self.is_frame_complete),
            Direction::Decompress(decoder) => run_operation(decoder, input, is_last, &mut self.is_frame_complete),
        };
        let output = result.map_err(|error| throw_coded_error(&ctx, "Z_DATA_ERROR", &error.to_string()))?;
        TypedArray::new_copy(ctx, output)
    }
}

fn run_operation(
    operation: &mut impl Operation,
    input: &[u8],
    is_last: bool,
    is_frame_complete: &mut bool,
) -> std::io::Result<Vec<u8>> {
    let (mut input, mut output) = (InBuffer::around(input), Vec::new());
    let mut has_more_output = false;
    while input.pos < input.src.len() || has_more_output {
        output.reserve(OUTPUT_CHUNK_BYTES);
        let position = output.len();
        *is_frame_complete = operation.run(&mut input, &mut OutBuffer::around_pos(&mut output, position))? == 0;
        has_more_output = !*is_frame_complete && output.len() == output.capacity();
    }
    let mut is_finishing = is_last;
    while is_finishing {
        output.reserve(OUTPUT_CHUNK_BYTES);
        let position = output.len();
        is_finishing = operation.finish(&mut OutBuffer::around_pos(&mut output, position), *is_frame_complete)? > 0;
    }
    Ok(output)
}
