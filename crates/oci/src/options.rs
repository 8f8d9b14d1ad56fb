//! The options of an import, and the request that carries them to the unpacker.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct ImportOptions {
    /// The most bytes that the files of all layers may come to.
    pub max_size: u64,
    /// Which image to take, where the archive holds several.
    pub tag: Option<String>,
    /// From a folder, also take what only its owner or group may read.
    pub include_private: bool,
}

#[derive(Serialize, Deserialize)]
pub struct UnpackRequest {
    pub parent_pid: u32,
    pub options: ImportOptions,
}
