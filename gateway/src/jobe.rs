//! The API of a Jobe server, as Moodle CodeRunner speaks it.

use axum::Router;
use jaild_protocol::Refusal;

use crate::Shared;

#[derive(Debug, Clone, clap::Args)]
#[group(id = "jobe")]
pub struct Options {}

pub fn routes(_gateway: &Shared) -> Result<Router<Shared>, Refusal> {
    Ok(Router::new())
}
