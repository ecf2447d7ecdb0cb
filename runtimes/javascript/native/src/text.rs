//! Conversions and searches for `Buffer`.

use std::borrow::Cow;

use base64_simd::{STANDARD, URL_SAFE_NO_PAD};
use rquickjs::{ArrayBuffer, Ctx, Function, Object, TypedArray, qjs};

use crate::engine::get_bytes;

type Bytes<'js> = TypedArray<'js, u8>;
type JsString<'js> = rquickjs::String<'js>;

const BASE64_ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";

pub fn install<'js>(ctx: &Ctx<'js>, exports: &Object<'js>) -> rquickjs::Result<()> {
    let install_formatter = |name: &str, format: fn(&[u8]) -> Cow<'_, str>| {
        let function = move |ctx: Ctx<'js>, array: Bytes<'js>, start: usize, end: usize| {
            // SAFETY: Creating a string runs no JavaScript.
            JsString::from_str(ctx, &format(unsafe { get_bytes(&array) }.get(start..end).unwrap_or_default()))
        };
        exports.set(name, Function::new(ctx.clone(), function)?)
    };
    install_formatter("formatUtf8", format_utf8)?;
    install_formatter("formatLatin1", |bytes| bytes.iter().copied().map(char::from).collect())?;
    install_formatter("formatBase64", |bytes| STANDARD.encode_to_string(bytes).into())?;
    install_formatter("formatBase64Url", |bytes| URL_SAFE_NO_PAD.encode_to_string(bytes).into())?;
    install_formatter("formatHex", format_hex)?;

    let install_parser = |name: &str, parse: fn(&[u8]) -> Cow<'_, [u8]>| {
        let function = move |ctx: Ctx<'js>, text: JsString<'js>| {
            with_utf8(&text, |bytes| ArrayBuffer::new_copy(ctx, &*parse(bytes)))?
        };
        exports.set(name, Function::new(ctx.clone(), function)?)
    };
    install_parser("parseUtf8", |bytes| bytes.into())?;
    install_parser("parseBase64", |bytes| parse_base64(bytes).into())?;

    exports.set("getUtf8Length", Function::new(ctx.clone(), |text: JsString<'js>| with_utf8(&text, <[u8]>::len))?)?;
    exports.set("findText", Function::new(ctx.clone(), find_text)?)?;
    exports.set("compareBytes", Function::new(ctx.clone(), compare_bytes)?)
}

/// Calls `consume` with `text` as UTF-8, in which U+FFFD replaces each lone surrogate.
pub fn with_utf8<T>(text: &JsString<'_>, consume: impl FnOnce(&[u8]) -> T) -> rquickjs::Result<T> {
    let context = text.ctx().as_raw().as_ptr();
    let mut length = 0;
    // SAFETY: QuickJS returns `length` bytes, which are valid until they are freed below.
    unsafe {
        let pointer = qjs::JS_ToCStringLen2(context, &raw mut length, text.as_raw(), false);
        if pointer.is_null() {
            return Err(rquickjs::Error::Exception);
        }
        let result = consume(&replace_surrogates(std::slice::from_raw_parts(pointer.cast(), length as usize)));
        qjs::JS_FreeCString(context, pointer);
        Ok(result)
    }
}

/// Converts WTF-8, in which a surrogate is 0xED, a byte from 0xA0 and one more byte, to UTF-8.
fn replace_surrogates(wtf8: &[u8]) -> Cow<'_, [u8]> {
    let mut utf8 = Cow::Borrowed(wtf8);
    for index in memchr::memchr_iter(0xED, wtf8).filter(|index| wtf8[index + 1] >= 0xA0) {
        utf8.to_mut()[index..index + 3].copy_from_slice("\u{FFFD}".as_bytes());
    }
    utf8
}

fn format_utf8(bytes: &[u8]) -> Cow<'_, str> {
    // Validation alone is several times faster than the lossy conversion.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

fn format_hex(bytes: &[u8]) -> Cow<'_, str> {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .map(|digit| char::from(HEX_DIGITS[usize::from(digit)]))
        .collect()
}

/// Decodes as Node.js does: both alphabets are accepted, other characters are skipped, and `=` ends the input.
fn parse_base64(text: &[u8]) -> Vec<u8> {
    const INVALID: u8 = u8::MAX;
    const VALUES: [u8; 256] = {
        let mut values = [INVALID; 256];
        let mut value = 0;
        while value < BASE64_ALPHABET.len() {
            values[BASE64_ALPHABET[value] as usize] = value as u8;
            value += 1;
        }
        (values[b'-' as usize], values[b'_' as usize]) = (62, 63);
        values
    };
    let text = &text[..memchr::memchr(b'=', text).unwrap_or(text.len())];
    let mut bytes = Vec::with_capacity(text.len() / 4 * 3 + 2);
    let (mut bits, mut bit_count) = (0_u32, 0);
    for value in text.iter().map(|&character| VALUES[usize::from(character)]).filter(|&value| value != INVALID) {
        bits = bits << 6 | u32::from(value);
        bit_count += 6;
        if bit_count >= 8 {
            bit_count -= 8;
            bytes.push((bits >> bit_count) as u8);
        }
    }
    bytes
}

/// Returns the index of the UTF-8 of `text` in `array`, from `start` on, or -1.
fn find_text(array: Bytes<'_>, text: JsString<'_>, start: usize) -> rquickjs::Result<f64> {
    // SAFETY: Converting a string runs no JavaScript.
    let bytes = unsafe { get_bytes(&array) }.get(start..).unwrap_or_default();
    let index = with_utf8(&text, |needle| memchr::memmem::find(bytes, needle))?;
    Ok(index.map_or(-1.0, |index| (start + index) as f64))
}

fn compare_bytes(left: Bytes<'_>, right: Bytes<'_>) -> i32 {
    // SAFETY: Comparing runs no JavaScript.
    unsafe { get_bytes(&left).cmp(get_bytes(&right)) as i32 }
}
