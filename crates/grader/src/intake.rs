//! Submissions as they arrive: files, folders, archives, notebooks and bulk downloads. Nothing is
//! written to disk, and only names are read before [`Pending::load`].

mod archive;
mod bulk;
mod cell;
mod class_path;
mod entry;
mod error;
mod limits;
mod listing;
mod lms;
mod names;
mod notebook;
mod pending;
mod read;
mod review;
mod unpack;

pub use self::bulk::Bulk;
pub use self::error::LoadError;
pub use self::listing::{EarlierMark, Listing};
pub use self::pending::Pending;
pub use self::review::Reviewer;
pub(crate) use self::unpack::unpack_package;
