//! A key's rate: it may use an hour's runs at once, and they come back evenly over the hour.

use std::time::{Duration, Instant};

const HOUR: Duration = Duration::from_secs(3600);

/// Counts what was used and not what is left, so that the count survives a change of the rate.
#[derive(Debug, Clone, Copy)]
pub struct TokenBucket {
    used: f64,
    as_of: Instant,
}

impl TokenBucket {
    pub fn new(now: Instant) -> Self {
        Self { used: 0.0, as_of: now }
    }

    /// Takes all of `runs`, or none and says how long to wait. A rate of zero is no limit.
    pub fn take(&mut self, runs: u32, per_hour: u64, now: Instant) -> Result<(), Duration> {
        if per_hour == 0 {
            return Ok(());
        }
        let rate = per_hour as f64;
        let returned = (now - self.as_of).div_duration_f64(HOUR) * rate;
        *self = Self { used: (self.used.min(rate) - returned).max(0.0), as_of: now };
        let excess = self.used + f64::from(runs) - rate;
        if excess > 0.0 {
            return Err(HOUR.mul_f64((excess / rate).min(1.0)));
        }
        self.used += f64::from(runs);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_come_back_evenly_and_are_not_saved_up() {
        let start = Instant::now();
        let mut bucket = TokenBucket::new(start);
        assert_eq!(bucket.take(4, 4, start), Ok(()));
        assert_eq!(bucket.take(2, 4, start), Err(HOUR / 2));
        assert_eq!(bucket.take(2, 4, start + HOUR / 4), Err(HOUR / 4));
        assert_eq!(bucket.take(2, 4, start + HOUR / 2), Ok(()));
        assert!(bucket.take(5, 4, start + HOUR * 9).is_err());
        assert_eq!(bucket.take(5, 0, start + HOUR * 9), Ok(()));
    }
}
