//! Pairs the lines of two texts, in any order.

use std::collections::VecDeque;

use super::{Comparison, Unit, is_space, number};

/// The most pairs of lines that are tried beyond those that sorting brings together.
const MAX_TRIES: usize = 5_000_000;

impl Comparison {
    /// The first expected line and the first given one that have no partner.
    pub(super) fn unpaired<'a>(&self, expected: &'a [u8], got: &'a [u8]) -> [Option<Unit<'a>>; 2] {
        let sorted = |text| {
            let filled = self.units(text).filter(|unit| !unit.text.is_empty());
            let mut lines = Vec::from_iter(filled.map(|unit| (self.sort_key(unit.text), unit)));
            lines.sort_by(|one, other| one.0.cmp(&other.0));
            lines
        };
        let (wanted, given) = (sorted(expected), sorted(got));
        let fits =
            |one: usize, other: usize| self.is_same_unit(wanted[one].1.text, given[other].1.text);
        let mut pairs =
            Pairs { of_wanted: vec![None; wanted.len()], of_given: vec![None; given.len()] };
        let (mut one, mut other) = (0, 0);
        while one < wanted.len() && other < given.len() {
            if fits(one, other) {
                pairs.join(one, other);
                (one, other) = (one + 1, other + 1);
            } else if wanted[one].0 < given[other].0 {
                one += 1;
            } else {
                other += 1;
            }
        }
        // Lines that are only near each other may have sorted differently.
        let mut lone =
            Vec::from_iter((0..wanted.len()).filter(|it| pairs.of_wanted[*it].is_none()));
        lone.sort_by_key(|it| wanted[*it].1.line);
        let mut tries = MAX_TRIES;
        let missing = lone.into_iter().find(|it| !pairs.make_room(*it, fits, &mut tries));
        let extra = given.iter().zip(&pairs.of_given).filter(|(_, partner)| partner.is_none());
        [missing.map(|it| wanted[it].1), extra.map(|(it, _)| it.1).min_by_key(|unit| unit.line)]
    }

    /// A line's words, and then the numbers that have a tolerance, in their order of size.
    fn sort_key(&self, line: &[u8]) -> (Vec<u8>, Vec<i64>) {
        let (mut text, mut numbers) = (Vec::new(), Vec::new());
        for word in line.split(is_space).filter(|word| !word.is_empty()) {
            match number(word).filter(|_| self.is_tolerant()) {
                Some(number) => {
                    numbers.push(number.abs().to_bits() as i64 * number.signum() as i64)
                }
                None => text.extend_from_slice(&self.folded(word)),
            }
            text.push(b' ');
        }
        (text, numbers)
    }
}

/// Each line's partner.
struct Pairs {
    of_wanted: Vec<Option<usize>>,
    of_given: Vec<Option<usize>>,
}

impl Pairs {
    fn join(&mut self, wanted: usize, given: usize) {
        (self.of_wanted[wanted], self.of_given[given]) = (Some(given), Some(wanted));
    }

    /// Finds `lone` a partner, if need be by moving other lines to new ones.
    fn make_room(
        &mut self,
        lone: usize,
        fits: impl Fn(usize, usize) -> bool,
        tries: &mut usize,
    ) -> bool {
        let free =
            Vec::from_iter((0..self.of_given.len()).filter(|it| self.of_given[*it].is_none()));
        let mut taken =
            Vec::from_iter((0..self.of_given.len()).filter(|it| self.of_given[*it].is_some()));
        let mut asked_by = vec![lone; self.of_given.len()];
        let mut queue = VecDeque::from([lone]);
        while let Some(wanted) = queue.pop_front().filter(|_| *tries > 0 && !free.is_empty()) {
            *tries = tries.saturating_sub(free.len() + taken.len());
            if let Some(&given) = free.iter().find(|given| fits(wanted, **given)) {
                let mut next = Some((wanted, given));
                while let Some((wanted, given)) = next {
                    next = self.of_wanted[wanted].map(|left| (asked_by[left], left));
                    self.join(wanted, given);
                }
                return true;
            }
            taken.retain(|&given| {
                let is_asked = fits(wanted, given);
                if is_asked {
                    asked_by[given] = wanted;
                    queue.extend(self.of_given[given]);
                }
                !is_asked
            });
        }
        false
    }
}
