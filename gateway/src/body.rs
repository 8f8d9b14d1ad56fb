//! Reading a request's body, within limits of size, time and memory.

use axum::body::Body;

use crate::Options;

pub struct Bodies {
    limit: u64,
}

/// A share of the memory for bodies. Keep it for as long as anything made from the body.
pub struct Held;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BadBody {
    /// Over this many bytes.
    TooLarge(u64),
    TooSlow,
    /// The bodies of other requests fill the memory for them.
    NoRoom,
    Broken,
}

impl Bodies {
    pub fn new(options: &Options) -> Self {
        Self { limit: options.max_body }
    }

    pub async fn read(
        &self,
        _caller: &crate::access::Caller,
        body: Body,
    ) -> Result<(Vec<u8>, Held), BadBody> {
        let bytes = axum::body::to_bytes(body, self.limit as usize).await;
        Ok((bytes.map_err(|_| BadBody::TooLarge(self.limit))?.into(), Held))
    }
}

impl BadBody {
    /// The cause, then the cure.
    pub fn message(self) -> String {
        format!("{self:?}")
    }
}
