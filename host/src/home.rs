//! The home directory, which holds a user's plugins, settings and state, and the paths inside it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use cap_std::fs::Dir;

use crate::atomic_file::{FileReplacement, NewFileAccess, inherit_directory_owner};
use crate::model::User;
use crate::text::quote_shell_words;

const DEFAULT_HOME_DIRECTORY: &str = "~/.toolpen";

/// As many symlinks as Linux follows in one path.
pub const MAX_SYMLINK_COUNT: usize = 40;

/// The file in [`Home::lock_directory`] that plugins' file changes and `toolpen undo` lock.
pub const FILE_TREE_LOCK_FILE_NAME: &str = "tree";

/// The name of [`Home::temporary_directory`].
pub const TEMPORARY_DIRECTORY_NAME: &str = ".temporary";
/// The directory under `state/NAME/` that has a [`Home::server_state_directory`] for each user.
pub const SERVER_STATE_DIRECTORY_NAME: &str = "server";

#[derive(Clone, Debug)]
pub struct Home {
    root: PathBuf,
    custom_plugin_directory: Option<PathBuf>,
    /// Whether suggested commands start with `TOOLPEN_HOME=…`.
    prefixes_commands: bool,
}

impl Home {
    /// Uses `TOOLPEN_HOME`, or else `~/.toolpen`. `plugin_directory` overrides the home's `plugins/`.
    pub fn from_environment(plugin_directory: Option<&Path>) -> Result<Self> {
        let variable = std::env::var_os("TOOLPEN_HOME").filter(|path| !path.is_empty());
        let root = make_absolute(variable.as_deref().map_or(Path::new(DEFAULT_HOME_DIRECTORY), Path::new))?;
        let custom_plugin_directory = plugin_directory.map(make_absolute).transpose()?;
        Ok(Self { root, custom_plugin_directory, prefixes_commands: false })
    }

    #[cfg(test)]
    pub fn at(root: PathBuf) -> Self {
        Self { root, custom_plugin_directory: None, prefixes_commands: false }
    }

    /// For a server, whose `TOOLPEN_HOME` comes from a client's configuration and may be unset in the user's shell.
    pub fn with_command_prefix(self) -> Self {
        Self { prefixes_commands: !self.is_default(), ..self }
    }

    pub fn is_default(&self) -> bool {
        make_absolute(DEFAULT_HOME_DIRECTORY.as_ref()).is_ok_and(|default| default == self.root)
    }

    /// Creates the home and the plugin directory if they are missing.
    pub fn create(&self) -> Result<()> {
        for directory in [self.root.clone(), self.plugin_directory()] {
            create_private_directory(&directory).with_context(|| {
                format!("cannot create {}; set TOOLPEN_HOME to a writable directory", directory.display())
            })?;
        }
        Ok(())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn plugin_directory(&self) -> PathBuf {
        self.custom_plugin_directory.clone().unwrap_or_else(|| self.root.join("plugins"))
    }

    pub fn has_custom_plugin_directory(&self) -> bool {
        self.custom_plugin_directory.is_some()
    }

    pub fn settings_path(&self) -> PathBuf {
        self.root.join("toolpen.toml")
    }

    pub fn cache_directory(&self) -> PathBuf {
        self.root.join("cache")
    }

    pub fn state_directory(&self) -> PathBuf {
        self.root.join("state")
    }

    /// Holds the files that the server `plugin` keeps for `user`.
    pub fn server_state_directory(&self, plugin: &str, user: &User) -> PathBuf {
        let hash_user = || hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, user.as_str().as_bytes()));
        let name = if *user == User::default() { "owner".into() } else { hash_user() };
        self.state_directory().join(plugin).join(SERVER_STATE_DIRECTORY_NAME).join(name)
    }

    /// Holds a directory for each running instance of a server.
    pub fn temporary_directory(&self) -> PathBuf {
        self.state_directory().join(TEMPORARY_DIRECTORY_NAME)
    }

    pub fn secrets_directory(&self) -> PathBuf {
        self.root.join("secrets")
    }

    /// Holds the audit log and the undo journal.
    pub fn audit_directory(&self) -> PathBuf {
        self.root.join("audit")
    }

    /// Holds the lock files that serialize plugins' file changes across processes.
    pub fn lock_directory(&self) -> PathBuf {
        self.root.join("locks")
    }

    /// Returns the shell command line that runs `toolpen grant` with `options` for `plugin` in this home.
    pub fn format_grant_command(&self, plugin: &str, options: &[&str]) -> String {
        let plugin_directory = self.custom_plugin_directory.as_ref().map(|directory| directory.to_string_lossy());
        let mut words = vec!["toolpen", "grant", plugin];
        words.extend(options);
        words.extend(plugin_directory.iter().flat_map(|directory| ["--plugins", directory]));
        let assignment = || format!("TOOLPEN_HOME={} ", quote_shell_words([&*self.root.to_string_lossy()]));
        self.prefixes_commands.then(assignment).unwrap_or_default() + &quote_shell_words(words)
    }
}

/// Returns `share/toolpen` next to the binary's directory, where `make install` puts the plugins and runtimes.
pub fn find_shared_data_directory() -> Result<PathBuf> {
    // The result is kept, because an upgrade may replace the binary of a running server.
    static BINARY_PATH: LazyLock<io::Result<PathBuf>> =
        LazyLock::new(|| std::env::current_exe().and_then(dunce::canonicalize));
    let binary = BINARY_PATH.as_ref().context("cannot find toolpen's own path")?;
    Ok(binary.ancestors().nth(2).unwrap_or(binary).join("share").join("toolpen"))
}

/// Expands a leading `~`. Clients start servers without a shell, so nothing else expands it.
pub fn expand_tilde(path: &Path) -> Result<PathBuf> {
    let Ok(rest) = path.strip_prefix("~") else { return Ok(path.to_owned()) };
    let user_home = std::env::home_dir().context("cannot expand `~`, since HOME is not set")?;
    Ok(user_home.components().chain(rest.components()).collect())
}

/// Expands `~` in `path` and resolves it against the working directory.
pub fn make_absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(expand_tilde(path)?).with_context(|| format!("`{}` is not a path", path.display()))
}

/// Creates a directory and its missing parents with mode 0700. Under `sudo`, each gets the owner of its parent.
pub fn create_private_directory(path: &Path) -> io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_private_directory)?;
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    match builder.recursive(false).create(path) {
        Ok(()) => inherit_parent_owner(path),
        Err(_) if path.is_dir() => Ok(()),
        Err(error) => Err(error),
    }
}

/// Under `sudo`, gives the new file or directory at `path` to the owner of its parent directory.
pub fn inherit_parent_owner(path: &Path) -> io::Result<()> {
    #[cfg(unix)]
    if rustix::process::geteuid().is_root() {
        use rustix::fs::{Mode, OFlags};

        // The directory's owner could replace the entry with a symlink to a file of root's.
        let (directory, name) = open_parent_directory(path)?;
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        inherit_directory_owner(&rustix::fs::openat(&directory, name, flags, Mode::empty())?.into(), &directory)?;
    }
    Ok(())
}

fn open_parent_directory(path: &Path) -> io::Result<(Dir, &OsStr)> {
    let name = path.file_name().ok_or(io::ErrorKind::InvalidFilename)?;
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    Ok((Dir::open_ambient_dir(parent, cap_std::ambient_authority())?, name))
}

/// Opens or creates an empty file whose only purpose is to be locked.
pub fn open_lock_file(path: &Path) -> io::Result<File> {
    match File::create_new(path) {
        Ok(file) => inherit_directory_owner(&file, &open_parent_directory(path)?.0).map(|()| file),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            File::options().write(true).create(true).truncate(false).open(path)
        }
        Err(error) => Err(error),
    }
}

/// Blocks until this process has an exclusive lock on `path`. Dropping the file releases the lock.
pub fn lock_file(path: &Path) -> io::Result<File> {
    open_lock_file(path).and_then(|file| file.lock().map(|()| file))
}

/// Replaces a file as [`FileReplacement`] does, and follows a symlink at `path`. A new file has mode 0600.
pub fn write_atomically(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let target = follow_final_symlinks(path)?;
        target.parent().map_or(Ok(()), create_private_directory)?;
        let (directory, name) = open_parent_directory(&target)?;
        let replacement = FileReplacement::begin(directory.try_clone()?, name, NewFileAccess::Private)?;
        replacement.file().write_all(contents)?;
        replacement.commit()?;
        // This makes the rename durable. The file is already replaced, and not every file system supports it.
        _ = directory.open(".").and_then(|directory| directory.sync_all());
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Returns the path that the symlink chain at `path` ends in, which need not exist.
fn follow_final_symlinks(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_SYMLINK_COUNT {
        let Ok(target) = path.read_link() else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(io::Error::other("its symlinks form a loop"))
}

/// Passes the contents of `file` to `consume` in chunks of 64 KiB.
pub fn read_in_chunks(file: impl io::Read, mut consume: impl FnMut(&[u8])) -> io::Result<()> {
    let mut reader = io::BufReader::with_capacity(1 << 16, file);
    while let chunk @ [_, ..] = reader.fill_buf()? {
        consume(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(())
}
