//! Reads files and URLs within a size limit, and verifies them against the user's public key.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use indicatif::ProgressBar;
use reqwest::redirect::Policy;
use url::Url;

use super::signature::{PublicKey, SIGSTORE_BUNDLE_EXTENSION};
use crate::config::{ByteCount, is_loopback};

pub(super) const USER_AGENT: &str = concat!("toolpen/", env!("CARGO_PKG_VERSION"));

/// The timeout for connecting to a server, and for each read from it.
pub(super) const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Downloader<'a> {
    pub size_limit: ByteCount,
    pub progress: &'a ProgressBar,
}

impl Downloader<'_> {
    pub(super) fn read_verified_file(&self, path: &Path, key: Option<&PublicKey>) -> Result<Vec<u8>> {
        let component = self.read_file(path)?;
        if let Some(key) = key {
            let bundle = self.read_file(&path.with_added_extension(SIGSTORE_BUNDLE_EXTENSION));
            key.verify_file(&component, &bundle.context("--key requires a signature bundle next to the file")?)?;
        }
        Ok(component)
    }

    pub(super) async fn fetch_verified_url(&self, url: &Url, key: Option<&PublicKey>) -> Result<Vec<u8>> {
        let component = self.fetch_url(url).await?;
        if let Some(key) = key {
            let mut bundle_url = url.clone();
            bundle_url.set_path(&format!("{}.{SIGSTORE_BUNDLE_EXTENSION}", url.path()));
            let bundle = self.fetch_url(&bundle_url).await;
            key.verify_file(&component, &bundle.context("--key requires a signature bundle next to the file")?)?;
        }
        Ok(component)
    }

    fn read_file(&self, path: &Path) -> Result<Vec<u8>> {
        let read = || {
            let (file, mut bytes) = (File::open(path)?, Vec::new());
            self.check_size(file.metadata()?.len())?;
            // The metadata of a pipe has no length.
            self.check_size(file.take(self.size_limit.0.saturating_add(1)).read_to_end(&mut bytes)? as u64)?;
            anyhow::Ok(bytes)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    async fn fetch_url(&self, url: &Url) -> Result<Vec<u8>> {
        let is_loopback_http = url.scheme() == "http";
        let redirect_policy = Policy::custom(move |attempt| match attempt.url().scheme() {
            "https" => Policy::default().redirect(attempt),
            "http" if is_loopback_http && is_loopback(attempt.url()) => Policy::default().redirect(attempt),
            _ => attempt.error("it redirects to an address that is not https://"),
        });
        let request = async {
            let client = create_client_builder().redirect(redirect_policy).build()?;
            let response = client.get(url.clone()).send().await.map_err(format_network_error)?;
            let status = response.status();
            ensure!(status.is_success(), "the server responded with {status}; check the URL");
            self.read_body(response.content_length(), response.bytes_stream()).await
        };
        request.await.with_context(|| format!("cannot download {url}"))
    }

    pub(super) async fn read_body<E: Into<anyhow::Error>>(
        &self,
        length: Option<u64>,
        chunks: impl Stream<Item = Result<Bytes, E>>,
    ) -> Result<Vec<u8>> {
        if let Some(length) = length {
            self.check_size(length)?;
            self.progress.set_length(length);
        }
        let format_read_error =
            |error: E| anyhow!("the download is incomplete or corrupt ({}); try again", error.into().root_cause());
        let (mut chunks, mut bytes) = (pin!(chunks), Vec::new());
        while let Some(chunk) = chunks.try_next().await.map_err(format_read_error)? {
            self.check_size((bytes.len() + chunk.len()) as u64)?;
            bytes.extend_from_slice(&chunk);
            self.progress.set_position(bytes.len() as u64);
        }
        Ok(bytes)
    }

    fn check_size(&self, size: u64) -> Result<()> {
        ensure!(
            size <= self.size_limit.0,
            "its size exceeds {}; raise `plugin-size` under [limits] in toolpen.toml",
            self.size_limit
        );
        Ok(())
    }
}

pub(super) fn create_client_builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder().user_agent(USER_AGENT).connect_timeout(DOWNLOAD_TIMEOUT).read_timeout(DOWNLOAD_TIMEOUT)
}

pub(super) fn format_network_error(error: reqwest::Error) -> anyhow::Error {
    anyhow!("{}; check the address and your network", anyhow::Error::new(error).root_cause())
}
