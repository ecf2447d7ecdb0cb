//! Downloads metadata and tarballs from npm registries, and caches the tarballs by their hash.

use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use indicatif::ProgressBar;
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING};
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use url::Url;

use super::config::NpmConfig;
use super::packument::{Packument, Release};
use crate::config::{ByteCount, MIB};
use crate::home::create_private_directory;
use crate::install::download::{Downloader, create_client_builder, format_network_error};
use crate::install::fetch::FetchContext;
use crate::install::filesystem::delete_old_entries;

pub const MAX_CONCURRENT_REQUESTS: usize = 16;

const MAX_PACKUMENT_SIZE: u64 = 256 * MIB;
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(2)];
const UNUSED_TARBALL_LIFETIME: Duration = Duration::from_hours(30 * 24);
const ABBREVIATED_METADATA_TYPES: &str = "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8, */*";

pub struct RegistryClient {
    config: NpmConfig,
    client: Client,
    cache_directory: PathBuf,
    tarball_size_limit: ByteCount,
}

/// The registry has no package with the requested name.
#[derive(Debug, thiserror::Error)]
#[error("it has no such package; check the name, and the registry and token in .npmrc")]
pub struct PackageNotFound;

impl RegistryClient {
    pub fn new(config: NpmConfig, context: &FetchContext) -> Result<Self> {
        let client = config.configure_client(create_client_builder())?.build().map_err(format_network_error)?;
        let cache_directory = context.home.cache_directory().join("npm");
        create_private_directory(&cache_directory)
            .with_context(|| format!("cannot create {}", cache_directory.display()))?;
        Ok(Self { config, client, cache_directory, tarball_size_limit: context.downloader.size_limit })
    }

    pub async fn fetch_packument(&self, name: &str) -> Result<Packument> {
        let (registry_url, cutoff) = (self.config.get_registry_url(name)?, self.config.get_publication_cutoff()?);
        let fetch = async {
            // Only the full metadata has the publication times.
            let media_types = if cutoff.is_some() { "application/json" } else { ABBREVIATED_METADATA_TYPES };
            let request = self.create_request(registry_url.join(&name.replace('/', "%2f"))?, &registry_url);
            let response = send_request(request.header(ACCEPT, media_types).header(ACCEPT_ENCODING, "gzip")).await?;
            let is_compressed = response.headers().get(CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip");
            let mut body = read_response(response, ByteCount(MAX_PACKUMENT_SIZE)).await?;
            if is_compressed {
                let compressed = std::mem::take(&mut body);
                GzDecoder::new(&compressed[..]).take(MAX_PACKUMENT_SIZE).read_to_end(&mut body)?;
            }
            let mut packument: Packument =
                serde_json::from_slice(&body).context("the response is not npm metadata; check the registry's URL")?;
            cutoff.into_iter().for_each(|cutoff| packument.remove_versions_after(cutoff));
            anyhow::Ok(packument)
        };
        fetch.await.with_context(|| format!("cannot get {name} from {}", registry_url.origin().ascii_serialization()))
    }

    /// Returns the path of the verified tarball in the cache.
    pub async fn fetch_tarball(&self, release: &Release) -> Result<PathBuf> {
        let path = self.cache_directory.join(format!("{}.tgz", release.integrity.to_hex()));
        if fs::read(&path).is_ok_and(|tarball| release.integrity.matches(&tarball)) {
            File::options().append(true).open(&path).and_then(|file| file.set_modified(SystemTime::now())).ok();
            return Ok(path);
        }
        let fetch = async {
            let registry_url = self.config.get_registry_url(&release.name)?;
            let mut url = registry_url.join(&release.tarball_url).context("its tarball's URL is invalid")?;
            // A mirror may serve the public registry's metadata unchanged.
            if url.host_str() == Some("registry.npmjs.org") {
                url = registry_url.join(&format!(".{}", url.path()))?;
            }
            let response = send_request(self.create_request(url, &registry_url)).await?;
            let tarball = read_response(response, self.tarball_size_limit).await?;
            ensure!(
                release.integrity.matches(&tarball),
                "the tarball does not match its integrity hash {}, so it was damaged or replaced; tell the registry's operator",
                release.integrity
            );
            let file = tempfile::NamedTempFile::new_in(&self.cache_directory)?;
            fs::write(&file, tarball)?;
            Ok(file.persist(&path).map(drop)?)
        };
        fetch.await.with_context(|| format!("cannot download {release}"))?;
        Ok(path)
    }

    pub fn evict_unused_tarballs(&self) {
        delete_old_entries(&self.cache_directory, UNUSED_TARBALL_LIFETIME);
    }

    /// A registry's token is sent only to its own origin. reqwest removes it at a redirect to another.
    fn create_request(&self, url: Url, registry_url: &Url) -> RequestBuilder {
        let is_same_origin = url.origin() == registry_url.origin();
        let is_protected = is_same_origin || url.scheme() == "https";
        let authorization = (self.config.get_authorization(&url).filter(|_| is_protected))
            .or_else(|| self.config.get_authorization(registry_url).filter(|_| is_same_origin));
        authorization.into_iter().fold(self.client.get(url), |request, value| request.header(AUTHORIZATION, value))
    }
}

async fn send_request(request: RequestBuilder) -> Result<Response> {
    let mut delays = RETRY_DELAYS.into_iter();
    let response = loop {
        let attempt = request.try_clone().context("its URL, or the token in .npmrc, has invalid characters")?;
        let result = attempt.send().await;
        let is_transient = result.as_ref().map_or_else(
            |error| error.is_request() && !error.is_connect(),
            |response| response.status().is_server_error() || response.status() == StatusCode::TOO_MANY_REQUESTS,
        );
        match delays.next().filter(|_| is_transient) {
            Some(delay) => tokio::time::sleep(delay).await,
            None => break result.map_err(format_network_error)?,
        }
    };
    match response.status() {
        status if status.is_success() => Ok(response),
        StatusCode::NOT_FOUND => bail!(PackageNotFound),
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            bail!("the server responded with {status}; check the token for this registry in .npmrc, or run `npm login`")
        }
        status => bail!("the server responded with {status}; try again later"),
    }
}

async fn read_response(response: Response, size_limit: ByteCount) -> Result<Vec<u8>> {
    let downloader = Downloader { size_limit, progress: &ProgressBar::hidden() };
    downloader.read_body(response.content_length(), response.bytes_stream()).await
}
