//! What an installation holds besides the programs, as far as it can be tested without systemd.
//! `tests/package/` tests the rest, in the virtual machine.

mod docs;
mod manuals;
mod rootless;
