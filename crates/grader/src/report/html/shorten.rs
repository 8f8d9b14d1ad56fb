//! Fits a submission's details into its share of the class page, so that a large class loads quickly.

use crate::report::redact::has_failed;
use crate::report::text::parts::{Listing, Part, parts};
use crate::{CaseMark, Mark};

/// About how many bytes of the page the details of all submissions may take.
const DETAILS_BYTES: usize = 8_000_000;
/// The markup around a case, a part of it, and a line.
const CASE_BYTES: usize = 180;
const PART_BYTES: usize = 50;
const LINE_BYTES: usize = 20;
/// How many characters of a message stay, however large the class.
const MESSAGE_LIMIT: usize = 200;

/// The details of one of `class` submissions, and whether anything is left out of them.
/// The room goes to the first failure, then to the other failures' messages, and then to the rest.
pub fn shortened(mark: &Mark, class: usize) -> (Mark, bool) {
    let (mut short, share) = (mark.clone(), DETAILS_BYTES / class.max(1));
    if mark.message.len() + mark.cases.iter().map(size).sum::<usize>() <= share {
        return (short, false);
    }
    short.message = start(&mark.message, share.max(MESSAGE_LIMIT));
    let mut used = short.message.len();
    let mut kept = vec![None; mark.cases.len()];
    let (failed, others): (Vec<_>, Vec<_>) =
        mark.cases.iter().enumerate().partition(|(_, case)| has_failed(case));
    for (number, (at, case)) in failed.iter().enumerate() {
        let is_whole = number == 0 && used + size(case) <= share;
        let shown = if is_whole { (*case).clone() } else { brief(case) };
        if number == 0 || used + size(&shown) <= share {
            used += size(&shown);
            kept[*at] = Some(shown);
        }
    }
    // A passed case that has nothing to say is a square in the row already.
    let says_more = |(_, case): &(usize, &CaseMark)| size(case) > CASE_BYTES + case.name.len();
    for (at, case) in failed.into_iter().chain(others.into_iter().filter(says_more)) {
        let with_it = used - kept[at].as_ref().map_or(0, size) + size(case);
        if with_it <= share {
            (used, kept[at]) = (with_it, Some(case.clone()));
        }
    }
    short.cases = kept.into_iter().flatten().collect();
    (short, true)
}

fn brief(case: &CaseMark) -> CaseMark {
    let message = start(&case.message, MESSAGE_LIMIT);
    let bare = CaseMark::new(&case.name, case.max_score, case.verdict, message);
    CaseMark { score: case.score, hidden: case.hidden, group: case.group.clone(), ..bare }
}

fn start(text: &str, limit: usize) -> String {
    text.char_indices().nth(limit).map_or(text.into(), |(end, _)| format!("{}...", &text[..end]))
}

fn size(case: &CaseMark) -> usize {
    let of_listing = |it: &Listing| {
        PART_BYTES + it.rows.iter().map(|row| LINE_BYTES + row.text.len()).sum::<usize>()
    };
    let of_part = |part| match part {
        Part::Text(_, text) => PART_BYTES + text.len(),
        Part::Input(input) => of_listing(&input),
        Part::Outputs(both) => both.iter().map(of_listing).sum(),
    };
    let texts = case.name.len() + case.message.len();
    CASE_BYTES + texts + parts(case).into_iter().map(of_part).sum::<usize>()
}
