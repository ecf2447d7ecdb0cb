//! Copies toolpen's WIT to `OUT_DIR`, with `tools.call` declared as an async function.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const WIT_DIRECTORY: &str = "../../../wit";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={WIT_DIRECTORY}");
    let output_directory = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    copy_with_async_call(Path::new(WIT_DIRECTORY), &output_directory.join("wit"))
}

fn copy_with_async_call(source: &Path, destination: &Path) -> io::Result<()> {
    if source.is_file() {
        return fs::write(destination, fs::read_to_string(source)?.replace(" call: func(", " call: async func("));
    }
    fs::create_dir_all(destination)?;
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        copy_with_async_call(&entry.path(), &destination.join(entry.file_name()))?;
    }
    Ok(())
}
