//! The directory that lasts as long as one instance of a server.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::home::{Home, create_private_directory, lock_file, open_lock_file};

/// In an instance's directory, it is locked while the instance runs. In their parent, it serializes their creation.
const LOCK_FILE_NAME: &str = ".lock";

pub struct InstanceTemporaryDirectory {
    path: PathBuf,
    lock: Option<File>,
}

impl InstanceTemporaryDirectory {
    /// Also deletes the directories that killed processes have left.
    pub fn create(home: &Home) -> io::Result<Self> {
        let parent = home.temporary_directory();
        create_private_directory(&parent)?;
        let _parent_lock = lock_file(&parent.join(LOCK_FILE_NAME))?;
        for path in fs::read_dir(&parent)?.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()) {
            if open_lock_file(&path.join(LOCK_FILE_NAME)).is_ok_and(|file| file.try_lock().is_ok()) {
                fs::remove_dir_all(path).ok();
            }
        }
        let path = parent.join(crate::model::generate_random_token());
        create_private_directory(&path)?;
        Ok(Self { lock: Some(lock_file(&path.join(LOCK_FILE_NAME))?), path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for InstanceTemporaryDirectory {
    fn drop(&mut self) {
        // Windows cannot delete a directory that contains an open file. The next `create` deletes what remains.
        self.lock = None;
        fs::remove_dir_all(&self.path).ok();
    }
}
