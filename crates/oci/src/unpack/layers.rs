//! Writes an image's cleaned layers as an OCI layout, and has umoci stack them.

use std::fs::{self, File};
use std::io::{self, BufWriter, Error, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::clean::Cleaner;
use super::manifest::{ARCHITECTURE, Image, Layer, mismatch, verify};
use super::source::Source;
use super::stream::{Hashed, decompress};

const UMOCI: [&str; 2] = ["/usr/local/bin/umoci", "/usr/bin/umoci"];
/// The most bytes that are read after the end of a layer's tar.
const MAX_PADDING: u64 = 16 << 20;

type Blob = Hashed<BufWriter<File>>;

fn umoci() -> io::Result<PathBuf> {
    UMOCI.into_iter().map(PathBuf::from).find(|path| path.is_file()).ok_or_else(|| {
        Error::other("an image with layers needs umoci: install it with `sudo apt install umoci`")
    })
}

pub fn rewrite(source: &Source, image: &Image, cleaner: &mut Cleaner) -> io::Result<()> {
    umoci()?;
    fs::create_dir_all("layout/blobs/sha256")?;
    let layers = image
        .layers
        .iter()
        .map(|layer| add_blob("layer.v1.tar", |blob| copy_layer(source, layer, cleaner, blob)));
    let layers = layers.collect::<io::Result<Vec<_>>>()?;
    let digests = Vec::from_iter(layers.iter().map(|layer| &layer["digest"]));
    let add_json = |kind, it: Value| add_blob(kind, |blob| Ok(serde_json::to_writer(blob, &it)?));
    let rootfs = json!({"type": "layers", "diff_ids": digests});
    let config = json!({"os": "linux", "architecture": ARCHITECTURE, "rootfs": rootfs});
    let config = add_json("config.v1+json", config)?;
    let manifest = json!({"schemaVersion": 2, "config": config, "layers": layers});
    let mut manifest = add_json("manifest.v1+json", manifest)?;
    manifest["annotations"] = json!({"org.opencontainers.image.ref.name": "clean"});
    fs::write("layout/oci-layout", r#"{"imageLayoutVersion": "1.0.0"}"#)?;
    fs::write("layout/index.json", json!({"schemaVersion": 2, "manifests": [manifest]}).to_string())
}

/// Returns only if umoci can't be started.
pub fn exec_umoci(root: &Path) -> Error {
    let mut command = match umoci() {
        Ok(program) => Command::new(program),
        Err(error) => return error,
    };
    command.args(["--log=error", "raw", "unpack", "--rootless", "--image=layout:clean"]).arg(root);
    // Replace stdin, so that umoci does not inherit the source.
    let error = File::open("layout/oci-layout").map(|file| command.stdin(Stdio::from(file)).exec());
    Error::other(format!("can't run umoci: {}", error.unwrap_or_else(|error| error)))
}

fn copy_layer(
    source: &Source,
    layer: &Layer,
    cleaner: &mut Cleaner,
    blob: &mut Blob,
) -> io::Result<()> {
    // Verify the digest in a pass of its own, so that damage is reported as damage and not as
    // whatever error it would cause later.
    let mut stored = Hashed::new(source.read(&layer.file)?);
    io::copy(&mut stored, &mut io::sink())?;
    verify(&layer.file, &stored)?;
    let mut plain = Hashed::new(decompress(source.read(&layer.file)?)?.0);
    let mut clean = tar::Builder::new(blob);
    cleaner.copy_tar(&mut plain, &mut clean)?;
    io::copy(&mut plain.by_ref().take(MAX_PADDING), &mut io::sink())?;
    if plain.digest() != layer.digest {
        return Err(mismatch(&layer.file));
    }
    clean.finish()
}

/// Writes a blob, and returns its OCI descriptor.
fn add_blob(kind: &str, fill: impl FnOnce(&mut Blob) -> io::Result<()>) -> io::Result<Value> {
    let mut blob = Hashed::new(BufWriter::new(File::create_new("blob")?));
    fill(&mut blob)?;
    blob.flush()?;
    let (digest, size) = (blob.digest(), fs::metadata("blob")?.len());
    fs::rename("blob", format!("layout/blobs/{}", digest.replace(':', "/")))?;
    let media_type = format!("application/vnd.oci.image.{kind}");
    Ok(json!({"mediaType": media_type, "digest": digest, "size": size}))
}
