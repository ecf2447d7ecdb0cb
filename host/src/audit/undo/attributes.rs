//! Gives a restored file or directory the metadata that the journal saved.

use std::fs::File;
use std::io;
use std::time::SystemTime;

use crate::audit::snapshot::RestorableAttributes;

/// Returns the name of each piece of metadata that could not be set, with the error.
pub fn restore_attributes(
    file: &File,
    attributes: &RestorableAttributes,
    includes_time: bool,
) -> Vec<(String, io::Error)> {
    let mut failures = Vec::new();
    let mut check =
        |name: &str, result: io::Result<()>| result.map_err(|error| failures.push((name.to_owned(), error))).is_ok();
    if let Some(time) =
        attributes.modified.filter(|_| includes_time).and_then(|age| SystemTime::UNIX_EPOCH.checked_add(age))
    {
        check("modification time", file.set_modified(time));
    }
    #[cfg(unix)]
    {
        use std::os::unix::fs::{PermissionsExt, fchown};

        use xattr::FileExt;

        const ACCESS_ACL_XATTR_NAME: &str = "system.posix_acl_access";
        const SETUID_SETGID_BITS: u32 = 0o6000;

        let mut mode = attributes.mode;
        if let Some((uid, gid)) = attributes.owner {
            let has_owner = check("owner", fchown(file, Some(uid), None));
            if !(check("group", fchown(file, None, Some(gid))) && has_owner) {
                mode &= !SETUID_SETGID_BITS;
            }
        }
        // An ACL that was inherited from the directory could grant access that the original did not.
        if file.get_xattr(ACCESS_ACL_XATTR_NAME).is_ok_and(|acl| acl.is_some()) {
            check("ACL", file.remove_xattr(ACCESS_ACL_XATTR_NAME));
        }
        for (name, value) in &attributes.extended {
            let set_value = |value: Vec<u8>| match file.get_xattr(name) {
                Ok(Some(current)) if current == value => Ok(()),
                _ => file.set_xattr(name, &value),
            };
            check(
                &format!("extended attribute {name:?}"),
                hex::decode(value).map_err(io::Error::other).and_then(set_value),
            );
        }
        // The mode is set last, because `fchown` clears the set-ID bits and an ACL changes the group bits.
        check("mode", file.set_permissions(PermissionsExt::from_mode(mode)));
    }
    #[cfg(not(unix))]
    {
        let set_read_only = |metadata: std::fs::Metadata| {
            let mut permissions = metadata.permissions();
            permissions.set_readonly(attributes.mode & 0o200 == 0);
            file.set_permissions(permissions)
        };
        check("read-only flag", file.metadata().and_then(set_read_only));
    }
    failures
}
