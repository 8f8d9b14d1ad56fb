//! Students' programs in every shipped language, with the host's real toolchains.

mod administrators;
mod both_ways;
mod caches;
mod compiling;
mod coursework;
mod csharp_and_haskell;
mod debugging;
mod every_language;
mod forks;
mod host_paths;
mod java;
mod messages;
mod octave_and_pascal;
mod python;
mod r_and_sql;
mod saved_forms;
mod submission;
mod terminal;
mod typescript;
mod warm;
