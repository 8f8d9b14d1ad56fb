//! Connections that are kept between jobs, for callers with many threads.

use std::sync::{Mutex, PoisonError};

use super::{Connection, Engine};
use crate::Refusal;

/// The idle connections to one engine.
#[derive(Default)]
pub struct Pool(Mutex<Vec<Connection>>);

impl Pool {
    /// Lends `work` an idle connection that is still open, or else a new one to `engine`.
    pub fn lend<T>(
        &self,
        engine: &Engine,
        work: impl FnOnce(&mut Connection) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let idle = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = std::iter::from_fn(|| idle().pop()).find(Connection::is_open);
        let mut connection = kept.map_or_else(|| engine.connect(), Ok)?;
        let done = work(&mut connection);
        idle().push(connection);
        done
    }
}
