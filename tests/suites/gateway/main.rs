//! `jailctl serve`, in front of real daemons.

mod access;
