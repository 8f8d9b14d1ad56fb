//! Measurements of one thing.

use std::time::Duration;

use crate::table::milliseconds;

/// Sorted.
pub struct Samples(Vec<f64>);

/// A median and its 95% confidence interval, which is unbounded for five samples or fewer.
pub struct Estimate {
    pub median: f64,
    pub low: f64,
    pub high: f64,
}

impl Estimate {
    pub fn show(&self, unit: &str) -> String {
        let Self { median, low, high } = self;
        format!("{median:+.2}{unit} ({low:+.2} to {high:+.2})")
    }
}

impl Samples {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// By nearest rank. NaN where there are none.
    pub fn percentile(&self, percent: usize) -> f64 {
        let rank = (self.0.len() * percent).div_ceil(100).saturating_sub(1);
        self.0.get(rank).copied().unwrap_or(f64::NAN)
    }

    /// These percentiles of a time, as a table's cells.
    pub fn cells<const N: usize>(&self, percents: [usize; N]) -> [String; N] {
        percents.map(|percent| milliseconds(self.percentile(percent)))
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    /// Uses only the ranks, so it assumes nothing about the noise's distribution.
    pub fn estimate(&self) -> Estimate {
        let count = self.0.len() as f64;
        // The number of samples below the true median is binomial. This is the normal approximation.
        let rank = ((count + 1.0) / 2.0 - 0.98 * count.sqrt()).floor() as usize;
        let (low, high) = match rank {
            0 => (f64::NEG_INFINITY, f64::INFINITY),
            rank => (self.0[rank - 1], self.0[self.0.len() - rank]),
        };
        Estimate { median: self.median(), low, high }
    }

    /// The standard deviation, as a share of the mean.
    pub fn variation(&self) -> f64 {
        let count = self.0.len() as f64;
        let mean = self.0.iter().sum::<f64>() / count;
        (self.0.iter().map(|sample| (sample - mean).powi(2)).sum::<f64>() / count).sqrt() / mean
    }
}

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(samples: I) -> Self {
        let mut samples = Vec::from_iter(samples);
        samples.sort_by(f64::total_cmp);
        Self(samples)
    }
}

/// In milliseconds.
impl FromIterator<Duration> for Samples {
    fn from_iter<I: IntoIterator<Item = Duration>>(times: I) -> Self {
        times.into_iter().map(|time| time.as_secs_f64() * 1000.0).collect()
    }
}

#[test]
fn the_interval_has_the_ranks_of_the_sign_test() {
    let ranks = |count: u32| {
        let Estimate { low, high, .. } = (1..=count).map(f64::from).collect::<Samples>().estimate();
        (low, high)
    };
    assert_eq!(ranks(5), (f64::NEG_INFINITY, f64::INFINITY));
    assert_eq!([6, 20, 40, 100].map(ranks), [(1.0, 6.0), (6.0, 15.0), (14.0, 27.0), (40.0, 61.0)]);
}
