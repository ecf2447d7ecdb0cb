//! Pulls a component from an OCI registry, where it is the one Wasm layer of an artifact.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use docker_credential::DockerCredential;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError as Error, OciErrorCode};
use oci_client::manifest::{OciManifest, WASM_LAYER_MEDIA_TYPE};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use url::Url;

use super::download::{DOWNLOAD_TIMEOUT, Downloader, USER_AGENT, format_network_error};
use super::signature::PublicKey;
use crate::config::is_loopback;
use crate::home::expand_tilde;

/// Tools wrote the second media type before the Wasm artifact layout was standardised.
const OCI_WASM_LAYER_MEDIA_TYPES: [&str; 2] = ["application/wasm", WASM_LAYER_MEDIA_TYPE];

pub async fn pull_oci_component(
    reference: &Reference,
    key: Option<&PublicKey>,
    downloader: &Downloader<'_>,
) -> Result<Vec<u8>> {
    let pull = async {
        let (client, manifest, digest) =
            fetch_oci_manifest(reference).await.map_err(|error| format_registry_error(error, reference))?;
        let layers = match &manifest {
            OciManifest::Image(image) => image.layers.as_slice(),
            OciManifest::ImageIndex(_) => &[],
        };
        let layers: Vec<_> =
            layers.iter().filter(|layer| OCI_WASM_LAYER_MEDIA_TYPES.contains(&layer.media_type.as_str())).collect();
        let [layer] = layers[..] else {
            bail!("it is not a Wasm artifact; push the plugin as its one layer of type application/wasm");
        };
        // Verifies by digest, so that the tag cannot change between the verification and the pull.
        key.map(|key| key.verify_artifact(&reference.clone_with_digest(digest))).transpose()?;
        // Passes only the digest, so that no URL in the manifest is followed.
        let blob = client.pull_blob_stream(reference, layer.digest.as_str()).await;
        let blob = blob.map_err(|error| format_registry_error(error, reference))?;
        downloader.read_body(layer.size.try_into().ok(), blob.stream).await
    };
    pull.await.with_context(|| format!("cannot pull oci://{reference}"))
}

async fn fetch_oci_manifest(reference: &Reference) -> Result<(Client, OciManifest, String), Error> {
    let credentials = read_docker_credentials(reference).unwrap_or(RegistryAuth::Anonymous);
    let fetch_with = async |protocol| {
        let (user_agent, connect_timeout, read_timeout) = (USER_AGENT, Some(DOWNLOAD_TIMEOUT), Some(DOWNLOAD_TIMEOUT));
        let client = Client::try_from(ClientConfig {
            protocol,
            user_agent,
            connect_timeout,
            read_timeout,
            ..Default::default()
        })?;
        let (manifest, digest) = client.pull_manifest(reference, &credentials).await?;
        Ok((client, manifest, digest))
    };
    let is_local = Url::parse(&format!("https://{}", reference.registry())).is_ok_and(|url| is_loopback(&url));
    match fetch_with(ClientProtocol::Https).await {
        // As for Docker, a registry on this machine need not have TLS.
        Err(Error::RequestError(_)) if is_local => fetch_with(ClientProtocol::Http).await,
        result => result,
    }
}

/// Returns the credentials that `docker login` or `oras login` stored. A public artifact needs none.
fn read_docker_credentials(reference: &Reference) -> Option<RegistryAuth> {
    let configured = std::env::var_os("DOCKER_CONFIG").map(PathBuf::from);
    let directory = configured.or_else(|| expand_tilde(Path::new("~/.docker")).ok())?;
    let server = match reference.registry() {
        "docker.io" => "https://index.docker.io/v1/",
        other => other,
    };
    match docker_credential::get_credential_from_reader(File::open(directory.join("config.json")).ok()?, server).ok()? {
        DockerCredential::UsernamePassword(user, password) => Some(RegistryAuth::Basic(user, password)),
        // Azure's registry stores such a token, and takes it as the password of this user.
        DockerCredential::IdentityToken(token) => {
            Some(RegistryAuth::Basic("00000000-0000-0000-0000-000000000000".into(), token))
        }
    }
}

fn format_registry_error(error: Error, reference: &Reference) -> anyhow::Error {
    let access_denied =
        || anyhow!("the registry denies access; check the name, or run `docker login {}`", reference.registry());
    match error {
        Error::UnauthorizedError { .. } | Error::AuthenticationFailure(_) => access_denied(),
        Error::RegistryError { envelope, .. } => match envelope.errors.first().map(|error| &error.code) {
            Some(OciErrorCode::Denied | OciErrorCode::Unauthorized) => access_denied(),
            Some(OciErrorCode::ManifestUnknown | OciErrorCode::NameUnknown) => {
                anyhow!("the registry has no such artifact; check its name and tag")
            }
            _ => anyhow!("{}", envelope.to_string().trim()),
        },
        Error::ServerError { code, .. } => {
            anyhow!("the server responded with {code}; check that it is an OCI registry")
        }
        Error::RequestError(error) => format_network_error(error),
        other => other.into(),
    }
}
