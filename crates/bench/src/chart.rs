//! An SVG of every runner's time relative to no sandbox, on a logarithmic axis.

use std::fmt;

use crate::comparison::{Comparison, Method};

const WIDTH: f64 = 760.0;
/// The ends of the axis. The rest is for names and figures.
const AXIS: [f64; 2] = [290.0, 700.0];
const TOP: f64 = 76.0;
const ROW: f64 = 20.0;
const GROUP_GAP: f64 = 12.0;
/// The chart has its own background, since a page's theme may differ from the browser's.
const STYLE: &str = "
text { font: 13px sans-serif; fill: #1f2328 }
.head { font-weight: bold } .page { fill: #fff } .grid { stroke: #d8dee4 } .one { stroke: #57606a }
.own { fill: #2f81f7 } .peer { fill: #8c959f }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .grid { stroke: #30363d } .one { stroke: #9198a1 }
}
";

#[derive(Default)]
pub struct Chart {
    groups: Vec<(String, Vec<Bar>)>,
}

struct Bar {
    name: String,
    ratio: f64,
    is_peer: bool,
}

impl Chart {
    /// `ratios` has one figure for each candidate.
    pub fn add(
        &mut self,
        workload: &str,
        comparison: &Comparison,
        ratios: impl IntoIterator<Item = f64>,
    ) {
        let candidates =
            comparison.0.iter().zip(ratios).filter(|(candidate, _)| !candidate.is_baseline());
        let mut bars = Vec::from_iter(candidates.map(|(candidate, ratio)| Bar {
            name: plain(&candidate.name),
            ratio,
            is_peer: matches!(candidate.method, Method::Peer(_)),
        }));
        bars.sort_by_key(|bar| bar.is_peer);
        self.groups.push((plain(workload), bars));
    }

    /// The powers of two at the axis's ends.
    fn range(&self) -> [i32; 2] {
        let powers = self.groups.iter().flat_map(|(_, bars)| bars).map(|bar| bar.ratio.log2());
        let (least, most) = (powers.clone().fold(-1.0, f64::min), powers.fold(1.0, f64::max));
        [least.floor() as i32, most.ceil() as i32]
    }
}

/// Markdown as the text of an element.
fn plain(markdown: &str) -> String {
    markdown.replace('`', "").replace('&', "&amp;").replace('<', "&lt;")
}

fn text(f: &mut fmt::Formatter, [x, y]: [f64; 2], attributes: &str, text: &str) -> fmt::Result {
    writeln!(f, r#"<text x="{x:.1}" y="{y}" {attributes}>{text}</text>"#)
}

impl fmt::Display for Chart {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const TITLE: &str = "Time relative to no sandbox (left of 1× is faster; logarithmic)";
        let group_height = |bars: &[Bar]| (bars.len() + 1) as f64 * ROW + GROUP_GAP;
        let height = TOP + self.groups.iter().map(|(_, bars)| group_height(bars)).sum::<f64>();
        let [least, most] = self.range();
        let step = (AXIS[1] - AXIS[0]) / f64::from(most - least);
        let x = |ratio: f64| AXIS[0] + (ratio.log2() - f64::from(least)) * step;

        let size = format!(r#"width="{WIDTH}" height="{height}""#);
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {height}">"#
        )?;
        writeln!(f, "<title>{TITLE}</title>\n<style>{STYLE}</style>")?;
        writeln!(f, r#"<rect class="page" {size} rx="6"/>"#)?;
        text(f, [16.0, 26.0], r#"class="head""#, TITLE)?;
        for power in least..=most {
            let (ratio, class) = (2f64.powi(power), if power == 0 { "one" } else { "grid" });
            let (x, top, bottom) = (x(ratio), TOP - 16.0, height - GROUP_GAP);
            writeln!(f, r#"<path class="{class}" d="M{x:.1} {top}V{bottom}"/>"#)?;
            text(f, [x, top - 6.0], r#"text-anchor="middle""#, &format!("{ratio}×"))?;
        }
        let mut top = TOP;
        for (workload, bars) in &self.groups {
            text(f, [16.0, top], r#"class="head""#, workload)?;
            for (row, bar) in (1..).zip(bars) {
                let y = top + f64::from(row) * ROW;
                let (left, right) = (x(bar.ratio.min(1.0)), x(bar.ratio.max(1.0)));
                let class = if bar.is_peer { "peer" } else { "own" };
                let place = format!(r#"x="{left:.1}" y="{}""#, y - 12.0);
                let width = (right - left).max(2.0);
                writeln!(f, r#"<rect class="{class}" {place} width="{width:.1}" height="14"/>"#)?;
                text(f, [28.0, y], "", &bar.name)?;
                text(f, [right + 6.0, y], "", &format!("{:.2}×", bar.ratio))?;
            }
            top += group_height(bars);
        }
        writeln!(f, "</svg>")
    }
}
