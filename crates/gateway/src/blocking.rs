//! Work that must not run on the async thread.

use jaild_protocol::Refusal;

/// Runs `work` on another thread. A panic there becomes a refusal.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await.map_err(|_| panicked())?
}

/// The panic's own message may quote anything, so only the log gets it.
pub fn panicked() -> Refusal {
    Refusal::host("the gateway failed on this request: see its log")
}
