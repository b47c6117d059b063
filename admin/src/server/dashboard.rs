//! The dashboard's files, which are part of the binary. They hold no data, so they need no token.

use axum::{Router, routing::get};
use http::header;

#[derive(rust_embed::Embed)]
#[folder = "dashboard"]
struct Assets;

pub fn routes() -> Router {
    let files = Assets::iter().filter_map(|name| Some((Assets::get(&name)?, name)));
    files.fold(Router::new(), |routes, (file, name)| {
        let path = if name == "index.html" { "/".into() } else { format!("/assets/{name}") };
        let content_type = format!("{}; charset=utf-8", file.metadata.mimetype());
        routes.route(&path, get(([(header::CONTENT_TYPE, content_type)], file.data)))
    })
}
