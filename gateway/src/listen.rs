//! Accepting connections, and letting them finish.

use axum::Router;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use jaild_protocol::Refusal;

use crate::Shared;

pub async fn serve(gateway: &Shared, routes: Router) -> Result<(), Refusal> {
    let failed = |error| Refusal::host(format!("can't listen: {error}"));
    let listener = tokio::net::TcpListener::bind(&gateway.options.listen).await.map_err(failed)?;
    eprintln!("jailctl: listening on http://{}", listener.local_addr().map_err(failed)?);
    loop {
        let (stream, _) = listener.accept().await.map_err(failed)?;
        stream.set_nodelay(true).map_err(failed)?;
        let service = TowerToHyperService::new(routes.clone());
        let http = hyper::server::conn::http1::Builder::new();
        tokio::spawn(http.serve_connection(TokioIo::new(stream), service).with_upgrades());
    }
}
