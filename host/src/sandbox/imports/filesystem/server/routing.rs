//! Finds the open directory or the mount that contains a path under a server's `/`.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::permissions::paths::{normalize_guest_path, strip_directory_prefix};
use crate::sandbox::imports::filesystem::error::{FileErrorCode, FileResult};
use crate::sandbox::imports::filesystem::guard::FileAccessGuard;
use crate::sandbox::imports::filesystem::operation::RelativePathBase;
use crate::sandbox::imports::filesystem::resolve::MAX_PATH_LENGTH;

/// Returns the base of `path`, which is relative to the absolute `directory`, and the path from that base.
pub fn route_virtual_path(
    guard: &FileAccessGuard,
    directory: &str,
    path: &str,
) -> FileResult<(RelativePathBase<'static>, Cow<'static, str>)> {
    match path {
        "" => return Err(FileErrorCode::NoEntry.into()),
        _ if directory.len() + path.len() > MAX_PATH_LENGTH => return Err(FileErrorCode::NameTooLong.into()),
        _ if path.contains('\0') => return Err(FileErrorCode::Invalid.into()),
        _ => {}
    }
    let joined = format!("{}/{}", directory.trim_end_matches('/'), path.trim_start_matches('/'));
    let absolute = normalize_guest_path(&joined);
    let containing = iter_guest_paths(guard).filter(|(_, root)| strip_directory_prefix(&absolute, root).is_some());
    let Some((base, root)) = containing.max_by_key(|(_, root)| root.len()) else {
        let is_ancestor = iter_guest_paths(guard).any(|(_, root)| strip_directory_prefix(root, &absolute).is_some());
        return Ok((
            if is_ancestor { RelativePathBase::Ancestor } else { RelativePathBase::Unopened },
            absolute.into(),
        ));
    };
    // After a symlink, `..` is not the lexical parent, so the resolver gets each `..` that stays in the directory.
    let is_resolvable = |rest: &&str| matches!(base, RelativePathBase::OpenDirectory(_)) && !leaves_base(rest);
    let relative = strip_directory_prefix(&joined, root).filter(is_resolvable);
    let relative = relative.or_else(|| strip_directory_prefix(&absolute, root)).expect("`root` contains the path");
    Ok((base, relative.to_owned().into()))
}

/// Returns the names under `ancestor` that lead to an open directory or a mount.
pub fn list_virtual_children(guard: &FileAccessGuard, ancestor: &str) -> BTreeSet<String> {
    let descendants = iter_guest_paths(guard).filter_map(|(_, root)| strip_directory_prefix(root, ancestor));
    descendants.filter_map(|rest| rest.split('/').next()).map(String::from).collect()
}

/// The mounts come last, so that one hides an open directory with the same path.
fn iter_guest_paths(guard: &FileAccessGuard) -> impl Iterator<Item = (RelativePathBase<'static>, &str)> {
    let directories = guard.directories().iter().enumerate().flat_map(|(index, directory)| {
        directory.iter_guest_paths().map(move |path| (RelativePathBase::OpenDirectory(index), path))
    });
    let mounts = guard.inputs().mounts.iter().flat_map(|mounts| &mounts.mounts).enumerate();
    directories.chain(mounts.map(|(index, mount)| (RelativePathBase::Mount(index), mount.directory.resolved.as_str())))
}

fn leaves_base(relative_path: &str) -> bool {
    let depth = relative_path.split('/').try_fold(0_usize, |depth, name| match name {
        "" | "." => Some(depth),
        ".." => depth.checked_sub(1),
        _ => Some(depth + 1),
    });
    depth.is_none() || relative_path.starts_with('/')
}
