//! A root URI is refused, or gives an absolute path that leads nowhere but where it says.

#![no_main]

use toolpen::permissions::paths::{PathStyle, normalize_guest_path};

libfuzzer_sys::fuzz_target!(|uri: &str| {
    for style in [PathStyle::Unix, PathStyle::Windows] {
        let Ok(path) = style.from_uri(uri) else { continue };
        assert!(path.starts_with('/') && !path.contains('\0') && normalize_guest_path(&path) == path);
        let system = style.to_system(&path);
        assert_eq!(normalize_guest_path(&style.to_guest(&system)), path);
        let is_absolute_on_windows = system.starts_with(r"\\") || system.get(1..3) == Some(r":\");
        assert!(style == PathStyle::Unix || is_absolute_on_windows, "{system}");
    }
});
