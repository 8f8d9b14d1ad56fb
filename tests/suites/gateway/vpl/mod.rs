//! The execution server of Moodle's VPL.

mod calls;
mod evaluations;
mod load;
mod terminals;

use crate::moodle::Moodle;

fn moodle() -> Moodle {
    Moodle::new(crate::server(), "")
}
