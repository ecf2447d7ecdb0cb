//! A client of `esbuild --service`, the protocol behind esbuild's JavaScript API.
//!
//! Unlike the command line, it lets toolpen supply every module's source, so esbuild reads no module by itself. The
//! protocol is specific to a version of esbuild, which the runtime's build pins.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use bytes::{Buf, BufMut};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

const PLUGIN_NAME: &str = "toolpen";

pub struct EsbuildService {
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    _process: Child,
}

pub struct ModuleSource {
    pub contents: String,
    /// esbuild's name for the syntax, such as `ts`.
    pub loader: &'static str,
}

/// Returns the source of the module at an absolute path, or `None` to refuse it.
pub type ModuleLoader<'a> = dyn FnMut(&Path) -> Option<ModuleSource> + 'a;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BuildResult {
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
    pub output_files: Vec<OutputFile>,
}

#[derive(Deserialize)]
pub struct OutputFile {
    pub contents: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnostic {
    pub id: String,
    pub text: String,
    pub location: Option<SourceLocation>,
    plugin_name: String,
}

#[derive(Deserialize)]
pub struct SourceLocation {
    /// Relative to the working directory, with `/` as the separator.
    pub file: String,
    /// One-based.
    pub line: usize,
    /// Zero-based, in bytes.
    pub column: usize,
    pub length: usize,
}

impl Diagnostic {
    /// If true, `location` is that of the import's specifier.
    pub fn is_unresolved_import(&self) -> bool {
        self.plugin_name == PLUGIN_NAME
            || self.id == "ignored-dynamic-import"
            || self.text.starts_with("Could not resolve")
    }
}

impl EsbuildService {
    /// Starts `program` with a build context for `entry`, which is relative to `working_directory`.
    pub async fn start(program: &Path, working_directory: &Path, entry: &Path, flags: &[String]) -> Result<Self> {
        let create_command = || {
            let mut command = Command::new(program);
            command.env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
            command
        };
        let format_error = || format!("cannot start {}; install toolpen's runtimes again", program.display());
        let version = create_command().arg("--version").output().await.with_context(format_error)?.stdout;
        let service_flag = format!("--service={}", String::from_utf8_lossy(&version).trim());
        let mut process = create_command().arg(service_flag).spawn().with_context(format_error)?;
        let (stdin, stdout) = process.stdin.take().zip(process.stdout.take()).expect("both streams are piped");
        let mut service = Self { stdin, stdout: BufReader::new(stdout), _process: process };
        // The first frame is the version.
        service.read_frame().await?;
        let on_load = json!([{ "id": 0, "filter": ".*", "namespace": "file" }]);
        let request = json!({
            "command": "build", "key": 0, "context": true, "write": false, "flags": flags, "nodePaths": [],
            "entries": [["", working_directory.join(entry)]], "absWorkingDir": working_directory,
            "stdinContents": null, "stdinResolveDir": null,
            "plugins": [{ "name": PLUGIN_NAME, "onStart": false, "onEnd": true, "onResolve": [], "onLoad": on_load }],
        });
        if let Some(error) = service.send_request(&request, &mut |_| None).await?.errors.first() {
            bail!("esbuild refused its options: {}", error.text);
        }
        Ok(service)
    }

    /// Builds the bundle. Modules whose source is the same as in the previous build are not parsed again.
    pub async fn build(&mut self, load_module: &mut ModuleLoader<'_>) -> Result<BuildResult> {
        self.send_request(&json!({ "command": "rebuild", "key": 0 }), load_module).await
    }

    /// Answers esbuild's requests until it responds to `request`.
    async fn send_request(&mut self, request: &Value, load_module: &mut ModuleLoader<'_>) -> Result<BuildResult> {
        self.write_packet(0, request).await?;
        let mut build_result = None;
        loop {
            let frame = self.read_frame().await?;
            let mut reader = frame.as_slice();
            // The header is the request's ID, followed by a bit that is set in a response.
            let (header, message) = (reader.try_get_u32_le()?, decode_value(&mut reader)?);
            if header & 1 == 1 {
                if let Some(error) = message["error"].as_str() {
                    bail!("esbuild failed: {error}");
                }
                return Ok(serde_json::from_value(build_result.unwrap_or(message))?);
            }
            let mut response = json!({ "errors": [], "warnings": [] });
            if message["command"] == "on-load" {
                response = format_load_response(load_module(message["path"].as_str().unwrap_or_default().as_ref()));
            } else if message["command"] == "on-end" {
                build_result = Some(message);
            }
            self.write_packet(header | 1, &response).await?;
        }
    }

    async fn read_frame(&mut self) -> Result<Vec<u8>> {
        let read = async {
            let mut frame = vec![0; self.stdout.read_u32_le().await? as usize];
            self.stdout.read_exact(&mut frame).await.map(|_| frame)
        };
        read.await.context("esbuild exited unexpectedly")
    }

    async fn write_packet(&mut self, header: u32, value: &Value) -> Result<()> {
        let (mut packet, mut frame) = (header.to_le_bytes().to_vec(), Vec::new());
        encode_value(value, &mut packet);
        encode_bytes(&packet, &mut frame);
        self.stdin.write_all(&frame).await.context("esbuild exited unexpectedly")
    }
}

fn format_load_response(source: Option<ModuleSource>) -> Value {
    match source {
        Some(ModuleSource { contents, loader }) => json!({ "id": 0, "contents": contents, "loader": loader }),
        None => json!({ "id": 0, "errors": [{
            "id": "", "pluginName": PLUGIN_NAME, "text": "The file is outside the package, or cannot be read",
            "location": null, "notes": [], "detail": -1,
        }] }),
    }
}

const NULL_TAG: u8 = 0;
const BOOLEAN_TAG: u8 = 1;
const INTEGER_TAG: u8 = 2;
const STRING_TAG: u8 = 3;
const BYTES_TAG: u8 = 4;
const ARRAY_TAG: u8 = 5;
const OBJECT_TAG: u8 = 6;

fn encode_bytes(bytes: &[u8], output: &mut Vec<u8>) {
    output.put_u32_le(bytes.len() as u32);
    output.extend_from_slice(bytes);
}

/// The value of the key `contents` is encoded as bytes, which JSON does not have.
fn encode_value(value: &Value, output: &mut Vec<u8>) {
    match value {
        Value::Null => output.push(NULL_TAG),
        Value::Bool(flag) => output.extend([BOOLEAN_TAG, u8::from(*flag)]),
        Value::Number(number) => {
            output.push(INTEGER_TAG);
            output.put_i32_le(number.as_i64().unwrap_or_default() as i32);
        }
        Value::String(text) => {
            output.push(STRING_TAG);
            encode_bytes(text.as_bytes(), output);
        }
        Value::Array(items) => {
            output.push(ARRAY_TAG);
            output.put_u32_le(items.len() as u32);
            items.iter().for_each(|item| encode_value(item, output));
        }
        Value::Object(fields) => {
            output.push(OBJECT_TAG);
            output.put_u32_le(fields.len() as u32);
            for (key, field) in fields {
                encode_bytes(key.as_bytes(), output);
                let tag_index = output.len();
                encode_value(field, output);
                if key == "contents" {
                    output[tag_index] = BYTES_TAG;
                }
            }
        }
    }
}

fn decode_string(input: &mut &[u8]) -> Result<String> {
    let length = input.try_get_u32_le()? as usize;
    Ok(String::from_utf8_lossy(input.split_off(..length).context("esbuild sent a truncated packet")?).into())
}

fn decode_value(input: &mut &[u8]) -> Result<Value> {
    Ok(match input.try_get_u8()? {
        NULL_TAG => Value::Null,
        BOOLEAN_TAG => (input.try_get_u8()? != 0).into(),
        INTEGER_TAG => input.try_get_i32_le()?.into(),
        STRING_TAG | BYTES_TAG => decode_string(input)?.into(),
        ARRAY_TAG => (0..input.try_get_u32_le()?).map(|_| decode_value(input)).collect::<Result<Vec<_>>>()?.into(),
        OBJECT_TAG => {
            let fields = (0..input.try_get_u32_le()?).map(|_| Ok((decode_string(input)?, decode_value(input)?)));
            fields.collect::<Result<Map<_, _>>>()?.into()
        }
        tag => bail!("esbuild sent a value with the unknown tag {tag}"),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn a_value_round_trips_and_its_prefix_is_an_error(text in ".{0,8}", number: i32, flag: bool, length in 0..30_usize) {
            let (value, mut encoded) = (json!({ "contents": text, "list": [number, flag, null, text] }), Vec::new());
            encode_value(&value, &mut encoded);
            prop_assert_eq!(decode_value(&mut encoded.as_slice()).unwrap(), value);
            prop_assert!(decode_value(&mut &encoded[..length]).is_err());
        }
    }
}
