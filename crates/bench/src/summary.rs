//! The summary of all benchmarks: figures beside their targets, and the chart.

use crate::chart::Chart;
use crate::samples::Estimate;
use crate::table::Table;

#[derive(Clone, Copy)]
pub enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

pub struct Summary {
    pub targets: Table,
    pub chart: Chart,
}

impl Summary {
    pub fn new() -> Self {
        let targets = Table::new("Targets", &["work", "measured", "target", "result"]);
        Self { targets, chart: Chart::default() }
    }

    /// A figure that could not be taken is neither met nor missed.
    pub fn judge(&mut self, work: &str, figure: Option<f64>, bound: Bound, unit: &str) {
        match figure {
            Some(it) => self.row(work, format!("{it:.2}{unit}"), bound, unit, bound.result(it, it)),
            None => self.row(work, String::new(), bound, unit, "not measured"),
        }
    }

    pub fn judge_estimate(&mut self, work: &str, figure: &Estimate, bound: Bound, unit: &str) {
        self.row(work, figure.show(unit), bound, unit, bound.result(figure.low, figure.high));
    }

    fn row(&mut self, work: &str, measured: String, bound: Bound, unit: &str, result: &str) {
        let target = match bound {
            Bound::AtMost(most) => format!("at most {most}{unit}"),
            Bound::AtLeast(least) => format!("at least {least}{unit}"),
        };
        self.targets.row([work.into(), measured, target, result.into()]);
    }
}

impl Bound {
    /// For a figure that lies between `low` and `high`.
    fn result(self, low: f64, high: f64) -> &'static str {
        let holds = |figure| match self {
            Self::AtMost(most) => figure <= most,
            Self::AtLeast(least) => figure >= least,
        };
        match (holds(low), holds(high)) {
            (true, true) => "met",
            (false, false) => "**missed**",
            _ => "too noisy to tell",
        }
    }
}
