//! The dashboard's files, which are part of the binary. They hold no data, so they need no token.

use axum::{Router, routing::get};
use http::header;

macro_rules! assets {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../../dashboard/", $name)))),*]
    };
}

const ASSETS: &[(&str, &str)] = &assets![
    "icon.svg",
    "theme.css",
    "layout.css",
    "widgets.css",
    "api.js",
    "body.js",
    "chart.js",
    "copies.js",
    "dom.js",
    "format.js",
    "lag.js",
    "main.js",
    "repairs.js",
    "widgets.js",
    "pages/dead.js",
    "pages/event.js",
    "pages/events.js",
    "pages/login.js",
    "pages/overview.js",
];

pub fn routes() -> Router {
    let page = axum::response::Html(include_str!("../../dashboard/index.html"));
    ASSETS.iter().fold(Router::new().route("/", get(page)), |routes, &(name, text)| {
        let content_type = match name.rsplit('.').next() {
            Some("svg") => "image/svg+xml",
            Some("css") => "text/css; charset=utf-8",
            _ => "text/javascript; charset=utf-8",
        };
        routes
            .route(&format!("/assets/{name}"), get(([(header::CONTENT_TYPE, content_type)], text)))
    })
}
