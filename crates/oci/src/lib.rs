//! The store of root file systems that jobs can run in, and the import of images into it.
//!
//! An import is two processes. The administrator's reads no archive: it starts a confined unpacker
//! in a staging folder, checks what that leaves, and renames the result into the store.

#![forbid(unsafe_code)]

mod commands;
mod digest;
mod finalize;
mod limits;
mod options;
mod staging;
mod store;
mod unpack;

pub use commands::{import, list, open_source, remove};
pub use options::ImportOptions;
pub use store::{ImageInfo, ListedImage, Notify, Store};
pub use unpack::unpacker_main;
