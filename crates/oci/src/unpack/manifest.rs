//! Finds the layers and variables of an OCI layout or a `docker save` archive.

use std::collections::HashMap;
use std::io::{self, Error, Read};

use jaild_protocol::image::MAX_ENVIRONMENT;
use jaild_protocol::text::{excerpt, quoted};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::source::Source;
use super::stream::{Hashed, damaged};

const MAX_DOCUMENT: u64 = 4 << 20;
const MAX_NESTING: usize = 4;
const MAX_LAYERS: usize = 500;
const TAG_KEYS: [&str; 2] = ["io.containerd.image.name", "org.opencontainers.image.ref.name"];
pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

pub struct Image {
    pub layers: Vec<Layer>,
    variables: Vec<String>,
}

pub struct Layer {
    pub file: String,
    /// The digest of the decompressed tar.
    pub digest: String,
}

/// An entry of `docker save`'s manifest.json.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerManifest {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<String>>,
}

/// An OCI index or manifest.
#[derive(Deserialize)]
struct Document {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: String,
    platform: Option<Platform>,
    annotations: Option<HashMap<String, String>>,
}

#[derive(Deserialize)]
struct Platform {
    #[serde(default)]
    os: String,
    #[serde(default)]
    architecture: String,
    variant: Option<String>,
}

#[derive(Deserialize)]
struct Config {
    #[serde(flatten)]
    platform: Platform,
    config: Option<Settings>,
    rootfs: Rootfs,
}

#[derive(Deserialize)]
struct Settings {
    #[serde(rename = "Env")]
    env: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Rootfs {
    diff_ids: Option<Vec<String>>,
}

impl Image {
    /// None for a plain root file system.
    pub fn find(source: &Source, tag: Option<&str>) -> io::Result<Option<Self>> {
        let is_root = ["bin", "etc", "usr"].iter().any(|name| source.has(name));
        let (config, files) = if !is_root && source.has("manifest.json") {
            let tags = |it: &DockerManifest| it.repo_tags.clone().unwrap_or_default();
            let saved = choose(read(source, "manifest.json")?, tag, tags)?;
            (saved.config, saved.layers.unwrap_or_default())
        } else if !is_root && ["oci-layout", "index.json", "blobs"].iter().any(|it| source.has(it))
        {
            follow_index(source, tag)?
        } else if !is_root && source.has("repositories") {
            return Err(Error::other("it has no manifest.json: save it with Docker 1.10 or later"));
        } else if tag.is_some() {
            return Err(Error::other("a root file system has no tags: leave out --tag"));
        } else {
            return Ok(None);
        };
        let config: Config = read(source, &config)?;
        if !config.platform.is_ours() {
            return Err(wrong_platform([&config.platform].into_iter()));
        }
        let digests = config.rootfs.diff_ids.unwrap_or_default();
        if digests.len() != files.len() {
            return Err(damaged("its manifest and its config list different layers"));
        }
        if files.len() > MAX_LAYERS {
            return Err(Error::other(format!("it has more than {MAX_LAYERS} layers")));
        }
        let layers = files.into_iter().zip(digests).map(|(file, digest)| Layer { file, digest });
        let variables = config.config.and_then(|settings| settings.env).unwrap_or_default();
        Ok(Some(Self { layers: layers.collect(), variables }))
    }

    /// The variables in the store's format: each ends in NUL.
    pub fn environment(&self) -> io::Result<Vec<u8>> {
        let is_bad = |it: &&String| it.contains('\0') || it.find('=').is_none_or(|at| at == 0);
        if let Some(bad) = self.variables.iter().find(is_bad) {
            return Err(damaged(format!("its variable {} is not KEY=VALUE", quoted(bad))));
        }
        let bytes = Vec::from_iter(self.variables.iter().flat_map(|it| it.bytes().chain([0])));
        if bytes.len() as u64 > MAX_ENVIRONMENT {
            return Err(Error::other(format!("its variables exceed {MAX_ENVIRONMENT} bytes")));
        }
        Ok(bytes)
    }
}

/// The files of the config and the layers.
fn follow_index(source: &Source, tag: Option<&str>) -> io::Result<(String, Vec<String>)> {
    let mut document: Document = read(source, "index.json")?;
    for level in 0..MAX_NESTING {
        let (mut ours, others): (Vec<_>, Vec<_>) = (document.manifests.into_iter().flatten())
            .partition(|it| it.platform.as_ref().is_none_or(Platform::is_ours));
        if ours.is_empty() && !others.is_empty() {
            return Err(wrong_platform(others.iter().flat_map(|it| &it.platform)));
        }
        // Several tags of one image need no --tag.
        if tag.is_none() {
            ours.dedup_by(|a, b| a.digest == b.digest);
        }
        // A build for newer processors is taken only where there is no other.
        if ours.iter().any(|it| !it.needs_newer_cpu()) {
            ours.retain(|it| !it.needs_newer_cpu());
        }
        let chosen = choose(ours, tag.filter(|_| level == 0), Descriptor::tags)?;
        document = read(source, &chosen.file()?)?;
        if let Some(config) = &document.config {
            let layers = document.layers.iter().flatten().map(Descriptor::file);
            return Ok((config.file()?, layers.collect::<io::Result<_>>()?));
        }
    }
    Err(damaged("its index leads to no image"))
}

fn choose<T>(
    mut all: Vec<T>,
    tag: Option<&str>,
    tags: impl Fn(&T) -> Vec<String>,
) -> io::Result<T> {
    let known = excerpt(&Vec::from_iter(all.iter().flat_map(&tags)).join(", "), 400);
    let known = if known.is_empty() { "none".into() } else { known };
    if let Some(tag) = tag {
        all.retain(|it| tags(it).iter().any(|name| name == tag));
    }
    let why = match (all.pop(), tag) {
        (Some(only), _) if all.is_empty() => return Ok(only),
        (Some(_), _) => format!("it holds several images: choose with --tag (its tags: {known})"),
        (None, Some(tag)) => format!("it has no tag {} (its tags: {known})", quoted(tag)),
        (None, None) => "it lists no image".into(),
    };
    Err(Error::other(why))
}

impl Descriptor {
    fn file(&self) -> io::Result<String> {
        let file = format!("blobs/{}", self.digest.replacen(':', "/", 1));
        if digest_in_name(&file).as_ref() != Some(&self.digest) {
            return Err(damaged(format!("{} is no SHA-256 digest", quoted(&self.digest))));
        }
        Ok(file)
    }

    fn tags(&self) -> Vec<String> {
        TAG_KEYS.iter().filter_map(|key| self.annotations.as_ref()?.get(*key).cloned()).collect()
    }

    fn needs_newer_cpu(&self) -> bool {
        let variant = self.platform.as_ref().and_then(|it| it.variant.as_deref());
        variant.is_some_and(|variant| !["", "v1", "v8"].contains(&variant))
    }
}

impl Platform {
    fn is_ours(&self) -> bool {
        ["", "linux"].contains(&&*self.os) && ["", ARCHITECTURE].contains(&&*self.architecture)
    }
}

fn wrong_platform<'a>(offered: impl Iterator<Item = &'a Platform>) -> Error {
    let offered = Vec::from_iter(offered.map(|it| format!("{}/{}", it.os, it.architecture)));
    Error::other(format!(
        "it is for {}: pull or build it with --platform linux/{ARCHITECTURE}",
        excerpt(&offered.join(", "), 200)
    ))
}

/// Blobs are named after their digest, and so is the config of an old `docker save`.
fn digest_in_name(file: &str) -> Option<String> {
    let hex = file.rsplit(['/', ':']).next()?.trim_end_matches(".json");
    let is_hex = hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hex.then(|| format!("sha256:{hex}"))
}

pub fn mismatch(file: &str) -> Error {
    damaged(format!("{} does not match its digest", quoted(file)))
}

/// Checks all that was read of `file` against the digest in its name.
pub fn verify<R>(file: &str, read: &Hashed<R>) -> io::Result<()> {
    match digest_in_name(file) {
        Some(digest) if digest != read.digest() => Err(mismatch(file)),
        _ => Ok(()),
    }
}

fn read<T: DeserializeOwned>(source: &Source, file: &str) -> io::Result<T> {
    let input = source.read(file)?;
    if input.limit() > MAX_DOCUMENT {
        return Err(damaged(format!("{} exceeds {MAX_DOCUMENT} bytes", quoted(file))));
    }
    let (mut input, mut bytes) = (Hashed::new(input), Vec::new());
    input.read_to_end(&mut bytes)?;
    verify(file, &input)?;
    serde_json::from_str(&jaild_protocol::text::decode_file(&bytes))
        .map_err(|error| damaged(format!("{}: {error}", quoted(file))))
}
