//! The steps that use the file system. A file that `open` or `lock` has opened stays open for later calls.

use std::collections::HashMap;
use std::error::Error;
use std::fs::{self, File};
use std::io::{Read, Seek, Write};

use serde_json::Value;
use wasip2::filesystem::preopens;

use self::toolpen::runtime::file_locks::{LockFile, LockKind};

wit_bindgen::generate!({ path: "../../../runtimes/wit", inline: "package test:locks; world locks { import toolpen:runtime/file-locks@0.1.0; }", generate_all });

/// By path.
#[derive(Default)]
pub struct OpenFiles {
    files: HashMap<String, File>,
    locks: HashMap<String, LockFile>,
}

impl OpenFiles {
    pub fn run_step(&mut self, step: &Value) -> Result<Option<Value>, Box<dyn Error>> {
        let get_text = |name: &str| step[name].as_str().expect(name);
        let get_number = |name: &str| step[name].as_u64().expect(name);
        let path = get_text("path");
        match get_text("do") {
            "list" => {
                let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
                return Ok(Some(names.collect::<std::io::Result<Value>>()?));
            }
            "realpath" => return Ok(Some(fs::canonicalize(path)?.to_string_lossy().into())),
            "exists" => return Ok(Some(fs::metadata(path).is_ok().into())),
            "mkdir" => fs::create_dir_all(path)?,
            "remove" => fs::remove_file(path)?,
            "rename" => fs::rename(path, get_text("to"))?,
            "symlink" => preopens::get_directories()[0].0.symlink_at(get_text("to"), &path[1..])?,
            "open" => {
                self.files.insert(path.into(), File::options().read(true).append(true).create(true).open(path)?);
            }
            "close" => drop((self.files.remove(path), self.locks.remove(path))),
            "append_held" => (&self.files[path]).write_all(get_text("text").as_bytes())?,
            "resize_held" => self.files[path].set_len(get_number("length"))?,
            "stat_held" => return Ok(Some(self.files[path].metadata()?.len().into())),
            "read_held" => {
                let (mut file, mut text) = (&self.files[path], String::new());
                file.rewind()?;
                // `File::read_to_string` asks for the position, which the C library moves to the end in append mode.
                file.take(u64::MAX).read_to_string(&mut text)?;
                return Ok(Some(text.into()));
            }
            "lock" => {
                if !self.locks.contains_key(path) {
                    self.locks.insert(path.into(), LockFile::open(path)?);
                }
                let kind = if step["exclusive"] == true { LockKind::Exclusive } else { LockKind::Shared };
                let (lock, start, length) = (&self.locks[path], get_number("start"), get_number("length"));
                let is_locked = lock.is_locked(kind, start, length)?;
                let error = lock.set_lock(kind, start, length).err().map(|error| error.name());
                return Ok(Some(serde_json::json!({ "is_locked": is_locked, "error": error })));
            }
            other => panic!("there is no step {other}"),
        }
        Ok(None)
    }
}
