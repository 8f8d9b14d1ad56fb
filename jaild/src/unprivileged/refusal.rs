//! How a client learns of an [`Error`].

use jaild_protocol::{Refusal, RefusalCode};

use crate::common::error::{Blame, Error};

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let code = match error.blame {
            Blame::Host => RefusalCode::HostFault,
            Blame::MemoryLimit => RefusalCode::MemoryLimit,
            Blame::Request => RefusalCode::Invalid,
            Blame::Unmappable(_) => RefusalCode::Unmappable,
        };
        Self::new(code, error.to_string())
    }
}
