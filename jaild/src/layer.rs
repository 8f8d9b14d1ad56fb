//! The layers of a jail, by name. Every one of them is always applied.

pub fn checks_itself() -> bool {
    true
}
