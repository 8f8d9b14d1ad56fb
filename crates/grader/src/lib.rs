//! From a student's sources to a verdict. It knows jails only through the protocol's client.
//!
//! ```no_run
//! use jaild_grader::{Build, Compiled, Languages, SourceFile};
//! use jaild_protocol::client::{Engine, Input, Request};
//! use jaild_protocol::Job;
//!
//! let engine = Engine::select(None)?;
//! let mut connection = engine.connect()?;
//! let languages = Languages::new(connection.status()?);
//! let build = Build::new(vec![SourceFile::new("main.c", b"int main() {}".as_slice())]);
//! if let Compiled::Program(program) = languages.for_file("main.c")?.compile(&mut connection, &build)? {
//!     for input in ["1 2\n", "3 4\n"] {
//!         let mut request = Request::new(Job::new(["an argument"]));
//!         request.input = Input::Bytes(input.as_bytes());
//!         println!("{}", program.capture(&mut connection, &request)?.outcome.message);
//!     }
//! }
//! # Ok::<(), jaild_protocol::Refusal>(())
//! ```

#![forbid(unsafe_code)]

pub mod grade;

pub use jaild_toolchain::{Build, Compiled, Language, Languages, Program, SourceFile};
