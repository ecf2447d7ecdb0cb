//! Implements the `files` interface.

use wasip3::filesystem::preopens::get_directories;
use wasip3::filesystem::types::{Descriptor, DescriptorFlags, NewTimestamp, OpenFlags, PathFlags};
use wasip3::wit_stream;

use crate::exports::test::async_component::files::Guest;
use crate::{AsyncComponent, format_error};

impl Guest for AsyncComponent {
    async fn read(path: String) -> Result<String, String> {
        let (contents, result) = open_path(&path, OpenFlags::empty(), DescriptorFlags::READ).await?.read_via_stream(0);
        let bytes = contents.collect().await;
        result.await.map_err(format_error)?;
        String::from_utf8(bytes).map_err(format_error)
    }

    async fn write(path: String, text: String) -> Result<(), String> {
        write_text(&path, text, OpenFlags::TRUNCATE).await
    }

    async fn append(path: String, text: String) -> Result<(), String> {
        write_text(&path, text, OpenFlags::empty()).await
    }

    async fn entries(path: String) -> Result<String, String> {
        let (entries, result) = open_path(&path, OpenFlags::DIRECTORY, DescriptorFlags::READ).await?.read_directory();
        let mut names: Vec<_> = entries.collect().await.into_iter().map(|entry| entry.name).collect();
        result.await.map_err(format_error)?;
        names.sort();
        Ok(names.join("\n"))
    }

    async fn stat(path: String) -> Result<String, String> {
        let (directory, path) = find_preopen(&path);
        Ok(directory.stat_at(PathFlags::SYMLINK_FOLLOW, path).await.map_err(format_error)?.size.to_string())
    }

    async fn readlink(path: String) -> Result<String, String> {
        let (directory, path) = find_preopen(&path);
        directory.readlink_at(path).await.map_err(format_error)
    }

    async fn touch(path: String) -> Result<(), String> {
        let (directory, path) = find_preopen(&path);
        let (accessed, modified) = (NewTimestamp::NoChange, NewTimestamp::Now);
        directory.set_times_at(PathFlags::SYMLINK_FOLLOW, path, accessed, modified).await.map_err(format_error)
    }

    async fn mkdir(path: String) -> Result<(), String> {
        let (directory, path) = find_preopen(&path);
        directory.create_directory_at(path).await.map_err(format_error)
    }

    async fn rmdir(path: String) -> Result<(), String> {
        let (directory, path) = find_preopen(&path);
        directory.remove_directory_at(path).await.map_err(format_error)
    }

    async fn remove(path: String) -> Result<(), String> {
        let (directory, path) = find_preopen(&path);
        directory.unlink_file_at(path).await.map_err(format_error)
    }

    async fn rename(path: String, to: String) -> Result<(), String> {
        let ((directory, path), (to_directory, to)) = (find_preopen(&path), find_preopen(&to));
        directory.rename_at(path, &to_directory, to).await.map_err(format_error)
    }

    async fn symlink(path: String, to: String) -> Result<(), String> {
        let (directory, path) = find_preopen(&path);
        directory.symlink_at(to, path).await.map_err(format_error)
    }

    async fn hardlink(path: String, to: String) -> Result<(), String> {
        let ((directory, path), (to_directory, to)) = (find_preopen(&path), find_preopen(&to));
        to_directory.link_at(PathFlags::empty(), to, &directory, path).await.map_err(format_error)
    }

    async fn write_after_rename(path: String, to: String, name: String) -> Result<(), String> {
        let held = open_path(&path, OpenFlags::DIRECTORY, DescriptorFlags::READ).await?;
        Self::rename(path, to).await?;
        held.open_at(PathFlags::empty(), name, OpenFlags::CREATE, DescriptorFlags::WRITE)
            .await
            .map(drop)
            .map_err(format_error)
    }

    async fn hold_streams(path: String, count: u32) -> Result<(), String> {
        let mut streams = Vec::new();
        for _ in 0..count {
            streams.push(open_path(&path, OpenFlags::empty(), DescriptorFlags::READ).await?.read_via_stream(0));
        }
        Ok(())
    }
}

/// Returns the innermost preopen that contains `path`, and the rest of `path`, which is not normalized.
fn find_preopen(path: &str) -> (Descriptor, String) {
    let path = format!("{path}/");
    let containing = get_directories().into_iter().filter_map(|(directory, prefix)| {
        let rest = path.strip_prefix(prefix.trim_end_matches('/'))?.strip_prefix('/')?;
        Some((directory, rest.strip_suffix('/').unwrap_or(".").to_owned()))
    });
    containing.min_by_key(|(_, rest)| rest.len()).expect("the preopen `/` contains every absolute path")
}

async fn open_path(path: &str, open_flags: OpenFlags, flags: DescriptorFlags) -> Result<Descriptor, String> {
    let (directory, path) = find_preopen(path);
    directory.open_at(PathFlags::SYMLINK_FOLLOW, path, open_flags, flags).await.map_err(format_error)
}

/// Appends unless `open_flags` has `TRUNCATE`.
async fn write_text(path: &str, text: String, open_flags: OpenFlags) -> Result<(), String> {
    let file = open_path(path, open_flags | OpenFlags::CREATE, DescriptorFlags::WRITE).await?;
    let (mut writer, reader) = wit_stream::new();
    let result = if open_flags.is_empty() { file.append_via_stream(reader) } else { file.write_via_stream(reader, 0) };
    writer.write_all(text.into_bytes()).await;
    drop(writer);
    result.await.map_err(format_error)
}
