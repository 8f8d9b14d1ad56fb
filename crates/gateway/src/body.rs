//! Reading a request's body, within limits of size, time and memory.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use futures_util::StreamExt;
use jaild_protocol::units::{KIB, format_size, spell_size};
use jaild_protocol::{Refusal, RefusalCode};
use tokio::time::{Instant, timeout_at};

use crate::access::Caller;
use crate::error::ApiError;
use crate::options::Options;
use crate::quota::{Quota, Reservation};

/// Bytes a second. A body may fall behind this pace by `--stall-timeout`.
const SLOWEST_PACE: u64 = 16 * KIB;
/// The default of `--body-memory`, in bodies of the largest size.
const DEFAULT_BODIES: u64 = 16;

pub struct Bodies {
    max_body: u64,
    stall_timeout: Duration,
    /// `--body-memory`.
    pub capacity: u64,
    pub memory: Quota,
}

impl Bodies {
    pub fn new(options: &Options) -> Result<Self, Refusal> {
        let max_body = options.max_body;
        let capacity = options.body_memory.unwrap_or(max_body.saturating_mul(DEFAULT_BODIES));
        if capacity / 2 < max_body {
            return Err(Refusal::request(format!(
                "--body-memory must hold two bodies of --max-body: give at least {}",
                spell_size(max_body.saturating_mul(2))
            )));
        }
        let (stall_timeout, memory) = (options.stall_timeout, Quota::default());
        Ok(Self { max_body, stall_timeout, capacity, memory })
    }

    /// Keep the reservation for as long as anything that is made from the body.
    pub async fn read(
        &self,
        caller: &Caller,
        body: Body,
    ) -> Result<(Vec<u8>, Reservation), ApiError> {
        self.read_with_spare(caller, body, 0).await
    }

    /// A body of up to `spare` bytes is taken even where the memory is full.
    pub async fn read_with_spare(
        &self,
        caller: &Caller,
        body: Body,
        spare: u64,
    ) -> Result<(Vec<u8>, Reservation), ApiError> {
        let reservation = self.memory.reservation(caller);
        let announced = body.size_hint().lower();
        let grow = |size| match size <= spare.min(self.max_body) {
            true => Ok(()),
            false => self.resize(&reservation, size),
        };
        grow(announced)?;
        let mut bytes = Vec::with_capacity(announced as usize);
        let mut chunks = body.into_data_stream();
        let mut deadline = Instant::now() + self.stall_timeout;
        while let Some(chunk) = timeout_at(deadline, chunks.next()).await.map_err(|_| too_slow())? {
            let chunk = chunk.map_err(|_| {
                let message = "the request's body was cut off or badly chunked: send it again";
                ApiError::new(RefusalCode::Malformed, message)
            })?;
            grow(announced.max((bytes.len() + chunk.len()) as u64))?;
            bytes.extend_from_slice(&chunk);
            let earned = Duration::from_secs_f64(chunk.len() as f64 / SLOWEST_PACE as f64);
            deadline = (deadline + earned).min(Instant::now() + self.stall_timeout);
        }
        Ok((bytes, reservation))
    }

    pub fn resize(&self, reservation: &Reservation, size: u64) -> Result<(), ApiError> {
        if size > self.max_body {
            let message = format!(
                "the request's body is larger than {}: send less, or have --max-body raised",
                format_size(self.max_body)
            );
            return Err(ApiError::new(RefusalCode::TooLarge, message));
        }
        let full = "other requests fill the gateway's memory for bodies: send it again shortly";
        reservation
            .resize(size, self.capacity)
            .then_some(())
            .ok_or_else(|| Refusal::busy(full).into())
    }
}

fn too_slow() -> ApiError {
    let pace = format_size(SLOWEST_PACE);
    let message = format!("the request's body came too slowly: send at least {pace} a second");
    ApiError::new(RefusalCode::TooSlow, message)
}
