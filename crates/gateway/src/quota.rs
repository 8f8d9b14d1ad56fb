//! Divides a resource among the keys.
//!
//! A key gets at most half of what the other keys leave, so some is always left for one more. A
//! gateway's only key gets all of it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::access::Caller;

/// The amount that each key holds.
#[derive(Debug, Clone, Default)]
pub struct Quota(Arc<Mutex<HashMap<Arc<str>, u64>>>);

/// An amount that counts against one key until this is dropped.
#[derive(Debug)]
pub struct Reservation {
    pub caller: Caller,
    quota: Quota,
    /// Changed only under the quota's lock.
    amount: AtomicU64,
}

impl Quota {
    /// A reservation of nothing, to be resized.
    pub fn reservation(&self, caller: &Caller) -> Reservation {
        Reservation { caller: caller.clone(), quota: self.clone(), amount: AtomicU64::new(0) }
    }

    pub fn used_by(&self, caller: &Caller) -> u64 {
        self.0.lock().get(&caller.name).copied().unwrap_or(0)
    }

    pub fn used(&self) -> u64 {
        self.0.lock().values().sum()
    }
}

impl Reservation {
    /// A reservation of nothing, for the same key and resource.
    pub fn sibling(&self) -> Self {
        self.quota.reservation(&self.caller)
    }

    pub fn release(&self) {
        if self.amount.load(Relaxed) != 0 {
            self.resize_within(0, |_| 0);
        }
    }

    /// False, and unchanged, where growing would take the key past its share of `capacity`.
    #[must_use]
    pub fn resize(&self, amount: u64, capacity: u64) -> bool {
        self.resize_within(amount, |others| {
            let left = capacity.saturating_sub(others);
            if self.caller.shares_gateway() { left.div_ceil(2) } else { left }
        })
    }

    /// For what one key may have `most` of, while all keys together have less than twice that.
    #[must_use]
    pub fn resize_up_to(&self, amount: u64, most: u64) -> bool {
        self.resize_within(amount, |others| most.saturating_sub(others / 2))
    }

    /// `limit` is given what the other keys hold, and says what this key may hold in all.
    pub fn resize_within(&self, amount: u64, limit: impl FnOnce(u64) -> u64) -> bool {
        let mut used = self.quota.0.lock();
        let before = used.get(&self.caller.name).copied().unwrap_or(0);
        let after = (before - self.amount.load(Relaxed)).saturating_add(amount);
        if after > before && after > limit(used.values().sum::<u64>() - before) {
            return false;
        }
        match after {
            0 => used.remove(&self.caller.name),
            _ => used.insert(self.caller.name.clone(), after),
        };
        self.amount.store(amount, Relaxed);
        true
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn two_keys_leave_room_for_a_third_and_give_all_back(
            steps in prop::collection::vec((0..4usize, 0..1200u64), 0..40),
        ) {
            let quota = Quota::default();
            let reserve = |name| quota.reservation(&Caller::among_others(name));
            let held = ["a", "a", "b", "b"].map(reserve);
            for (index, amount) in steps {
                let is_granted = held[index].resize(amount, 1000);
                prop_assert!(!is_granted || amount <= 500);
                prop_assert!(reserve("c").resize(125, 1000));
            }
            drop(held);
            prop_assert_eq!(quota.used(), 0);
        }
    }
}
