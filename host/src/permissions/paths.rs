//! Conversions between `file://` URIs, guest paths and operating system paths.
//!
//! A guest path is absolute and uses `/`. On Windows, `C:\notes` is `/C:/notes` and
//! `\\server\share` is `/UNC/server/share`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use url::Url;

/// An operating system's path syntax. It is a run-time value so that both variants are tested on every platform.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PathStyle {
    Unix,
    Windows,
}

pub const NATIVE_PATH_STYLE: PathStyle = if cfg!(windows) { PathStyle::Windows } else { PathStyle::Unix };

fn starts_with_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':'] | [letter, b':', b'/', ..] if letter.is_ascii_alphabetic())
}

impl PathStyle {
    /// Converts a system path to a guest path. A relative path stays relative.
    pub fn to_guest(self, path: &str) -> String {
        if self == Self::Unix {
            return path.to_owned();
        }
        let path = path.replace('\\', "/");
        let unrooted = path.strip_prefix('/').unwrap_or(&path);
        if starts_with_drive(unrooted) {
            format!("/{}{}", unrooted[..1].to_ascii_uppercase(), &unrooted[1..])
        } else if let Some(share) = path.strip_prefix("//") {
            format!("/UNC/{share}")
        } else {
            path
        }
    }

    pub fn to_system(self, guest: &str) -> String {
        if self == Self::Unix {
            return guest.to_owned();
        }
        let path = match guest.strip_prefix("/UNC/") {
            Some(share) => format!("//{share}"),
            None if guest.len() == "/C:".len() => format!("{}/", guest.trim_start_matches('/')),
            None => guest.trim_start_matches('/').to_owned(),
        };
        path.replace('/', "\\")
    }

    /// The guest path of a `file://` URI, decoded once.
    pub fn from_uri(self, uri: &str) -> Result<String> {
        let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file").context("it is not a file:// URI")?;
        ensure!(url.query().is_none() && url.fragment().is_none(), "a `?` or `#` in its path must be percent-encoded");
        let path = percent_decode_str(url.path()).decode_utf8().context("its path is not UTF-8")?;
        ensure!(!path.contains('\0'), "its path contains a NUL");
        let path = match (url.host_str(), self) {
            (None, _) => self.to_guest(&path),
            (Some(server), Self::Windows) => self.to_guest(&format!("//{server}{path}")),
            (Some(server), Self::Unix) => anyhow::bail!("it is on another machine, {server}"),
        };
        let path = normalize_guest_path(&path);
        let has_share = path.strip_prefix("/UNC/").is_some_and(|share| share.contains('/'));
        let has_drive = starts_with_drive(&path[1..]) && self.to_guest(&path) == path;
        ensure!(self == Self::Unix || has_share || has_drive, "its path has no drive or share");
        Ok(path)
    }
}

/// Removes `.`, `..` and repeated slashes from an absolute guest path, without accessing the disk.
pub fn normalize_guest_path(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    format!("/{}", parts.join("/"))
}

/// Returns the normalized `path` relative to `directory`, which is `.` for the directory itself.
pub fn strip_directory_prefix<'a>(path: &'a str, directory: &str) -> Option<&'a str> {
    match path.strip_prefix(directory.trim_end_matches('/'))? {
        "" | "/" => Some("."),
        rest => rest.strip_prefix('/'),
    }
}

pub fn to_guest_path(path: &Path) -> String {
    normalize_guest_path(&NATIVE_PATH_STYLE.to_guest(&path.to_string_lossy()))
}

pub fn to_system_path(guest: &str) -> PathBuf {
    NATIVE_PATH_STYLE.to_system(guest).into()
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn uris_are_decoded_once() {
        let unix = |uri| PathStyle::Unix.from_uri(uri).ok();
        assert_eq!(unix("file:///a%20b/caf%C3%A9/%2520/").as_deref(), Some("/a b/café/%20"));
        assert_eq!(unix("FILE://localhost/a/../b").as_deref(), Some("/b"));
        assert_eq!(unix("file:///a/..%2F..%2Fb").as_deref(), Some("/b"));
        for refused in ["https://example.com/a", "/a", "file://server/a", "file:///a%00", "file:///%ff", "file:///a#b"]
        {
            assert_eq!(unix(refused), None, "{refused}");
        }
    }

    #[test]
    fn windows_uris_name_a_drive_or_a_share() {
        let windows = |uri| PathStyle::Windows.from_uri(uri).ok().map(|path| PathStyle::Windows.to_system(&path));
        assert_eq!(windows("file:///c%3A/My%20Code").as_deref(), Some(r"C:\My Code"));
        assert_eq!(windows("file:///C:/").as_deref(), Some(r"C:\"));
        assert_eq!(windows("file://server/share/a").as_deref(), Some(r"\\server\share\a"));
        for refused in ["file:///home/a", "file:/%5C", "file://server", "file:///C:/%2F..%2Fa"] {
            assert_eq!(windows(refused), None, "{refused}");
        }
    }

    #[test]
    fn sibling_with_common_prefix_is_outside_the_directory() {
        assert_eq!(strip_directory_prefix("/code/app/src", "/code/app"), Some("src"));
        assert_eq!(strip_directory_prefix("/code/app", "/code/app"), Some("."));
        assert_eq!(strip_directory_prefix("/code/app-secrets", "/code/app"), None);
        assert_eq!(strip_directory_prefix("/code", "/"), Some("code"));
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn path_round_trips_through_uri(parts in prop::collection::vec("[^/\\x00.][^/\\x00]{0,6}", 1..4)) {
            let encoded: Vec<_> = parts.iter().map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC).to_string()).collect();
            let path = PathStyle::Unix.from_uri(&format!("file:///{}", encoded.join("/"))).unwrap();
            prop_assert_eq!(path, format!("/{}", parts.join("/")));
        }

        #[test]
        fn windows_path_round_trips_through_guest_path(path in r"([A-Z]:|\\\\[a-z]{1,4})(\\[a-z é]{1,4}){1,3}") {
            prop_assert_eq!(PathStyle::Windows.to_system(&PathStyle::Windows.to_guest(&path)), path);
        }
    }
}
