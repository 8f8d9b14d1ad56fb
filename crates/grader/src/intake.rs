//! Submissions as they arrive: files, folders, archives, notebooks and bulk downloads. No file is
//! unpacked to disk, and only names are read before [`Pending::load`].

mod archive;
mod bulk;
mod cell;
mod class_path;
mod copies;
mod entry;
mod error;
pub(crate) mod groups;
mod limits;
mod listing;
mod lms;
mod names;
mod notebook;
mod pending;
mod project;
mod read;
mod review;
mod seven_zip;
mod solid;
mod tarball;
mod unpack;

pub use self::bulk::Bulk;
pub use self::error::LoadError;
pub use self::listing::{EarlierMark, Listing};
pub(crate) use self::lms::Lms;
pub use self::pending::Pending;
pub use self::review::Reviewer;
pub(crate) use self::review::names_in;
pub(crate) use self::unpack::unpack_package;
