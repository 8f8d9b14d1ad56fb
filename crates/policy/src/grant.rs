//! What one job is granted, as indexes into the profiles and the capability table.

use serde::{Deserialize, Serialize};

/// A profile and the capabilities that one job has under it. Jails of one grant are alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Grant {
    /// An index into the profiles, which are sorted by name.
    pub profile: usize,
    pub capabilities: CapabilitySet,
}

/// Some of the table's capabilities.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct CapabilitySet(pub(crate) u32);

impl CapabilitySet {
    pub fn contains(self, index: usize) -> bool {
        self.0 & (1 << index) != 0
    }

    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[must_use]
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn is_within(self, other: Self) -> bool {
        self.without(other) == Self::default()
    }
}
